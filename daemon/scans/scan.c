#include "daemon/scans/scan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/jobs/job.h"
#include "daemon/scans/scan_memory.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/poses.h"
#include "proto/warnings.h"

static const char *const state_names[] = {"open", "ended", "aborted"};

struct scan *scan_find(struct server *server, int64_t id, struct error *error) {
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->id == id && !scan->deleted)
            return scan;
    if (watchers_recall(server, id, error))
        return NULL;
    error_set(error, STATUS_NOT_FOUND, "there is no scan %" PRId64 "%s", id,
              id <= server->last_scan_id ? " any more: it was deleted, or it ended and was evicted" : "");
    return NULL;
}

static bool borrow_flats(struct server *server, struct scan *scan, int64_t lender_id, struct error *error) {
    const struct scan *lender = scan_find(server, lender_id, error);
    const struct source *source = source_lending(server, lender_id);
    if (!lender && !source)
        return false;
    struct stack *const *stacks = lender ? lender->stacks : source->stacks;
    if (scan->shape.flats > 0 && scan->shape.darks > 0)
        return fail(error, STATUS_INVALID, "flats or darks must be 0 when flats_from is given");
    for (int i = 0; i < STACK_COUNT; i++)
        if (stacks[i] &&
            (stacks[i]->shape.rows != scan->shape.rows || stacks[i]->shape.columns != scan->shape.columns))
            return fail(error, STATUS_INVALID,
                        "flats_from names a scan of %" PRId64 " rows and %" PRId64 " columns",
                        stacks[i]->shape.rows, stacks[i]->shape.columns);
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++) {
        int64_t *frames = i == STACK_FLATS ? &scan->shape.flats : &scan->shape.darks;
        if ((scan->borrows[i] = *frames == 0) && (scan->stacks[i] = stacks[i])) {
            *frames = stacks[i]->shape.frames;
            stacks[i]->users++;
        }
    }
    return true;
}

struct scan *scan_create(struct server *server, const struct open_scan_request *request,
                         struct client *producer, json_t *evicted, struct error *error) {
    struct scan *scan = allocate(sizeof *scan);
    *scan = (struct scan){.kind = request->kind,
                          .content = request->content,
                          .is_private = request->is_private,
                          .shape = request->shape,
                          .has_angles = request->shape.motion.angles_rad,
                          .producer = producer,
                          .idle_s = isnan(request->idle_s) ? server->config.scan_idle_s : request->idle_s,
                          .fed_at = server->now,
                          .center = {NAN, 0}};
    snprintf(scan->name, sizeof scan->name, "%s", request->name);
    snprintf(scan->source, sizeof scan->source, "%s", request->source);
    snprintf(scan->token, sizeof scan->token, "%s", request->token);
    if ((!scan->token[0] && !token_make(scan->token, error)) ||
        !fields_parse(settings_table, &scan->settings, request->settings, "setting", error) ||
        (request->flats_from > 0 && !borrow_flats(server, scan, request->flats_from, error)) ||
        !scan_memory_reserve(server, scan, request, evicted, error)) {
        scan_free(server, scan);
        return NULL;
    }
    scan->id = ++server->last_scan_id;
    scan->metadata = request->metadata ? json_incref(request->metadata) : json_object();
    scan->warnings = warnings_new();
    scan->told_window = stack_window(scan->stacks[STACK_PROJECTIONS]);
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    const struct motion *motion = &request->shape.motion;
    const size_t bytes = (size_t)scan->shape.frames * sizeof(double);
    if (motion->angles_rad)
        memcpy(projections->angles_rad, motion->angles_rad, bytes);
    if (motion->poses)
        memcpy(projections->poses, motion->poses, POSE_NUMBERS * bytes);
    scan->shape.motion = (struct motion){0};
    LIST_APPEND(server->scans, scan);
    source_note_opened(server, scan);
    source_apply_tuning(server, scan);
    return scan;
}

