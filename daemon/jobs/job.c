#include "daemon/jobs/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/devices/dispatch.h"
#include "daemon/jobs/job_findings.h"
#include "proto/hash.h"
#include "proto/plan/domain.h"

#define CENTER_SEARCH_S 0.05 /* a guess: it only has to look interactive */

/* A hash of the settings that can mislead the search for the centre. It is 0 if they are the scan's own. */
static int64_t center_key_of(const struct settings *settings, const struct scan *scan) {
    static const char *const names[] = {"columns",      "values",     "white", "beam_hardening",
                                        "center_slope", "center_row", "beam",  "rotation"};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct field *field = fields_find(settings_table, names[i]);
        json_t *own = field_to_json(field, settings), *usual = field_to_json(field, &scan->settings);
        char *text = json_equal(own, usual) ? NULL : json_dumps(own, JSON_ENCODE_ANY);
        if (text)
            hash = hash_text(hash_text(hash ^ HASH_START, names[i]), text);
        free(text);
        json_decref(own);
        json_decref(usual);
    }
    return (int64_t)(hash >> 12); /* which a record's numbers hold exactly */
}

/* The scan's centre serves a job unless that has more frames than it was found from, leaves out more, names
 * other rows, or reads the frames in another way. */
static bool wants_center(const struct job *job) {
    const struct settings *settings = &job->recipe.settings;
    const struct scan *scan = job->scan;
    return isnan(settings->center) && !calibration_is_due(&job->recipe) &&
           (isnan(scan->center.column) || !range_holds(scan->center_frames, settings->frames) ||
            scan->center_excluded < job->recipe.excluded || scan->center_key != job->center_key ||
            (job->states_center_rows && !(range_holds(scan->center_rows, settings->center_rows) &&
                                          range_holds(settings->center_rows, scan->center_rows))));
}

static void adopt_center(struct job *job) {
    job->recipe.settings.center = job->scan->center.column;
    job->recipe.settings.center_rows = job->scan->center_rows;
    job->center_confidence = job->scan->center.confidence;
}

int64_t job_rows_at_once(const struct job *job) {
    const int64_t for_center =
        wants_center(job) ? job->recipe.settings.center_rows.end - job_rows_needed(job).first : 0;
    return max64(needs_rows_per_slice(&job->recipe), for_center);
}

static bool check_window(const struct job *job, struct error *error) {
    const struct stack *projections = job->scan->stacks[STACK_PROJECTIONS];
    const int64_t first = job_rows_needed(job).first, window_rows = projections->shape.window_rows;
    const int64_t end = min64(first + job_rows_at_once(job), job->recipe.scan.rows);
    const struct range frames = job->recipe.frames, kept = stack_kept_frames(projections);
    if (!range_holds(kept, frames))
        return fail(error, STATUS_INVALID,
                    "the job reads frames %" PRId64 ":%" PRId64 ", but kept_frames is %" PRId64 ":%" PRId64,
                    frames.first, frames.end, kept.first, kept.end);
    if (projections->claimed_lines > 0 && first < projections->first_row)
        return fail(error, STATUS_STATE,
                    "rows before %" PRId64 " of the streamed scan are gone: open jobs first",
                    projections->first_row);
    return end - first <= window_rows || fail(error, STATUS_INVALID,
                                              "a slice and center_rows need rows %" PRId64 ":%" PRId64
                                              " at once, but window_rows is %" PRId64,
                                              first, end, window_rows);
}

static bool check_room(struct server *server, const struct client *reader, struct error *error) {
    int64_t count = 0;
    for (const struct job *job = server->jobs; job; job = job->next)
        count += job->reader == reader;
    return count < server->config.max_jobs ||
           fail(error, STATUS_LIMIT,
                "the client already has max_jobs, %" PRId64 " jobs: close those that are done", count);
}

