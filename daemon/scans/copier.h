/* The copy threads, which put chunks into the pool so that the daemon's main thread touches no pixels. */
#pragma once

#include <pthread.h>

#include "daemon/scans/stack.h"

#define MAX_COPY_THREADS 64

struct server;

/* The arguments of one stack_copy, or other work, and what the main thread then does. */
struct copy {
    struct copy *next;
    struct stack *stack;
    struct block block;
    const char *pixels;
    int pixel_type, order;
    int64_t row_bytes;
    void (*work)(struct copy *copy); /* NULL for stack_copy */
    void (*finish)(struct server *server, struct copy *copy);
    bool done;
};

struct copier {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct copy *first, *last, *unstarted; /* one list, of all that are not collected */
    bool stopping;
    int finished_fd; /* readable while copier_collect has something */
    pthread_t threads[MAX_COPY_THREADS];
    int thread_count;
};

/* Call copier_stop even after a failure. It finishes the copies in hand, which can still be collected. */
bool copier_start(struct copier *copier, int threads, struct error *error);
void copier_stop(struct copier *copier);

void copier_submit(struct copier *copier, struct copy *copy);
/* The finished copies, as a list, in the order in which they came. So a chunk that repeats lines is not
 * answered before their first copy is stored. */
struct copy *copier_collect(struct copier *copier);
