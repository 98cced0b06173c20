#include "proto/calibrate/team.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "proto/basics.h"

#define MOST_THREADS 16

struct errand {
    struct team *team;
    void (*task)(void *job, int index);
    void *job;
    int count;
    atomic_int next;
};

static void team_fail(struct team *team, const struct error *reason) {
    if (!atomic_exchange(&team->has_failed, true))
        team->failure = *reason;
}

static void *work(void *argument) {
    struct errand *errand = argument;
    struct team *team = errand->team;
    struct error error;
    for (int index; !team->has_failed && (index = atomic_fetch_add(&errand->next, 1)) < errand->count;)
        if (team->goes_on && !team->goes_on(team->context, &error))
            team_fail(team, &error);
        else
            errand->task(errand->job, index);
    return NULL;
}

void team_run(struct team *team, int count, void (*task)(void *job, int index), void *job) {
    struct errand errand = {team, task, job, count, 0};
    pthread_t threads[MOST_THREADS];
    cpu_set_t allowed;
    const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int started = 0;
    while (started + 1 < min64(count, min64(cores, MOST_THREADS)) &&
           pthread_create(&threads[started], NULL, work, &errand) == 0)
        started++;
    work(&errand);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

void *team_allocate(struct team *team, size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory)
        team_fail(team, &(struct error){STATUS_NO_MEMORY, "no memory to calibrate the scan"});
    return memory;
}

bool team_is_well(const struct team *team, struct error *error) {
    if (team->has_failed)
        *error = team->failure;
    return !team->has_failed;
}
