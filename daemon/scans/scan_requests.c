/* The requests that open, find, change and end scans. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/clients/request.h"
#include "daemon/jobs/job.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"
#include "proto/plan/poses.h"
#include "proto/warnings.h"

struct scan_request {
    int64_t scan, first_frame;
    char text[MAX_NAME_BYTES + 1], warning[MAX_WARNING_BYTES + 1];
    json_t *angles_rad, *angles_deg, *shifts, *row_shifts, *settings;
};

#define AT(member) offsetof(struct scan_request, member)
#define SCAN_FIELD(fallback)                                                                                 \
    { "scan", FIELD_INTEGER, AT(scan), fallback, .min = 1, .max = MAX_ID }
static const struct field scan_fields[] = {SCAN_FIELD(NULL), {0}};
static const struct field find_fields[] = {
    SCAN_FIELD("none"), {"name", FIELD_TEXT, AT(text), "", .max = MAX_NAME_BYTES}, {0}};
static const struct field resume_fields[] = {
    SCAN_FIELD("none"), {"source", FIELD_TEXT, AT(text), "", .max = MAX_NAME_BYTES}, {0}};
static const struct field tune_fields[] = {{"source", FIELD_TEXT, AT(text), NULL, .max = MAX_NAME_BYTES},
                                           {"settings", FIELD_OBJECT, AT(settings), .fallback = "none"},
                                           {0}};
static const struct field abort_fields[] = {
    SCAN_FIELD(NULL), {"reason", FIELD_TEXT, AT(text), "a client asked for it", .max = MAX_NAME_BYTES}, {0}};
#define FIRST_FRAME_FIELD                                                                                    \
    { "first_frame", FIELD_INTEGER, AT(first_frame), "none", .max = MAX_FRAMES }
static const struct field angle_fields[] = {SCAN_FIELD(NULL),
                                            FIRST_FRAME_FIELD,
                                            {"angles_rad", FIELD_ARRAY, AT(angles_rad), .fallback = "none"},
                                            {"angles_deg", FIELD_ARRAY, AT(angles_deg), .fallback = "none"},
                                            {0}};

static const struct field shift_fields[] = {SCAN_FIELD(NULL),
                                            FIRST_FRAME_FIELD,
                                            {"shifts_columns", FIELD_ARRAY, AT(shifts), .fallback = NULL},
                                            {"shifts_rows", FIELD_ARRAY, AT(row_shifts), .fallback = "none"},
                                            {0}};

static const struct field warn_fields[] = {SCAN_FIELD(NULL),
                                           {"code", FIELD_TEXT, AT(text), NULL, .max = MAX_NAME_BYTES},
                                           {"text", FIELD_TEXT, AT(warning), NULL, .max = MAX_WARNING_BYTES},
                                           {0}};

static struct scan *named_scan(struct request *request, const struct field *table,
                               struct scan_request *fields, struct error *error) {
    return request_parse(request, table, fields, error) ? scan_find(request->server, fields->scan, error)
                                                        : NULL;
}

static struct scan *find_by_token(const struct server *server, const char *token) {
    for (struct scan *scan = server->scans; scan && token[0]; scan = scan->next)
        if (!scan->deleted && strcmp(scan->token, token) == 0)
            return scan;
    return NULL;
}

/* The client becomes its opener. */
static void adopt(struct request *request, struct scan *scan) {
    scan->producer = request->client;
    scan->fed_at = request->server->now;
    scan->told_window = (struct range){0, 0};
}

/* Makes an array of the angles, and of the poses that came as the message's second frame. */
static bool read_motion(const struct request *request, struct open_scan_request *fields, double **numbers,
                        struct error *error) {
    const int64_t frames = fields->shape.frames, bytes = (int64_t)zmq_msg_size(&request->incoming->pixels);
    const bool has_angles = fields->angles_rad || fields->angles_deg, has_poses = bytes > 0;
    fields->shape.motion = (struct motion){0};
    if (has_poses && (has_angles || fields->kind == SCAN_ROLLING || fields->content == CONTENT_VOLUME))
        return fail(error, STATUS_INVALID,
                    "poses are for a held or streamed scan of projections, in place of its angles");
    if (has_poses && bytes != frames * POSE_NUMBERS * (int64_t)sizeof(double))
        return fail(error, STATUS_INVALID,
                    "the poses' frame has %" PRId64 " bytes, but must have %d float64 for each of %" PRId64
                    " frames",
                    bytes, POSE_NUMBERS, frames);
    if (!has_angles && !has_poses)
        return true;
    fields->shape.motion.angles_rad = *numbers = allocate((size_t)(frames * (int64_t)sizeof(double) + bytes));
    for (int64_t i = 0; has_angles && i < frames; i++)
        (*numbers)[i] = angle_rad_at(fields->angles_rad, fields->angles_deg, i);
    if (has_poses)
        fields->shape.motion.poses =
            memcpy(*numbers + frames, zmq_msg_data(&request->incoming->pixels), (size_t)bytes);
    return !has_poses || poses_angles(*numbers + frames, frames, *numbers, error);
}

