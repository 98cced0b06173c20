#include "gpu/worker/tasks.h"

#include <assert.h>
#include <string.h>

#include "gpu/center/center.h"
#include "gpu/methods/call.h"
#include "gpu/worker/calibration.h"
#include "gpu/worker/slab_look.h"
#include "gpu/worker/staging.h"
#include "proto/plan/flip.h"

/* If a slab's arrays had to be fetched, its turn lasts this many times as long as that took. */
#define TURN_OVER_FETCH 3

enum task_state { TASK_UNUSED, TASK_WAITING, TASK_RUNNING, TASK_PAUSED, TASK_RESUMING, TASK_OVER };

struct task {
    struct slab slab;
    struct run run;
    struct report report;
    enum task_state state;
    double turn_ends_at;
    struct staging *staging;    /* its own, or NULL */
    void *out[MAX_SLAB_SLICES]; /* the reader's */
    struct call_order call;
    const char *in; /* of a call */
};

static struct task tasks[MAX_DEVICE_DEPTH + MAX_PAUSED_SLABS];

static struct {
    struct task *queue[MAX_DEVICE_DEPTH];
    int oldest, count;
} hand;

bool tasks_init(struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(tasks); i++)
        ok = slab_init(&tasks[i].slab, error);
    return ok;
}

bool tasks_are_in_hand(void) {
    return hand.count > 0;
}

static bool place_task(struct task *task, const struct order *order, const struct task_memory *memory) {
    struct slab *slab = &task->slab;
    if (!memory->out || (order->kind == ORDER_CALL && !memory->in))
        return fail(&task->report.error, STATUS_NO_MEMORY, "the device could not map the client's ring");
    order_place_slab(order, memory->pool, slab);
    slab->kernel = order->kernel;
    slab->slices = order->slices;
    for (int64_t i = 0; i < range_count(order->slices); i++)
        task->out[i] = slab->out[i] = memory->out + order->out[i];
    return true;
}

static bool prepare_slab(struct slab *slab, const struct order *order, struct error *error) {
    return slab_prepare(slab,
                        order->kind == ORDER_CENTER ? order->recipe.settings.center_rows
                                                    : recipe_rows_for(&order->recipe, order->slices),
                        error);
}

static struct task *task_at(int place) {
    return hand.queue[(hand.oldest + place) % MAX_DEVICE_DEPTH];
}

/* The job matters only for a paused one. */
static struct task *take_in_hand(enum task_state state, int64_t job) {
    struct task *task = tasks;
    while (task->state != state || (state == TASK_PAUSED && task->report.id != job)) {
        task++;
        assert(task < tasks + COUNT_OF(tasks));
    }
    return hand.queue[(hand.oldest + hand.count++) % MAX_DEVICE_DEPTH] = task;
}

/* Its slices are made, in its own outputs. */
static void deliver(struct task *task) {
    struct slab *slab = &task->slab;
    slab_undo_flip(slab);
    if (slab->out[0] != task->out[0] && !staging_deliver(slab, task->out, &task->report.error))
        return;
    if (task->staging && slab->recipe.domain.is_whole) {
        staging_keep(task->staging, task->report.id);
        task->staging = NULL;
    }
}

static void take_slab(struct task *task, bool is_for_gpu) {
    struct slab *slab = &task->slab;
    const struct recipe *recipe = &slab->recipe;
    struct report *report = &task->report;
    report->slab = (struct slab_result){.missing_frames = range_count(recipe->settings.frames) -
                                                          recipe->excluded - slab->views.count,
                                        .is_empty = slab->views.count == 0,
                                        .wedge_rad = slab->views.wedge_rad,
                                        .tv_weights = {NAN, NAN}};
    report->has_look = slab_wants_look(slab);
    if (report->has_look && !slab_look(slab, &report->look, &report->error))
        return;
    const struct staging *solved = staging_find(report->id);
    const struct range made = recipe->domain.is_whole ? recipe->slices : slab->slices;
    const bool is_staged = range_count(made) > range_count(slab->slices) ||
                           (is_for_gpu && (report->slab.is_empty || flip_turns_slices_over(recipe)));
    if (!solved && is_staged && !(task->staging = staging_create(recipe, made, &report->error)))
        return;
    if (solved || is_staged)
        staging_lend(solved ? solved : task->staging, slab);
    for (int64_t i = 0; report->slab.is_empty && i < range_count(slab->slices); i++)
        memset(slab->out[i], 0, (size_t)recipe_slice_bytes(recipe));
    if (solved || report->slab.is_empty)
        deliver(task);
    else
        task->state = TASK_WAITING;
}