struct job *job_create(struct server *server, struct scan *scan, const struct open_job_request *request,
                       struct client *reader, struct error *error) {
    struct settings settings = scan->settings;
    struct job draft = {.scan_id = scan->id, .reader = reader, .scan = scan, .center_confidence = NAN};
    if ((scan->state == SCAN_ABORTED && !scan_check_open(scan, error)) ||
        !check_room(server, reader, error) ||
        !fields_update(settings_table, &settings, request->settings, "setting", error) ||
        !job_inputs_plan(&draft.recipe, request, scan, &settings, error))
        return NULL;
    if (settings.rings == STRIPES_AUTO && scan->kind != SCAN_HELD) {
        error_set(error, STATUS_UNSUPPORTED,
                  "rings auto needs a held scan, or a client that looks at the scan first");
        return NULL;
    }
    if (calibration_is_due(&draft.recipe) && scan->kind != SCAN_HELD) {
        error_set(
            error, STATUS_UNSUPPORTED, "%s needs a held scan, or a client that calibrates the scan first",
            isnan(settings.detector_roll)  ? "detector_roll auto"
            : isnan(settings.axis_tilt)    ? "axis_tilt auto"
            : settings.align == ALIGN_AUTO ? "align auto"
                                           : "with a tilt, a helix, a roll or shifts in rows, center auto");
        return NULL;
    }
    /* Whoever sent a mean of flats has cleaned it by the scan's own setting. */
    draft.flat_keeps_zingers = scan->shape.flats == 1 && recipe_uses_stack(&draft.recipe, STACK_FLATS) &&
                               !isnan(settings.zingers) && isnan(scan->settings.zingers);
    draft.center_key = center_key_of(&settings, scan);
    draft.states_center_rows = range_is_stated(settings.center_rows);
    if (isnan(draft.recipe.settings.center) && !calibration_is_due(&draft.recipe))
        draft.recipe.settings.center_rows =
            needs_center_rows(&draft.recipe, scan->stacks[STACK_PROJECTIONS]->shape.window_rows);
    if (!check_window(&draft, error) ||
        !job_inputs_take(&draft.inputs, server, request, &draft.recipe, error))
        return NULL;

    struct job *job = allocate(sizeof *job);
    *job = draft;
    job->id = ++server->last_job_id;
    job->moved_at = server->now;
    job->scan_name = json_string(scan->name);
    job->metadata = json_incref(scan->metadata);
    job->scan_warnings = json_incref(scan->warnings);
    job->noticed = (struct range){0, scan->shape.rows};
    job->states = allocate((size_t)range_count(job->recipe.slices));
    job->totals.tv_weights = (struct interval){NAN, NAN};
    job->totals.devices = json_array();
    job->totals.kernels = json_array();
    job->totals.iterations =
        allocate((size_t)max64(1, job->recipe.settings.iterations) * sizeof(struct iteration));
    delivery_init(&job->delivery, job->recipe.slices);
    scan->holds++;
    scan->had_job = true;
    LIST_APPEND(server->jobs, job);
    scan_follow_jobs(server, scan);
    return job;
}

struct job *job_find(struct server *server, const struct client *reader, int64_t id, struct error *error) {
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->id == id && (!reader || job->reader == reader))
            return job;
    error_set(error, STATUS_NOT_FOUND, "the client has no job %" PRId64, id);
    return NULL;
}

void job_fail(struct job *job, const struct error *reason) {
    if (job->phase == JOB_FAILED || job->phase == JOB_DONE)
        return;
    if (reason->status != STATUS_ABORTED)
        log_line(log_told_priority(), "job %" PRId64 " failed: %s", job->id, reason->text);
    job->failure = *reason;
    job->phase = JOB_FAILED;
    work_stop(&job->work);
    job_tell_phase(job);
}

void job_close(struct job *job) {
    job->reader = NULL;
    job_fail(job, &(struct error){STATUS_ABORTED, "its job was closed before it was done"});
}

struct range job_rows_needed(const struct job *job) {
    const struct recipe *recipe = &job->recipe;
    const struct range slices = {max64(recipe->slices.first, job->delivery.first_unacknowledged),
                                 recipe->slices.end};
    if (range_count(slices) == 0)
        return (struct range){recipe->scan.rows, recipe->scan.rows};
    if (calibration_is_due(recipe))
        return (struct range){0, recipe->scan.rows};
    const struct range rows = recipe_rows_for(recipe, slices);
    return wants_center(job) ? range_span(rows, recipe->settings.center_rows) : rows;
}

bool job_is_busy(const struct job *job) {
    const struct work *work = &job->work;
    return job->phase == JOB_CENTERING ||
           (job->phase != JOB_FAILED && work->slices - work->waiting > job->delivery.acknowledged_count);
}

static struct range rows_of(const struct job *job, int64_t slice) {
    return recipe_rows_for(&job->recipe, (struct range){slice, slice + 1});
}