bool serve_open_scan(struct request *request, struct error *error) {
    struct open_scan_request fields;
    if (!request_parse(request, open_scan_fields, &fields, error) ||
        !pixel_type_check(fields.shape.pixel_type, error) ||
        !angles_check(fields.angles_rad, fields.angles_deg, fields.shape.frames, error))
        return false;
    const size_t metadata_bytes = json_dumpb(fields.metadata, NULL, 0, JSON_COMPACT);
    if (metadata_bytes > MAX_METADATA_BYTES)
        return fail(error, STATUS_LIMIT, "metadata has %zu bytes, but the limit is %" PRId64, metadata_bytes,
                    MAX_METADATA_BYTES);
    if (fields.window_rows > 0 && fields.kind != SCAN_STREAMED)
        return fail(error, STATUS_INVALID, "window_rows applies only to a scan whose kind is streamed");

    if (range_is_stated(fields.kept_frames) &&
        (fields.kind != SCAN_STREAMED || fields.content == CONTENT_VOLUME ||
         max64(fields.kept_frames.first + 1, fields.kept_frames.end) > fields.shape.frames))
        return fail(error, STATUS_INVALID, "kept_frames must be some of a streamed scan's projections");
    if (fields.kind == SCAN_ROLLING && (fields.angles_rad || fields.angles_deg))
        return fail(error, STATUS_INVALID,
                    "a ring takes its angles from its chunks, not from angles_rad or angles_deg");

    if (fields.content == CONTENT_VOLUME &&
        (fields.kind == SCAN_ROLLING || fields.angles_rad || fields.angles_deg || fields.shape.flats > 0 ||
         fields.shape.darks > 0 || fields.flats_from > 0))
        return fail(error, STATUS_INVALID,
                    "a scan with content volume is held or streamed, and has no angles, flats or darks");

    json_t *evicted = json_array();
    json_object_set_new(request->reply, "evicted", evicted);
    struct server *server = request->server;
    struct scan *scan = find_by_token(server, fields.token);
    if (scan) {
        adopt(request, scan);
    } else {
        double *numbers = NULL;
        if (read_motion(request, &fields, &numbers, error))
            scan = scan_create(server, &fields, request->client, evicted, error);
        free(numbers);
        if (!scan)
            return false;
        watchers_claim(server, scan);
        if (!state_commit(server)) {
            scan_delete(scan);
            return fail(error, STATUS_SYSTEM, "the daemon cannot keep its state: %s",
                        server->state.fault.text);
        }
    }
    json_object_update_new(request->reply, scan_describe(scan));
    return true;
}

bool serve_find_scan(struct request *request, struct error *error) {
    struct scan_request fields;
    if (!request_parse(request, find_fields, &fields, error))
        return false;
    const struct scan *found = NULL;
    if (fields.scan > 0) {
        found = scan_find(request->server, fields.scan, error);
    } else {
        for (const struct scan *scan = request->server->scans; scan; scan = scan->next)
            if (fields.text[0] ? !scan->deleted && !scan->is_copy && !scan->is_private &&
                                     strcmp(scan->name, fields.text) == 0
                               : scan_is_acquisition(scan))
                found = scan;
        if (!found)
            error_set(error, STATUS_NOT_FOUND,
                      fields.text[0] ? "no scan is named '%s'" : "there is no scan%s", fields.text);
    }
    if (!found)
        return false;
    json_object_update_new(request->reply, scan_describe_fully(found));
    return true;
}

bool serve_resume_scan(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct scan_request fields;
    if (!request_parse(request, resume_fields, &fields, error))
        return false;
    if ((fields.scan > 0) == (fields.text[0] != 0))
        return fail(error, STATUS_INVALID, "give either source or scan");
    struct source *source = source_find(server, fields.text);
    if (fields.text[0] && !source)
        return fail(error, STATUS_NOT_FOUND, "no scan has come from the source '%s'", fields.text);
    struct scan *scan = scan_find(server, source ? source->newest_scan : fields.scan, error);
    if (!source && !scan)
        return false;
    json_object_update_new(request->reply, source ? source_describe(server, source) : scan_describe(scan));
    if (scan && scan->state == SCAN_OPEN) {
        json_object_set_new(request->reply, "silent_s", json_real(server->now - scan->fed_at));
        adopt(request, scan);
    }
    return true;
}

/* A job that only waits has planned by the shifts in rows, and by a helix's angles. */
static bool check_may_change(const struct server *server, const struct scan *scan, bool moves_rows,
                             struct error *error) {
    if (scan->content == CONTENT_VOLUME)
        return fail(error, STATUS_UNSUPPORTED, "a volume has neither angles nor shifts");
    if (scan->kind == SCAN_ROLLING)
        return fail(error, STATUS_UNSUPPORTED,
                    "a ring's angles come with its chunks, and it takes no shifts");
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->scan == scan && !job->serves_live &&
            (job->phase == JOB_CENTERING || job->phase == JOB_RUNNING ||
             (job->phase == JOB_WAITING && (moves_rows || recipe_is_helical(&job->recipe)))))
            return fail(error, STATUS_STATE, "job %" PRId64 " is using the scan's geometry: close it first",
                        job->id);
    return true;
}