void tasks_take(const struct order *order, const struct task_memory *memory) {
    struct task *task = take_in_hand(TASK_UNUSED, 0);
    struct slab *slab = &task->slab;
    struct report *report = &task->report;
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    task->state = TASK_OVER;
    if (!place_task(task, order, memory))
        return;
    if (order->kind == ORDER_CALL) {
        task->call = order->call;
        task->in = memory->in + order->call.in_offset;
        task->state = TASK_WAITING;
    } else if (order->inquiry == INQUIRY_LOOK) {
        report->has_look = scan_look(slab, &report->look, &report->error);
    } else if (order->inquiry == INQUIRY_CALIBRATION) { /* its order's output is the pool */
        scan_calibrate(slab, &report->calibration, (double *)(memory->out + order->found_shifts),
                       &report->error);
    } else if (!prepare_slab(slab, order, &report->error)) {
        return;
    } else if (order->kind == ORDER_CENTER) {
        center_find(slab, &report->center, &report->error);
    } else {
        take_slab(task, memory->is_on_gpu);
    }
}

void tasks_resume(int64_t job) {
    take_in_hand(TASK_PAUSED, job)->state = TASK_RESUMING;
}

void tasks_cancel(int64_t job) {
    struct task *task = take_in_hand(TASK_PAUSED, job);
    run_drop(&task->run);
    error_set(&task->report.error, STATUS_ABORTED, "its job was cancelled");
    task->state = TASK_OVER;
}

static bool has_yet_to_start(const struct task *task) {
    return task->state == TASK_WAITING || task->state == TASK_RESUMING;
}

static void start(struct task *task) {
    struct error *error = &task->report.error;
    if (task->slab.recipe.method == METHOD_CALL) {
        call_carry_out(&task->slab, &task->call, (const float *)task->in, task->out[0], error);
        task->state = TASK_OVER;
        return;
    }
    char *whole = task->staging && task->slab.recipe.domain.is_whole ? task->staging->memory : NULL;
    const bool resumes = task->state == TASK_RESUMING;
    const double began = now_s();
    const bool ok =
        resumes ? run_resume(&task->run, error) : run_begin(&task->run, &task->slab, whole, error);
    task->turn_ends_at = began + fmax(TURN_S, resumes ? TURN_OVER_FETCH * (now_s() - began) : 0);
    task->state = ok ? TASK_RUNNING : TASK_OVER;
}

/* A method with arrays has the device to itself, so it waits for earlier slabs, and later ones wait for it.
 */
static void start_tasks(void) {
    for (int place = 0; place < hand.count; place++) {
        struct task *task = task_at(place);
        if (has_yet_to_start(task) && (place == 0 || !method_has_arrays(&task->slab.recipe)))
            start(task);
        if (has_yet_to_start(task) || (task->state == TASK_RUNNING && task->run.iterates))
            return;
    }
}

/* Whether the task is over, or has paused. Orders come before an iteration, which may be long. */
static bool advance(struct task *task, bool may_have_orders) {
    struct error *error = &task->report.error;
    if (task->state != TASK_RUNNING)
        return task->state == TASK_OVER;
    if (task->run.iterates && !may_have_orders) {
        if (!run_iterate(&task->run, error))
            return true;
        if (task->run.last.number > 0)
            send_report(&(struct report){REPORT_ITERATION, task->report.id, .iteration = task->run.last});
        if (task->run.iterates && now_s() >= task->turn_ends_at) {
            task->state = run_pause(&task->run, error) ? TASK_PAUSED : TASK_OVER;
            return true;
        }
    }
    bool done = false;
    if (!task->run.iterates && !run_poll(&task->run, &done, error))
        return true;
    if (!done)
        return false;
    deliver(task);
    task->report.slab.tv_weights = task->run.weights;
    memcpy(task->report.slab.repaired, task->slab.repaired, sizeof task->slab.repaired);
    return true;
}

void tasks_advance(bool may_have_orders) {
    for (start_tasks(); hand.count > 0 && advance(task_at(0), may_have_orders); start_tasks()) {
        struct task *task = task_at(0);
        if (task->report.error.status == STATUS_DEVICE)
            give_up(&task->report.error);
        if (task->state == TASK_PAUSED) {
            send_report(&(struct report){.kind = REPORT_PAUSED, .id = task->report.id});
        } else {
            send_report(&task->report);
            staging_free(task->staging);
            task->staging = NULL;
            task->state = TASK_UNUSED;
        }
        hand.oldest = (hand.oldest + 1) % MAX_DEVICE_DEPTH;
        hand.count--;
    }
}
