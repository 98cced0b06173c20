#include "gpu/worker/tasks.h"

#include <assert.h>
#include <string.h>

#include "gpu/center/center.h"
#include "gpu/methods/method.h"
#include "gpu/worker/calibration.h"
#include "gpu/worker/slab_look.h"

/* If a slab's arrays had to be fetched, its turn lasts this many times as long as that took. */
#define TURN_OVER_FETCH 3

enum task_state { TASK_UNUSED, TASK_WAITING, TASK_RUNNING, TASK_PAUSED, TASK_RESUMING, TASK_OVER };

struct task {
    struct slab slab;
    struct run run;
    struct report report;
    enum task_state state;
    double turn_ends_at;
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

static bool fill_slab(struct slab *slab, const struct order *order, const char *pool, char *out,
                      struct error *error) {
    if (!out)
        return fail(error, STATUS_NO_MEMORY, "the device could not map the reader's ring");
    order_place_slab(order, pool, slab);
    slab->kernel = order->kernel;
    slab->slices = order->slices;
    for (int64_t i = 0; i < range_count(order->slices); i++)
        slab->out[i] = out + order->out[i];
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

void tasks_take(const struct order *order, const char *pool, char *out) {
    struct task *task = take_in_hand(TASK_UNUSED, 0);
    struct slab *slab = &task->slab;
    struct report *report = &task->report;
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    task->state = TASK_OVER;
    if (order->inquiry != INQUIRY_CENTER) {
        order_place_slab(order, pool, slab);
        if (order->inquiry == INQUIRY_LOOK)
            report->has_look = scan_look(slab, &report->look, &report->error);
        else /* its order's output is the pool */
            scan_calibrate(slab, &report->calibration, (double *)(out + order->found_shifts), &report->error);
        return;
    }
    if (!fill_slab(slab, order, pool, out, &report->error))
        return;
    if (order->kind == ORDER_CENTER) {
        center_find(slab, &report->center, &report->error);
        return;
    }
    report->slab.missing_frames =
        range_count(slab->recipe.settings.frames) - slab->recipe.excluded - slab->views.count;
    report->slab.is_empty = slab->views.count == 0;
    report->slab.wedge_rad = slab->views.wedge_rad;
    report->has_look = slab_wants_look(slab);
    if (report->has_look && !slab_look(slab, &report->look, &report->error))
        return;
    if (slab->views.count > 0)
        task->state = TASK_WAITING;
    else
        for (int64_t i = 0; i < range_count(slab->slices); i++)
            memset(slab->out[i], 0, (size_t)recipe_slice_bytes(&slab->recipe));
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
    const bool resumes = task->state == TASK_RESUMING;
    const double began = now_s();
    const bool ok = resumes ? run_resume(&task->run, error) : run_begin(&task->run, &task->slab, error);
    task->turn_ends_at = began + fmax(TURN_S, resumes ? TURN_OVER_FETCH * (now_s() - began) : 0);
    task->state = ok ? TASK_RUNNING : TASK_OVER;
}

/* A method with arrays has the device to itself, so it waits for earlier slabs, and later ones wait for it.
 */
static void start_tasks(void) {
    for (int place = 0; place < hand.count; place++) {
        struct task *task = task_at(place);
        if (has_yet_to_start(task) && (place == 0 || method_floats(&task->slab.recipe) == 0))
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
    slab_undo_flip(&task->slab);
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
            task->state = TASK_UNUSED;
        }
        hand.oldest = (hand.oldest + 1) % MAX_DEVICE_DEPTH;
        hand.count--;
    }
}
