#include "client/workbench/queue.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/formats/fence.h"
#include "client/workbench/task.h"

#define MOST_TASKS 200

static bool is_over(const struct task *task) {
    return task->state >= TASK_DONE;
}

static void forget(struct task **at) {
    struct task *task = *at;
    *at = task->next;
    order_free(&task->order);
    json_decref(task->log);
    json_decref(task->results);
    free(task);
}

/* With the lock. NULL once the queue is closing. */
static struct task *await_task(struct queue *queue) {
    for (; !queue->is_closing; pthread_cond_wait(&queue->changed, &queue->lock))
        for (struct task *task = queue->tasks; task; task = task->next)
            if (task->state == TASK_WAITING)
                return task;
    return NULL;
}

static void *work(void *context) {
    struct queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    for (struct task *task; (task = await_task(queue));) {
        struct error error = {0};
        const double start = now_s();
        task->state = TASK_RUNNING;
        pthread_mutex_unlock(&queue->lock);
        const bool ok = fence_enter(&error) && task_run(task, &error);
        pthread_mutex_lock(&queue->lock);
        task->state = ok ? TASK_DONE : task->is_cancelled ? TASK_CANCELLED : TASK_FAILED;
        task->error = error;
        task->seconds = now_s() - start;
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

bool queue_open(struct queue *queue, struct address *address, struct error *error) {
    *queue = (struct queue){address, PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return pthread_create(&queue->thread, NULL, work, queue) == 0 ||
           fail(error, STATUS_SYSTEM, "cannot start a thread");
}

int queue_close(struct queue *queue) {
    int left = 0;
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    for (struct task *task = queue->tasks; task; task = task->next) {
        left += !is_over(task);
        task->is_cancelled = true;
    }
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    while (queue->tasks)
        forget(&queue->tasks);
    return left;
}

/* With the lock. The oldest that is over makes room. */
static bool make_room(struct queue *queue, struct error *error) {
    struct task **oldest = NULL;
    int count = 0;
    for (struct task **at = &queue->tasks; *at; at = &(*at)->next, count++)
        oldest = !oldest && is_over(*at) ? at : oldest;
    if (count >= MOST_TASKS && oldest)
        forget(oldest);
    return count < MOST_TASKS || oldest ||
           fail(error, STATUS_LIMIT, "%d tasks are waiting already", MOST_TASKS);
}

int64_t queue_add(struct queue *queue, struct order *order, struct error *error) {
    struct task *task = malloc(sizeof *task), **at = &queue->tasks;
    int64_t id = 0;
    pthread_mutex_lock(&queue->lock);
    if ((task || fail(error, STATUS_NO_MEMORY, "out of memory")) && make_room(queue, error)) {
        id = ++queue->last_id;
        *task = (struct task){
            .queue = queue, .id = id, .order = *order, .log = json_array(), .results = json_array()};
        while (*at)
            at = &(*at)->next;
        *at = task;
        pthread_cond_signal(&queue->changed);
    } else {
        order_free(order);
        free(task);
    }
    pthread_mutex_unlock(&queue->lock);
    return id;
}

bool queue_cancel(struct queue *queue, int64_t id, struct error *error) {
    pthread_mutex_lock(&queue->lock);
    struct task *task = queue->tasks;
    while (task && task->id != id)
        task = task->next;
    if (task) {
        task->is_cancelled = true;
        task->state = task->state == TASK_WAITING ? TASK_CANCELLED : task->state;
    }
    pthread_mutex_unlock(&queue->lock);
    return task || fail(error, STATUS_NOT_FOUND, "there is no task %" PRId64, id);
}

void queue_clear(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    for (struct task **at = &queue->tasks; *at;)
        if (is_over(*at))
            forget(at);
        else
            at = &(*at)->next;
    pthread_mutex_unlock(&queue->lock);
}

static json_t *describe(const struct task *task) {
    static const char *const states[] = {"waiting", "running", "done", "failed", "cancelled"};
    const struct progress *progress = &task->progress;
    return json_pack("{sI ss sb sI ss sf sI sI ss? sf so so ss?}", "task", (json_int_t)task->id, "state",
                     states[task->state], "batch", task->order.is_batch, "inputs",
                     (json_int_t)json_array_size(task->order.inputs), "output", task->order.output, "share",
                     isfinite(task->share) ? task->share : 0, "done", (json_int_t)progress->done, "total",
                     (json_int_t)progress->total, "things", progress->things, "seconds",
                     is_over(task) ? task->seconds : progress->elapsed_s, "log", json_deep_copy(task->log),
                     "results", json_deep_copy(task->results), "error",
                     task->state == TASK_FAILED ? task->error.text : NULL);
}

json_t *queue_describe(struct queue *queue) {
    json_t *all = json_array();
    pthread_mutex_lock(&queue->lock);
    for (const struct task *task = queue->tasks; task; task = task->next)
        json_array_append_new(all, describe(task));
    pthread_mutex_unlock(&queue->lock);
    return all;
}
