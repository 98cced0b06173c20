/* Threads that work towards one result. The first failure stops them all, and is the one reported. */
#pragma once

#include <pthread.h>

#include "client/recon/listener.h"

#define MAX_CREW 64
/* How long a member waits in the library before it looks up to see whether the crew goes on. */
#define CREW_PATIENCE_MS 200

typedef bool crew_task(void *context, struct error *error);

struct crew {
    const struct listener *listener;
    pthread_mutex_t mutex;
    pthread_cond_t member_left;
    struct error failure;
    int count, working;
    struct crew_member {
        struct crew *crew;
        pthread_t thread;
        crew_task *task;
        void *context;
    } members[MAX_CREW];
};
#define CREW_INIT(its_listener)                                                                              \
    {                                                                                                        \
        .listener = (its_listener), .mutex = PTHREAD_MUTEX_INITIALIZER,                                      \
        .member_left = PTHREAD_COND_INITIALIZER                                                              \
    }

/* How many threads to use for work on files. A crew has room for a reading and a writing kind together. */
enum file_work { WORK_READING, WORK_DECOMPRESSING, WORK_WRITING };
int crew_size_for(enum file_work work);

void crew_start(struct crew *crew, int threads, crew_task *task, void *context);
void crew_fail(struct crew *crew, const struct error *reason);
/* False once a member has failed, or the listener has cancelled. */
bool crew_goes_on(struct crew *crew, struct error *error);
bool crew_is_working(struct crew *crew);
/* Whether all members are done, after waiting a moment for that. */
bool crew_is_done(struct crew *crew);
bool crew_finish(struct crew *crew, struct error *error);
