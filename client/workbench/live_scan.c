/* A scan that a detector has sent to the daemon. Its cuts are jobs, so they leave no correction out. */
#include <string.h>

#include "client/workbench/dataset.h"
#include "proto/plan/geometry.h"

struct live_scan {
    tomod_client *client;
};

/* A job would otherwise wait for the frames that are yet to come. */
static bool take_frames_so_far(const json_t *described, json_t *values, struct error *error) {
    if (strcmp(message_text(described, "state"), "open") != 0 ||
        strcmp(message_text(described, "kind"), "held") != 0 || json_object_get(values, "frames"))
        return true;
    const json_t *run = json_array_get(json_object_get(described, "whole_frames"), 0);
    if (!run)
        return fail(error, STATUS_STATE, "the scan has no whole frame yet");
    plan_set_range(values, "frames",
                   (struct range){json_integer_value(json_array_get(run, 0)),
                                  json_integer_value(json_array_get(run, 1))});
    return true;
}

/* Only the daemon has the angles, so a job that is given no place for its slices is asked how many it has. */
static bool ask_for_slices(tomod_scan *scan, json_t *values, struct range *slices, struct error *error) {
    json_t *asking = json_copy(values);
    json_object_update_new(asking, json_pack("{ss ss}", "on_gpu", "true", "series", "none"));
    tomod_job *job = library_open_job(scan, asking, error);
    if (job)
        *slices = (struct range){tomod_job_get_input(job)->first_slice,
                                 tomod_job_get_input(job)->first_slice + tomod_job_get_input(job)->slices};
    tomod_job_close(job);
    json_decref(asking);
    return job;
}

static bool find_extent(tomod_scan *scan, const json_t *described, const struct choices *choices,
                        json_t *values, struct extent *extent, struct error *error) {
    const tomod_scan_shape *shape = tomod_scan_get_shape(scan);
    struct settings *settings = &extent->settings;
    *extent = (struct extent){.frames = shape->frames, .columns = shape->columns};
    if (!fields_parse(settings_table, settings, json_object_get(described, "settings"), "setting", error))
        return false;
    const struct range own_rows = settings->rows;
    if (!fields_update(settings_table, settings, choices->settings, "setting", error))
        return false;
    extent->slices_are_rows =
        geometries[geometry_for(settings, json_object_get(described, "poses"))]->slices_are_rows;
    if (!extent->slices_are_rows)
        return ask_for_slices(scan, values, &extent->levels, error);
    extent->levels =
        (struct range){settings->rows.first, settings->rows.end < 0 ? shape->rows : settings->rows.end};
    /* The scan keeps a centre for later jobs, so it must come from the rows that those would take. */
    const struct range rows = {own_rows.first, own_rows.end < 0 ? shape->rows : own_rows.end};
    const int64_t count = min64(range_count(rows), CENTER_ROWS),
                  first = rows.first + (range_count(rows) - count) / 2;
    if (isnan(settings->center) && !range_is_stated(settings->center_rows))
        plan_set_range(values, "center_rows", (struct range){first, first + count});
    return true;
}

static json_t *describe_scan(const json_t *described) {
    json_t *about = json_pack("{sO*}", "projections", json_object_get(described, "frames"));
    static const char *const names[] = {"name",  "rows",   "columns", "pixel_type", "flats",
                                        "darks", "source", "kind",    "state"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set(about, names[i], json_object_get(described, names[i]));
    return about;
}

static json_t *cut_scan(struct dataset *dataset, tomod_scan *scan, const struct wish *wish,
                        const struct choices *choices, struct image *image, struct error *error) {
    json_t *described = library_description(scan, error), *values = json_copy(choices->settings),
           *report = NULL;
    struct cut cut = {wish->view, wish->position, .time = wish->time};
    struct crew crew = CREW_INIT(&dataset->listener);
    struct extent extent;
    struct painting painting;
    const struct cut_reader reader = painting_reader(&painting, dataset, wish, image);
    painting_choose_type(values);
    if (described &&
        (strcmp(message_text(described, "kind"), "streamed") != 0 ||
         fail(error, STATUS_UNSUPPORTED, "a streamed scan keeps too few rows")) &&
        take_frames_so_far(described, values, error) &&
        find_extent(scan, described, choices, values, &extent, error) &&
        cut_apply(&cut, &extent, values, error))
        report = cut_read_job(library_open_job(scan, values, error), &cut, &reader, &crew, error);
    if (report) {
        painting_describe(report, &cut, &extent);
        json_object_set_new(report, "about", describe_scan(described));
    }
    json_decref(values);
    json_decref(described);
    return report;
}

static void close_own(struct dataset *dataset) {
    struct live_scan *own = dataset->own;
    tomod_disconnect(own->client);
    own->client = NULL;
}

static json_t *draw(struct dataset *dataset, const struct wish *wish, const struct choices *choices,
                    struct image *image, struct error *error) {
    struct live_scan *own = dataset->own;
    tomod_scan *scan = NULL;
    if (address_is_lost(own->client))
        close_own(dataset);
    const bool is_found =
        (wish->view <= CUT_VOLUME ||
         fail(error, STATUS_UNSUPPORTED, "the live page shows a live scan's newest projection")) &&
        (own->client || address_connect(dataset->address, &own->client, error)) &&
        LIBRARY(tomod_scan_find, &scan, own->client, dataset->scan, NULL);
    json_t *report = is_found ? cut_scan(dataset, scan, wish, choices, image, error) : NULL;
    tomod_scan_close(scan);
    return report;
}

const struct dataset_kind live_scan_kind = {sizeof(struct live_scan), draw, .close = close_own};