/* The slices that are made from any of the noticed rows, which it forgets. */
static struct range take_noticed_slices(struct job *job) {
    const struct range window = stack_window(job->scan->stacks[STACK_PROJECTIONS]);
    const struct range rows = {max64(job->noticed.first, window.first), min64(job->noticed.end, window.end)};
    job->noticed = (struct range){0, 0};
    struct range slices = job->recipe.slices;
    for (int64_t end = slices.end; slices.first < end;) {
        const int64_t middle = (slices.first + end) / 2;
        if (rows_of(job, middle).end <= rows.first)
            slices.first = middle + 1;
        else
            end = middle;
    }
    int64_t end = slices.first;
    while (end < slices.end && rows_of(job, end).first < rows.end)
        end++;
    return (struct range){slices.first, end};
}

/* Many slices may share a row, so a pass over rising slices remembers how far it has looked. */
struct row_pass {
    int64_t ready_end;    /* the rows from the last slice's first up to this are ready */
    int64_t compared_end; /* rows up to this have been compared with the one before */
    int64_t last_change;  /* the last of them that has other frames than the one before */
};

static bool is_ready(const struct job *job, struct row_pass *pass, int64_t slice) {
    const struct range rows = rows_of(job, slice);
    pass->ready_end = max64(pass->ready_end, rows.first);
    while (pass->ready_end < rows.end &&
           scan_rows_are_ready(job->scan, &job->recipe, (struct range){pass->ready_end, pass->ready_end + 1}))
        pass->ready_end++;
    return pass->ready_end >= rows.end;
}

/* All slices of a slab share their views, so a slab ends where the missing frames change. */
static bool starts_new_views(const struct job *job, struct row_pass *pass, int64_t slice) {
    const struct stack *projections = job->scan->stacks[STACK_PROJECTIONS];
    if (!job->scan->settled || slice == job->recipe.slices.first)
        return false;
    const int64_t first = max64(rows_of(job, slice - 1).first, projections->first_row),
                  end = rows_of(job, slice).end;
    for (int64_t row = max64(pass->compared_end, first + 1); row < end; row++)
        if (!stack_rows_have_the_same(projections, row - 1, row))
            pass->last_change = row;
    pass->compared_end = end;
    return pass->last_change > first;
}

static void mark_ready_slices(struct job *job) {
    const struct range slices = take_noticed_slices(job);
    struct row_pass pass = {0};
    for (int64_t slice = slices.first; slice < slices.end; slice++) {
        const int64_t index = slice - job->recipe.slices.first;
        if (work_is_waiting_for(&job->work, index) && is_ready(job, &pass, slice))
            work_set_ready(&job->work, index);
        /* Also for a slice that was ready before the scan ended. */
        if (starts_new_views(job, &pass, slice))
            work_cut_before(&job->work, index);
    }
}

static void start_running(struct server *server, struct job *job) {
    struct settings *settings = &job->recipe.settings;
    struct error error;
    if (isnan(settings->center))
        adopt_center(job);
    const struct arcs arcs = {scan_arc(job->scan, settings, false), scan_arc(job->scan, settings, true)};
    if (!recipe_finish(&job->recipe, settings->center, arcs, &error) ||
        !job_inputs_check_mask(&job->inputs, &job->recipe, &error)) {
        job_fail(job, &error);
        return;
    }
    struct scan_shape shape = scan_planned_shape(job->scan);
    shape.motion.angles_rad = job->scan->stacks[STACK_PROJECTIONS]->angles_rad;
    domain_plan(&job->recipe, &shape.motion);
    job->states[0] = 0;
    scheduler_add(&server->scheduler, &job->work, job, &job->reader->account, range_count(job->recipe.slices),
                  job->states);
    job->phase = JOB_RUNNING;
    job->noticed = (struct range){0, job->recipe.scan.rows};
    job_tell_phase(job);
}

static void start_centering(struct server *server, struct job *job, enum inquiry inquiry) {
    job->inquiry = inquiry;
    if (inquiry == INQUIRY_CENTER)
        job->scan->center_finder = job;
    job->states[0] = 0;
    job->phase = JOB_CENTERING;
    scheduler_add(&server->scheduler, &job->work, job, &job->reader->account, 1, job->states);
    work_set_room(&job->work, 1, 1);
    work_set_ready(&job->work, 0);
}

static void end_centering(struct server *server, struct job *job) {
    job->inquiry = INQUIRY_CENTER;
    scheduler_remove(&server->scheduler, &job->work);
    job->phase = JOB_WAITING;
}

void job_take_center(struct server *server, struct job *job, const struct center *center) {
    job->scan->center = *center;
    job->scan->center_rows = job->recipe.settings.center_rows;
    job->scan->center_frames = job->recipe.settings.frames;
    job->scan->center_excluded = job->recipe.excluded;
    job->scan->center_key = job->center_key;
    job->scan->center_finder = NULL;
    server->last_center = center->column;
    server->last_center_columns = job->scan->shape.columns;
    adopt_center(job);
    end_centering(server, job);
}

