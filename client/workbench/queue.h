/* Carries out orders one after another, on a thread of its own, so that they go on without a browser. */
#pragma once

#include "client/workbench/address.h"
#include "client/workbench/order.h"

struct queue {
    struct address *address;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    struct task *tasks; /* the oldest first */
    int64_t last_id;
    bool is_closing;
};

bool queue_open(struct queue *queue, struct address *address, struct error *error);
/* Cancels what is left. Returns how many tasks that was. */
int queue_close(struct queue *queue);

/* Any thread may make these calls. */

/* Takes over the order, even if it fails. Returns the task's id, or 0. */
int64_t queue_add(struct queue *queue, struct order *order, struct error *error);
/* It does nothing to a task that is over. */
bool queue_cancel(struct queue *queue, int64_t id, struct error *error);
/* Forgets the tasks that are over. */
void queue_clear(struct queue *queue);
/* A new array. */
json_t *queue_describe(struct queue *queue);
