#include "client/recon/holding.h"

#include "proto/plan/series.h"

#define REST_AFTER_EVICTION_S 60

void holding_drop_band(struct holding *holding, struct upload *upload) {
    upload_close_scan(upload);
    holding->has_band = false;
}

void holding_drop_whole(struct holding *holding) {
    holding->stops = true;
    if (holding->state == WHOLE_LOADING)
        crew_finish(&holding->crew, &(struct error){0});
    if (holding->sender.scan)
        tomod_scan_delete(holding->sender.scan, NULL);
    tomod_scan_close(holding->sender.scan);
    holding->sender.scan = NULL;
    holding->state = WHOLE_ABSENT;
}

static bool goes_on(const struct listener *listener, struct error *error) {
    return !((const struct holding *)listener)->stops ||
           fail(error, STATUS_ABORTED, "it is not wanted any more");
}

void holding_load(struct holding *holding, struct upload *upload, double room_share) {
    const struct source *source = &upload->input.source;
    struct error error;
    if (holding->state != WHOLE_ABSENT || now_s() < holding->not_before_s)
        return;
    const struct sender bands = upload->sender;
    const bool fits = (double)upload_held_bytes(upload) <= room_share * (double)upload->room_bytes;
    const bool opened = fits && upload_open_plain(upload, SCAN_HELD, &error);
    if (fits)
        holding->sender = upload->sender;
    upload->sender = bands;
    if (!opened) {
        holding_drop_whole(holding);
        holding->state = WHOLE_TOO_LARGE;
        return;
    }
    holding->listener.goes_on = goes_on;
    holding->stops = false;
    holding->crew = (struct crew)CREW_INIT(&holding->listener);
    holding->state = WHOLE_LOADING;
    sender_start_held(&holding->sender, (struct range){0, source->stacks[STACK_PROJECTIONS].frames},
                      (struct range){0, source->rows}, &holding->crew);
}

double holding_advance(struct holding *holding) {
    if (holding->state == WHOLE_LOADING && !crew_is_working(&holding->crew)) {
        holding->state = WHOLE_HELD;
        /* Whatever the cause was, it comes again when a job needs those rows. */
        if (!crew_finish(&holding->crew, &(struct error){0})) {
            holding_drop_whole(holding);
            holding->state = WHOLE_FAILED;
        }
    }
    return holding->state == WHOLE_LOADING ? sender_share_sent(&holding->sender)
                                           : holding->state == WHOLE_HELD;
}

/* The scan has its own flats_before, which counts the means that were sent. */
static tomod_job *open_on(tomod_scan *scan, json_t *values, bool only_anchors, struct error *error) {
    json_t *own = json_copy(values);
    json_object_del(own, "flats_before");
    if (only_anchors) /* such a job makes nothing until it is given a place, and so keeps the window still */
        json_object_set_new(own, "on_gpu", json_string("true"));
    tomod_job *job = library_open_job(scan, own, error);
    json_decref(own);
    return job;
}

static bool has_input_of(const tomod_job *anchor, const tomod_job *job) {
    const tomod_job_input *has = tomod_job_get_input(anchor), *needs = tomod_job_get_input(job);
    return needs->first_row >= has->first_row &&
           needs->first_row + needs->rows <= has->first_row + has->rows &&
           needs->first_frame >= has->first_frame &&
           needs->first_frame + needs->frames <= has->first_frame + has->frames;
}

static bool send_band(struct holding *holding, struct upload *upload, json_t *values, struct error *error) {
    struct crew crew = CREW_INIT(upload->input.listener);
    upload->is_windowed = series_is_wanted(&upload->input.settings);
    if (!upload_plan_with_daemon(upload, values, error) || !upload_open_plain(upload, SCAN_STREAMED, error) ||
        !(upload->job = open_on(upload->sender.scan, values, true, error)))
        return false;
    sender_start(&upload->sender, upload->job, &crew);
    return holding->has_band = crew_finish(&crew, error);
}

static tomod_job *open_on_band(struct holding *holding, struct upload *upload, json_t *values,
                               struct error *error) {
    tomod_job *job = holding->has_band ? open_on(upload->sender.scan, values, false, error) : NULL;
    if (job && has_input_of(upload->job, job))
        return job;
    tomod_job_close(job);
    holding_drop_band(holding, upload);
    return send_band(holding, upload, values, error) ? open_on(upload->sender.scan, values, false, error)
                                                     : NULL;
}

static tomod_job *open_streamed(struct upload *upload, json_t *values, struct crew *crew,
                                struct error *error) {
    upload->is_windowed = series_is_wanted(&upload->input.settings);
    if (!upload_plan_with_daemon(upload, values, error) ||
        !upload_open_streamed(upload, values, false, error))
        return NULL;
    tomod_job *job = upload->job;
    upload->job = NULL;
    sender_start(&upload->sender, job, crew);
    return job;
}

tomod_job *holding_open_job(struct holding *holding, struct upload *upload, json_t *values, bool is_band,
                            struct crew *crew, struct error *error) {
    /* That is quicker than to read all the rows a second time. */
    while (!is_band && holding->state == WHOLE_LOADING && !crew_is_done(&holding->crew))
        if (!crew_goes_on(crew, error))
            return NULL;
    holding_advance(holding);
    if (holding->state == WHOLE_HELD) {
        holding_drop_band(holding, upload);
        tomod_job *job = open_on(holding->sender.scan, values, false, error);
        if (job || error->status != STATUS_NOT_FOUND)
            return job;
        holding_drop_whole(holding);
        holding->not_before_s = now_s() + REST_AFTER_EVICTION_S;
    }
    if (is_band)
        return open_on_band(holding, upload, values, error);
    holding_drop_band(holding, upload);
    return open_streamed(upload, values, crew, error);
}