void job_take_look(struct server *server, struct job *job, const struct look *look) {
    end_centering(server, job);
    job_share_look(job, look);
    job_adopt_look(job);
}

void job_take_calibration(struct server *server, struct job *job, const struct calibration *calibration) {
    end_centering(server, job);
    job_share_calibration(server, job, calibration);
    job_adopt_calibration(server, job);
}

/* Only a held scan has all its rows at once. A job does not wait for them, unless it must choose its rings.
 */
static bool wants_look(const struct job *job) {
    return look_is_due(&job->recipe) && job->scan->kind == SCAN_HELD;
}

/* Also those that a part of a helix has no other use for. */
static bool has_all_frames(const struct job *job) {
    struct recipe whole = job->recipe;
    whole.frames = whole.settings.frames;
    return scan_rows_are_ready(job->scan, &whole, (struct range){0, whole.scan.rows});
}

static void wait_for_data(struct server *server, struct job *job) {
    struct scan *scan = job->scan;
    if (scan->settled && scan->stacks[STACK_PROJECTIONS]->stored_lines == 0) {
        job_fail(job, &(struct error){STATUS_STATE, "the scan ended without a single projection"});
    } else if (wants_look(job) &&
               scan_rows_are_ready(scan, &job->recipe, (struct range){0, scan->shape.rows}) &&
               !job_adopt_look(job)) {
        start_centering(server, job, INQUIRY_LOOK);
    } else if (job->phase != JOB_WAITING || job->recipe.settings.rings == STRIPES_AUTO) {
        return; /* the look has failed it, or has yet to choose its rings */
    } else if (calibration_is_due(&job->recipe)) {
        if (has_all_frames(job) && !job_adopt_calibration(server, job))
            start_centering(server, job, INQUIRY_CALIBRATION);
        else if (job->phase == JOB_WAITING && !calibration_is_due(&job->recipe))
            start_running(server, job);
    } else if (wants_center(job)) {
        if (!scan->center_finder && scan_rows_are_ready(scan, &job->recipe, job->recipe.settings.center_rows))
            start_centering(server, job, INQUIRY_CENTER);
    } else {
        /* Once any slice is ready, all the angles are known. */
        const struct range slices = take_noticed_slices(job);
        struct row_pass pass = {0};
        for (int64_t slice = slices.first; slice < slices.end && job->phase == JOB_WAITING; slice++)
            if (is_ready(job, &pass, slice))
                start_running(server, job);
    }
}

static void add_name(json_t *names, const char *name) {
    json_t *text = json_string(name);
    bool known = false;
    for (size_t i = 0; i < json_array_size(names); i++)
        known |= json_equal(json_array_get(names, i), text);
    if (!known)
        json_array_append(names, text);
    json_decref(text);
}

static int64_t missing_flats(const struct job *job, int64_t slice) {
    int64_t count = 0;
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        if (recipe_uses_stack(&job->recipe, i))
            count += stack_row_lacks(job->scan->stacks[i], rows_of(job, slice).first);
    return count;
}

void job_take_slab(struct job *job, const struct worker *worker, const struct assignment *slab,
                   const struct slab_result *result) {
    struct job_totals *totals = &job->totals;
    const char *kernel = recipe_uses_kernel(&job->recipe)
                             ? worker->card.kernels[job->work.offers[slab->device].kernel]
                             : setting_choice("projector", job->recipe.settings.projector);
    const int64_t count = range_count(slab->slices);
    totals->missing_frames = max64(totals->missing_frames, result->missing_frames);
    totals->wedge_rad = fmax(totals->wedge_rad, result->wedge_rad);
    totals->tv_weights = (struct interval){fmin(totals->tv_weights.low, result->tv_weights.low),
                                           fmax(totals->tv_weights.high, result->tv_weights.high)};
    totals->empty_slices += result->is_empty ? count : 0;
    add_name(totals->devices, worker->name);
    add_name(totals->kernels, kernel);
    for (int64_t i = 0; i < count; i++) {
        totals->repaired_pixels += result->repaired[i];
        totals->missing_flats = max64(totals->missing_flats,
                                      missing_flats(job, job->recipe.slices.first + slab->slices.first + i));
        delivery_send(
            job, job->recipe.slices.first + slab->slices.first + i,
            &(struct slice_facts){result->missing_frames, result->repaired[i], worker->name, kernel});
    }
    if (totals->empty_slices == job->work.slices) {
        job_fail(job, &(struct error){STATUS_STATE, "none of the job's rows and frames arrived"});
    } else if (job->work.done == job->work.slices) {
        job->phase = JOB_DONE;
        job_tell_phase(job);
    }
}

