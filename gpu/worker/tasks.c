#include "gpu/worker/tasks.h"

#include <string.h>

#include "gpu/center/center.h"
#include "gpu/methods/method.h"
#include "gpu/worker/slab_look.h"

enum task_state { TASK_WAITING, TASK_RUNNING, TASK_OVER };

struct task {
    struct slab slab;
    struct run run;
    struct report report;
    enum task_state state;
};

static struct {
    struct task tasks[MAX_DEVICE_DEPTH];
    int oldest, count;

} hand;

bool tasks_init(struct error *error) {
    bool ok = true;
    for (int i = 0; ok && i < MAX_DEVICE_DEPTH; i++)
        ok = slab_init(&hand.tasks[i].slab, error);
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
    return &hand.tasks[(hand.oldest + place) % MAX_DEVICE_DEPTH];
}

void tasks_take(const struct order *order, const char *pool, char *out) {
    struct task *task = task_at(hand.count++);
    struct slab *slab = &task->slab;
    struct report *report = &task->report;
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    task->state = TASK_OVER;
    if (order->looks) {
        order_place_slab(order, pool, slab);
        report->has_look = scan_look(slab, &report->look, &report->error);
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

static bool is_iterating(const struct task *task) {
    return task->state == TASK_RUNNING && task->run.iterates;
}

/* A method with arrays has the device to itself, so it waits for earlier slabs, and later ones wait for it.
 */
static void start_tasks(void) {
    for (int place = 0; place < hand.count; place++) {
        struct task *task = task_at(place);
        if (task->state == TASK_WAITING && (place == 0 || method_floats(&task->slab.recipe) == 0))
            task->state = run_begin(&task->run, &task->slab, &task->report.error) ? TASK_RUNNING : TASK_OVER;
        if (task->state == TASK_WAITING || is_iterating(task))
            return;
    }
}

void tasks_cancel(int64_t job) {
    for (int place = 0; place < hand.count; place++) {
        struct task *task = task_at(place);
        if (task->report.id == job && (task->state == TASK_WAITING || is_iterating(task))) {
            error_set(&task->report.error, STATUS_ABORTED, "its job was cancelled");
            task->state = TASK_OVER;
        }
    }
}

/* Whether the task is over. Orders come before an iteration, which may be long. */
static bool advance(struct task *task, bool may_have_orders) {
    struct error *error = &task->report.error;
    if (task->state != TASK_RUNNING)
        return task->state == TASK_OVER;
    if (task->run.iterates && !may_have_orders) {
        if (!run_iterate(&task->run, error))
            return true;
        send_report(&(struct report){REPORT_ITERATION, task->report.id, .iteration = task->run.last});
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
        const struct report *report = &task_at(0)->report;
        if (report->error.status == STATUS_DEVICE)
            give_up(&report->error);
        send_report(report);
        hand.oldest = (hand.oldest + 1) % MAX_DEVICE_DEPTH;
        hand.count--;
    }
}