void scan_end(struct scan *scan) {
    if (scan->state == SCAN_OPEN)
        scan->state = SCAN_ENDED;
}

static void tell_producer(const struct scan *scan, const char *type, const struct error *reason) {
    struct client *producer = scan->producer;
    if (!producer)
        return;
    json_decref(producer->last_bad_news);
    producer->last_bad_news = message_from_error(type, reason);
    json_object_set_new(producer->last_bad_news, "scan", json_integer(scan->id));
    client_tell(producer, json_incref(producer->last_bad_news));
}

void scan_abort(struct scan *scan, const struct error *reason) {
    if (scan->state == SCAN_ABORTED)
        return;
    error_set(&scan->abort_reason, STATUS_ABORTED, "scan %" PRId64 " was aborted: %s", scan->id,
              reason->text);
    if (scan->state == SCAN_OPEN)
        tell_producer(scan, "scan_aborted", &scan->abort_reason);
    scan->state = SCAN_ABORTED;
}

void scan_delete(struct scan *scan) {
    scan_abort(scan, &(struct error){STATUS_ABORTED, "it was deleted"});
    scan->deleted = scan->was_deleted = true;
}

bool scan_check_open(const struct scan *scan, struct error *error) {
    if (scan->state == SCAN_ABORTED)
        *error = scan->abort_reason;
    else if (scan->state == SCAN_ENDED)
        error_set(error, STATUS_STATE, "scan %" PRId64 " has ended, and takes no more chunks", scan->id);
    return scan->state == SCAN_OPEN;
}

bool scan_rows_are_ready(const struct scan *scan, const struct recipe *recipe, struct range rows) {
    const struct range window = stack_window(scan->stacks[STACK_PROJECTIONS]);
    if (rows.first < window.first || rows.end > window.end)
        return false;
    for (int i = 0; i < STACK_COUNT; i++) {
        if (!recipe_uses_stack(recipe, i) || scan->stacks[i]->settled)
            continue;
        const struct range frames =
            i == STACK_PROJECTIONS ? recipe->frames : (struct range){0, scan->stacks[i]->shape.frames};
        for (int64_t row = rows.end - 1; row >= rows.first; row--)
            if (!stack_row_has(scan->stacks[i], row, frames))
                return false;
    }
    return true;
}

struct arc scan_arc(const struct scan *scan, const struct settings *settings, bool arrived) {
    static struct views views;
    if (!views.list && !views_init(&views))
        abort();
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    const double *angles_rad = projections->angles_rad;
    const struct range frames = settings->frames;
    uint64_t excluded[MAX_JOB_FRAMES / 64 + 1] = {0};
    frame_list_mark(settings->exclude_frames, frames, excluded);
    views_clear(&views);
    for (int64_t frame = frames.first; frame < frames.end; frame++)
        if (!isnan(angles_rad[frame]) && (!arrived || (projections->states[frame].stored_rows > 0 &&
                                                       !bit_is_set(excluded, frame - frames.first))))
            views_add(&views, 0, angles_rad[frame]);
    return views_arc(&views);
}

struct scan_shape scan_planned_shape(const struct scan *scan) {
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    const bool knows_angles = scan->kind != SCAN_ROLLING && (scan->has_angles || scan->state != SCAN_OPEN);
    struct scan_shape shape = scan->shape;
    shape.motion = (struct motion){knows_angles ? projections->angles_rad : NULL, projections->row_shifts,
                                   projections->poses};
    return shape;
}

int64_t scan_revision(const struct scan *scan) {
    int64_t revision = scan->revision;
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        revision += scan->stacks[i] ? scan->stacks[i]->whole_frames : 0;
    return revision;
}

