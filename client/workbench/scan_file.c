/* A scan in files: its cuts, projections and sinograms. */
#include "client/workbench/dataset.h"
#include "client/workbench/frames.h"

/* Of the daemon's room. A scan cannot be evicted while it loads, and a detector's must still find some. */
#define SHARED_ROOM_SHARE 0.5
#define PRIVATE_ROOM_SHARE 0.95
/* Nor can a band of rows. */
#define BAND_KEPT_S 60

struct scan_file {
    struct tuner tuner;
    struct frames frames;
    int64_t frames_survey; /* that their means are of */
};

static void note_loading(struct dataset *dataset) {
    struct holding *holding = &((struct scan_file *)dataset->own)->tuner.holding;
    dataset->loaded = holding_advance(holding);
    dataset->whole_state = (int)holding->state;
}

static void tend(struct dataset *dataset, double idle_s) {
    struct tuner *tuner = &((struct scan_file *)dataset->own)->tuner;
    note_loading(dataset);
    if (idle_s > BAND_KEPT_S || tuner->holding.state == WHOLE_HELD)
        holding_drop_band(&tuner->holding, &tuner->upload);
}

static json_t *try_cut(struct dataset *dataset, const struct wish *wish, struct image *image,
                       struct error *error) {
    struct tuner *tuner = &((struct scan_file *)dataset->own)->tuner;
    struct cut cut = {wish->view, wish->position, .time = wish->time};
    struct painting painting;
    const struct cut_reader reader = painting_reader(&painting, dataset, wish, image);
    if (!tuner->upload.client && !address_get(dataset->address, &tuner->upload.server, error))
        return NULL;
    json_t *changes = json_object();
    painting_choose_type(changes);
    json_t *report = tuner_cut(tuner, &cut, changes, &reader, error);
    json_decref(changes);
    if (report) {
        painting_describe(report, &cut, &tuner->extent);
        holding_load(&tuner->holding, &tuner->upload,
                     address_is_private(dataset->address) ? PRIVATE_ROOM_SHARE : SHARED_ROOM_SHARE);
    }
    return report;
}

static json_t *draw_cut(struct dataset *dataset, const struct wish *wish, struct image *image,
                        struct error *error) {
    struct tuner *tuner = &((struct scan_file *)dataset->own)->tuner;
    json_t *report = try_cut(dataset, wish, image, error);
    if (report || !address_is_lost(tuner->upload.client))
        return report;
    tuner_disconnect(tuner);
    return try_cut(dataset, wish, image, error);
}

static json_t *draw_frames(struct scan_file *own, const struct wish *wish, struct image *image,
                           struct error *error) {
    if (own->frames_survey != own->tuner.surveys)
        frames_forget(&own->frames);
    own->frames_survey = own->tuner.surveys;
    json_t *said = frames_draw(&own->frames, &own->tuner.upload.input, wish, image, error);
    json_object_set_new(said, "pixel_size_m",
                        json_real(own->tuner.extent.settings.pixel_size)); /* unless it is NaN */
    return said;
}

static json_t *draw(struct dataset *dataset, const struct wish *wish, const struct choices *choices,
                    struct image *image, struct error *error) {
    struct scan_file *own = dataset->own;
    struct tuner *tuner = &own->tuner;
    tuner->path = dataset->path;
    tuner->upload.is_private = true;
    tuner->upload.input.joins_parts = true; /* which shows the first */
    tuner->upload.input.listener = &dataset->listener;
    json_t *said = !tuner_choose(tuner, choices->options, choices->settings, error) ? NULL
                   : wish->view <= CUT_VOLUME ? draw_cut(dataset, wish, image, error)
                                              : draw_frames(own, wish, image, error);
    json_object_set_new(said, "about", json_deep_copy(tuner->description));
    json_object_set_new(json_object_get(said, "about"), "parts",
                        json_integer((json_int_t)json_array_size(tuner->upload.input.parts)));
    note_loading(dataset);
    return said;
}

static void close_own(struct dataset *dataset) {
    struct scan_file *own = dataset->own;
    frames_forget(&own->frames);
    tuner_close(&own->tuner);
}

static json_t *files_of(const struct dataset *dataset) {
    return ((const struct scan_file *)dataset->own)->tuner.upload.input.source.findings.files;
}

const struct dataset_kind scan_file_kind = {sizeof(struct scan_file), draw, tend, close_own, files_of};
