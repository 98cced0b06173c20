/* One order in the queue, and how it is carried out. */
#pragma once

#include <stdatomic.h>

#include "client/recon/listener.h"
#include "client/workbench/queue.h"

enum task_state { TASK_WAITING, TASK_RUNNING, TASK_DONE, TASK_FAILED, TASK_CANCELLED };

struct task {
    struct listener listener; /* first, so that it is this */
    struct queue *queue;
    struct task *next;
    int64_t id;
    struct order order;
    atomic_bool is_cancelled;

    /* Under the queue's lock. */
    enum task_state state;
    struct progress progress;
    double share, seconds;
    json_t *log;     /* its latest lines */
    json_t *results; /* for each scan: its input, and its output or its error */
    struct error error;
};

/* Without the lock. Only one task may run at a time. */
bool task_run(struct task *task, struct error *error);
