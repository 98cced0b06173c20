/* The requests that open, read and close jobs. */
#include "daemon/clients/request.h"
#include "daemon/jobs/job.h"
#include "daemon/scans/snapshot.h"
#include "proto/plan/flip.h"

struct job_request {
    int64_t id;
    int64_t ring, space_bytes, band_bytes, slice, gpu_ring;
    bool on_gpu;
};

#define AT(member) offsetof(struct job_request, member)
#define JOB_FIELD                                                                                            \
    { "job", FIELD_INTEGER, AT(id), NULL, .min = 1, .max = MAX_ID }
static const struct field read_fields[] = {
    JOB_FIELD,
    {"ring", FIELD_INTEGER, AT(ring), "none", .min = 1, .max = MAX_ID},
    {"on_gpu", FIELD_BOOL, AT(on_gpu), .fallback = "false"},
    {"gpu_ring", FIELD_INTEGER, AT(gpu_ring), "none", .min = 1, .max = MAX_ID},
    {"space_bytes", FIELD_INTEGER, AT(space_bytes), "auto", .min = 1, .max = MAX_ID},
    {"band_bytes", FIELD_INTEGER, AT(band_bytes), "none", .min = 256 * KIB, .max = MAX_ID},
    {0},
};
static const struct field ack_fields[] = {
    JOB_FIELD, {"slice", FIELD_INTEGER, AT(slice), NULL, .max = MAX_ROWS}, {0}};
static const struct field close_fields[] = {JOB_FIELD, {0}};

static struct job *named_job(struct request *request, const struct field *table, struct job_request *fields,
                             struct error *error) {
    return request_parse(request, table, fields, error)
               ? job_find(request->server, request->client, fields->id, error)
               : NULL;
}

bool serve_open_job(struct request *request, struct error *error) {
    struct open_job_request fields;
    if (!request_parse(request, open_job_fields, &fields, error))
        return false;
    struct scan *scan = scan_find(request->server, fields.scan, error);
    if (scan && scan->kind == SCAN_ROLLING)
        scan = snapshot_begin(request->server, scan, fields.settings, error);
    const struct job *job = scan ? job_create(request->server, scan, &fields, request->client, error) : NULL;
    if (!job)
        return false;
    const struct recipe *recipe = &job->recipe;
    const struct range rows = job_rows_needed(job),
                       frames = calibration_is_due(recipe) ? recipe->settings.frames : recipe->frames;
    json_object_update_new(request->reply,
                           json_pack("{sI sI sI sI sI}", "rows_per_slice", (json_int_t)job_rows_at_once(job),
                                     "first_row", (json_int_t)rows.first, "rows",
                                     (json_int_t)range_count(rows), "first_frame", (json_int_t)frames.first,
                                     "frames", (json_int_t)range_count(frames)));
    json_object_update_new(request->reply,
                           json_pack("{sI sI sI sI sI}", "job", (json_int_t)job->id, "first_slice",
                                     (json_int_t)flip_slices(recipe, recipe->slices).first, "slices",
                                     (json_int_t)range_count(recipe->slices), "slot_bytes",
                                     (json_int_t)delivery_slot_bytes(recipe), "best_slots",
                                     (json_int_t)delivery_best_slots(request->server, recipe)));
    return true;
}

bool serve_read_job(struct request *request, struct error *error) {
    struct job_request fields;
    struct job *job = named_job(request, read_fields, &fields, error);
    if (!job)
        return false;
    if (!job->delivery.wanted) {
        struct ring *ring = NULL;
        if (fields.ring > 0 &&
            !(ring = ring_find(request->server, request->client, fields.ring, RING_OUTPUT, error)))
            return false;
        delivery_want(&job->delivery, fields.on_gpu ? NULL : ring, fields.space_bytes, fields.band_bytes);
        job->delivery.awaits_ring = fields.on_gpu;
    }
    if (job->delivery.awaits_ring && fields.gpu_ring > 0) {
        struct ring *ring = ring_find(request->server, request->client, fields.gpu_ring, RING_GPU, error);
        if (!ring)
            return false;
        delivery_want(&job->delivery, ring, -1, -1);
        job->delivery.awaits_ring = false;
        if (job->phase == JOB_RUNNING)
            work_forget_offers(&job->work);
    }
    /* The reply goes first, so that a simple client need not expect events before it. */
    request_answer(request->link, request->id, json_object());
    request->deferred = true;
    job_tell_phase(job);
    delivery_resend(job);
    return true;
}

bool serve_ack(struct request *request, struct error *error) {
    struct job_request fields;
    struct job *job = named_job(request, ack_fields, &fields, error);
    if (job)
        job->moved_at = request->server->now;
    return job && delivery_acknowledge(job, fields.slice, error);
}

bool serve_close_job(struct request *request, struct error *error) {
    struct job_request fields;
    struct job *job = named_job(request, close_fields, &fields, error);
    if (job)
        job_close(job);
    return job;
}