void scan_place_order(const struct scan *scan, struct order *order) {
    order->angles = scan->stacks[STACK_PROJECTIONS]->angles_offset;
    const int64_t frames = scan->shape.frames;
    order->shifts = order->angles + frame_array_offset(frames, FRAME_SHIFT);
    order->row_shifts = order->angles + frame_array_offset(frames, FRAME_ROW_SHIFT);
    order->poses =
        scan->stacks[STACK_PROJECTIONS]->poses ? order->angles + frame_array_offset(frames, FRAME_POSE) : 0;
    for (int i = 0; i < STACK_COUNT; i++)
        if (scan->stacks[i])
            order->stacks[i] = scan->stacks[i]->place;
}

void scan_follow_jobs(struct server *server, struct scan *scan) {
    struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    if (scan->kind != SCAN_STREAMED || !scan->had_job || scan->state == SCAN_ABORTED)
        return;
    int64_t first_needed = scan->shape.rows;
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->scan == scan) /* one that has no place for its slices yet keeps the window where it is */
            first_needed = min64(first_needed, job->delivery.awaits_ring ? projections->first_row
                                                                         : job_rows_needed(job).first);
    const struct range before = stack_window(projections);
    stack_move_window(projections, first_needed);
    const struct range window = stack_window(projections);
    if (window.first != before.first)
        scans_notice_rows(server, projections, window);
    if (window.end != scan->told_window.end && scan->producer && scan->state == SCAN_OPEN) {
        client_tell(scan->producer,
                    json_pack("{ss sI sI sI}", "type", "window", "scan", (json_int_t)scan->id, "first_row",
                              (json_int_t)window.first, "end_row", (json_int_t)window.end));
        scan->told_window = window;
    }
}

/* A producer that waits for the window to move is not idle. */
static bool waits_for_jobs(const struct server *server, const struct scan *scan) {
    if (!scan->producer || stack_window(scan->stacks[STACK_PROJECTIONS]).end == scan->shape.rows)
        return false;
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->scan == scan && job_is_busy(job))
            return true;
    return false;
}

/* A scan whose producer has gone does not end at once: others may be feeding it, or its source may return. */
static double idle_limit_s(const struct server *server, const struct scan *scan) {
    const struct config *config = &server->config;
    if (scan->producer || scan->is_copy)
        return scan->idle_s;
    return fmin(scan->idle_s, fmax(config->client_timeout_s, scan->source[0] ? config->scan_idle_s : 0));
}

static void end_idle_scan(const struct server *server, struct scan *scan) {
    struct error reason;
    error_set(&reason, STATUS_STATE, "scan %" PRId64 " '%s' has ended, after %g s without a chunk", scan->id,
              scan->name, idle_limit_s(server, scan));
    log_line(LOG_WARNING, "%s", reason.text);
    if (scan->kind == SCAN_STREAMED)
        tell_producer(scan, "scan_ended", &reason);
    scan_end(scan);
}

void scan_settle(struct server *server, struct scan *scan) {
    scan->settled = true;
    watchers_tell(server, scan);
    for (int i = 0; i < STACK_COUNT; i++)
        if (scan->stacks[i] && !scan->borrows[i] && !scan->stacks[i]->settled) {
            scan->stacks[i]->settled = true;
            scans_notice_rows(server, scan->stacks[i], (struct range){0, scan->shape.rows});
        }
}

void scans_notice_rows(struct server *server, const struct stack *stack, struct range rows) {
    for (struct job *job = server->jobs; job; job = job->next)
        for (int i = 0; job->scan && i < STACK_COUNT; i++)
            if (job->scan->stacks[i] == stack)
                job->noticed = range_span(job->noticed, rows);
}

static void advance(struct server *server, struct scan *scan) {
    if (scan->is_private && !scan->producer)
        scan_delete(scan);
    if (scan->state == SCAN_OPEN && waits_for_jobs(server, scan))
        scan->fed_at = server->now;
    if (scan->state == SCAN_OPEN && server->now - scan->fed_at > idle_limit_s(server, scan))
        end_idle_scan(server, scan);
    source_note_flats(server, scan);
    if (scan->state != SCAN_OPEN && scan->copies == 0 && !scan->settled)
        scan_settle(server, scan);
    scan_follow_jobs(server, scan);
    /* Nothing more can be made of it. */
    const bool spent = scan->state == SCAN_ABORTED || scan->is_copy ||
                       (scan->kind == SCAN_STREAMED && scan->settled && scan->had_job);
    if (spent && scan->holds == 0)
        scan->deleted = true;
}