static void keep_running(struct server *server, struct job *job) {
    struct error error;
    if (job->work.doomed) {
        error_set(&error, STATUS_DEVICE, "%d workers died on the same slices; the last time, %s",
                  MOST_STRIKES, job->refusal.text);
        job_fail(job, &error);
    } else if (job->phase == JOB_CENTERING) {
        for (int device = 0; device < server->worker_count; device++)
            if (server->workers[device].state == WORKER_READY)
                work_set_offer(&job->work, device,
                               &(struct offer){.step = 1, .most = 1, .slice_s = CENTER_SEARCH_S});
    } else if (!job->work.able && __builtin_popcountll(job->work.answered) == server->worker_count) {
        job_fail(job, &job->refusal);
    } else if (!delivery_make_slots(server, job, &error)) {
        job_fail(job, &error);
    } else {
        mark_ready_slices(job);
    }
}

static void let_go_of_scan(struct server *server, struct job *job) {
    struct scan *scan = job->scan;
    if (job->work.bound_to)
        dispatch_forget(server, __builtin_ctzll(job->work.bound_to), job->id);
    scheduler_remove(&server->scheduler, &job->work);
    job_inputs_release(&job->inputs, server);
    job->scan = NULL;
    scan->holds--;
    if (scan->center_finder == job)
        scan->center_finder = NULL;
    /* Its producer would otherwise go on sending rows that nobody reads. */
    if (scan->kind == SCAN_STREAMED && scan->holds == 0 && job->phase == JOB_FAILED &&
        scan->state == SCAN_OPEN)
        scan_abort(scan, &job->failure);
}

bool job_uses(const struct job *job, const struct scan *scan) {
    return job->scan == scan || job->inputs.mask == scan;
}

bool job_is_stuck(const struct server *server, const struct job *job) {
    return server->now - job->moved_at > server->config.client_timeout_s;
}

void job_give_way(struct server *server, struct job *job) {
    struct error reason;
    if (job->serves_live) {
        job_close(job);
    } else if (job->reader) {
        error_set(&reason, STATUS_NO_MEMORY, "its scan was evicted for a new one, since its reader %s",
                  job->reader->rights == RIGHTS_ALL ? "had stopped reading" : "has a read-only key");
        job_fail(job, &reason);
    }
    if (job->work.running == 0)
        let_go_of_scan(server, job);
}

static bool waits_for_reader(const struct job *job) {
    return !job->delivery.wanted || (job->delivery.awaits_ring && job->phase == JOB_RUNNING) ||
           (job->phase != JOB_CENTERING && job->work.running == 0 && job->phase != JOB_WAITING &&
            job->work.done > job->delivery.acknowledged_count);
}

static void advance(struct server *server, struct job *job) {
    if (!waits_for_reader(job))
        job->moved_at = server->now;
    if (job->scan && job->scan->state == SCAN_ABORTED)
        job_fail(job, &job->scan->abort_reason);
    if (job->scan && job->phase == JOB_WAITING)
        wait_for_data(server, job);
    if (job->phase == JOB_CENTERING || job->phase == JOB_RUNNING)
        keep_running(server, job);
    delivery_advance(server, job);
    const bool all_read = job->delivery.first_unacknowledged == job->recipe.slices.end;
    if (job->scan && job->work.running == 0 && (all_read || job->phase == JOB_FAILED || !job->reader))
        let_go_of_scan(server, job);
}

void jobs_advance(struct server *server) {
    for (struct job **at = &server->jobs, *job; (job = *at);) {
        advance(server, job);
        if (job->reader || job->scan || job->delivery.slots) {
            at = &job->next;
            continue;
        }
        *at = job->next;
        delivery_destroy(&job->delivery);
        json_decref(job->scan_name);
        json_decref(job->metadata);
        json_decref(job->scan_warnings);
        json_decref(job->found_shifts);
        json_decref(job->totals.devices);
        json_decref(job->totals.kernels);
        free(job->totals.iterations);
        free(job->states);
        free(job);
    }
}

bool jobs_await_the_door(const struct server *server) {
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->reader && job->delivery.spent > 0)
            return true;
    return false;
}