static void forget_center(struct server *server, struct scan *scan) {
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->scan == scan && job->serves_live)
            job_close(job);
    scan->center.column = NAN;
    scan->revision++;
}

/* All the scan's frames, or with first_frame as many as there are numbers. */
static struct range frames_for(const struct scan *scan, const struct scan_request *fields,
                               const json_t *numbers) {
    const int64_t first = min64(fields->first_frame, scan->shape.frames);
    return first < 0
               ? (struct range){0, scan->shape.frames}
               : (struct range){first, min64(scan->shape.frames, first + (int64_t)json_array_size(numbers))};
}

bool serve_set_shifts(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, shift_fields, &fields, error);
    if (!scan)
        return false;
    const struct range frames = frames_for(scan, &fields, fields.shifts);
    if (!numbers_check(fields.shifts, "shifts_columns", range_count(frames), (double)scan->shape.columns / 4,
                       error) ||
        (fields.row_shifts && !numbers_check(fields.row_shifts, "shifts_rows", range_count(frames),
                                             (double)scan->shape.rows, error)) ||
        !check_may_change(request->server, scan, fields.row_shifts, error))
        return false;
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    for (int64_t i = 0; i < range_count(frames); i++) {
        projections->shifts[frames.first + i] = json_number_value(json_array_get(fields.shifts, (size_t)i));
        if (fields.row_shifts)
            projections->row_shifts[frames.first + i] =
                json_number_value(json_array_get(fields.row_shifts, (size_t)i));
    }
    forget_center(request->server, scan);
    return true;
}

bool serve_set_angles(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, angle_fields, &fields, error);
    if (!scan)
        return false;
    const struct range frames =
        frames_for(scan, &fields, fields.angles_rad ? fields.angles_rad : fields.angles_deg);
    if (!angles_check(fields.angles_rad, fields.angles_deg, range_count(frames), error))
        return false;
    if (!fields.angles_rad && !fields.angles_deg)
        return fail(error, STATUS_INVALID, "the field 'angles_rad' or 'angles_deg' is missing");
    if (scan->stacks[STACK_PROJECTIONS]->poses)
        return fail(error, STATUS_STATE, "the scan has poses, which take the place of angles");
    if (!check_may_change(request->server, scan, false, error))
        return false;
    double *angles_rad = scan->stacks[STACK_PROJECTIONS]->angles_rad;
    for (int64_t i = 0; i < range_count(frames); i++)
        angles_rad[frames.first + i] = angle_rad_at(fields.angles_rad, fields.angles_deg, i);
    scan->has_angles = true;
    for (int64_t frame = 0; frame < scan->shape.frames; frame++)
        scan->has_angles &= !isnan(angles_rad[frame]);
    forget_center(request->server, scan);
    return true;
}

bool serve_tune_source(struct request *request, struct error *error) {
    struct scan_request fields;
    if (!request_parse(request, tune_fields, &fields, error))
        return false;
    struct source *source = source_find(request->server, fields.text);
    if (!source)
        return fail(error, STATUS_NOT_FOUND, "no scan has come from the source '%s'", fields.text);
    if (!source_tune(request->server, source, fields.settings, error))
        return false;
    char *text = json_dumps(source->tuning, 0);
    log_line(LOG_INFO, "new scans of the source '%s' take %s", source->name,
             text ? text : "their own settings");
    free(text);
    return true;
}

bool serve_warn_scan(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, warn_fields, &fields, error);
    if (!scan)
        return false;
    const json_t *texts = json_object_get(scan->warnings, "warnings");
    text_make_printable(fields.warning);
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (strcmp(json_string_value(json_array_get(texts, i)), fields.warning) == 0)
            return true;
    if (json_array_size(texts) == MAX_SCAN_WARNINGS)
        return fail(error, STATUS_LIMIT, "the scan has %d warnings already", MAX_SCAN_WARNINGS);
    warnings_add(scan->warnings, fields.text, "%s", fields.warning);
    return true;
}

bool serve_end_scan(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, scan_fields, &fields, error);
    if (!scan || (scan->state == SCAN_ABORTED && !scan_check_open(scan, error)))
        return false;
    scan_end(scan);
    const int64_t missing =
        scan->shape.frames * scan->shape.rows - scan->stacks[STACK_PROJECTIONS]->claimed_lines;
    json_object_set_new(request->reply, "lines_missing", json_integer(missing));
    return true;
}

bool serve_abort_scan(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, abort_fields, &fields, error);
    if (!scan)
        return false;
    error_set(error, STATUS_ABORTED, "%s", fields.text);
    scan_abort(scan, error);
    return true;
}

bool serve_delete_scan(struct request *request, struct error *error) {
    struct scan_request fields;
    struct scan *scan = named_scan(request, scan_fields, &fields, error);
    if (scan)
        scan_delete(scan);
    return scan;
}