void scans_advance(struct server *server) {
    for (struct scan **at = &server->scans, *scan; (scan = *at);) {
        advance(server, scan);
        if (scan->deleted && scan->holds == 0 && scan->copies == 0) {
            *at = scan->next;
            watchers_let_go(server, scan, "it was deleted");
            scan_free(server, scan);
        } else {
            at = &scan->next;
        }
    }
}

json_t *scan_describe(const struct scan *scan) {
    const struct scan_shape *shape = &scan->shape;
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    const struct range window = stack_window(projections);
    json_t *described = json_pack(
        "{sI ss ss ss sI sI sI ss sI sI sI sI sI sI so}", "scan", (json_int_t)scan->id, "name", scan->name,
        "kind", scan_kind_names[scan->kind], "state", state_names[scan->state], "frames",
        (json_int_t)shape->frames, "rows", (json_int_t)shape->rows, "columns", (json_int_t)shape->columns,
        "pixel_type", pixel_type_names[shape->pixel_type], "flats", (json_int_t)shape->flats, "darks",
        (json_int_t)shape->darks, "first_row", (json_int_t)window.first, "end_row", (json_int_t)window.end,
        "lines_stored", (json_int_t)projections->stored_lines, "bytes", (json_int_t)scan_memory_bytes(scan),
        "center", isnan(scan->center.column) ? json_null() : json_real(scan->center.column));
    json_object_set_new(described, "content", json_string(content_names[scan->content]));
    json_object_set_new(described, "token", json_string(scan->token));
    json_object_set_new(described, "spooled", json_boolean(projections->is_spooled));
    if (scan->source[0])
        json_object_set_new(described, "source", json_string(scan->source));
    if (scan->is_copy)
        json_object_set_new(described, "copy", json_true());
    if (scan->is_private)
        json_object_set_new(described, "private", json_true());
    if (projections->poses)
        json_object_set_new(described, "poses", json_true());
    if (scan->kind == SCAN_ROLLING)
        json_object_set_new(described, "end_frame", json_integer(projections->end_frame));
    return described;
}

json_t *scan_describe_lost(int64_t id, const char *name) {
    return json_pack("{sI ss ss ss ss}", "scan", (json_int_t)id, "name", name, "kind",
                     scan_kind_names[SCAN_HELD], "content", content_names[CONTENT_PROJECTIONS], "state",
                     state_names[SCAN_ABORTED]);
}

static void add_runs(json_t *described, const struct stack *stack) {
    const struct range frames =
        stack->shape.is_rolling ? stack_rolling_frames(stack) : (struct range){0, stack->shape.frames};
    json_t *runs[2] = {json_array(), json_array()};
    for (int64_t first = frames.first, end; first < frames.end; first = end) {
        const bool whole = stack_has_whole(stack, first);
        for (end = first + 1; end < frames.end && stack_has_whole(stack, end) == whole;)
            end++;
        json_array_append_new(runs[whole], json_pack("[II]", (json_int_t)first, (json_int_t)end));
    }
    json_object_set_new(described, "lacking_frames", runs[false]);
    json_object_set_new(described, "whole_frames", runs[true]);
}

json_t *scan_describe_fully(const struct scan *scan) {
    json_t *described = scan_describe(scan);
    add_runs(described, scan->stacks[STACK_PROJECTIONS]);
    json_object_set(described, "metadata", scan->metadata);
    json_object_set_new(described, "settings", fields_to_json(settings_table, &scan->settings));
    return described;
}
