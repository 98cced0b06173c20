#include "client/recon/crew.h"

#include <sched.h>

#include "proto/basics.h"

#define MOMENT_NS 100000000L

int crew_size_for(enum file_work work) {
    static const struct {
        int percent_of_cores, most;
    } sizes[] = {[WORK_READING] = {50, 8}, [WORK_DECOMPRESSING] = {100, 32}, [WORK_WRITING] = {75, 12}};
    cpu_set_t allowed;
    const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return (int)clamp64(cores * sizes[work].percent_of_cores / 100, 2, sizes[work].most);
}

void crew_fail(struct crew *crew, const struct error *reason) {
    pthread_mutex_lock(&crew->mutex);
    if (crew->failure.status == STATUS_OK)
        crew->failure = *reason;
    pthread_mutex_unlock(&crew->mutex);
}

static void *work(void *argument) {
    const struct crew_member *member = argument;
    struct crew *crew = member->crew;
    struct error error;
    if (!member->task(member->context, &error))
        crew_fail(crew, &error);
    pthread_mutex_lock(&crew->mutex);
    crew->working--;
    pthread_cond_signal(&crew->member_left);
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

void crew_start(struct crew *crew, int threads, crew_task *task, void *context) {
    pthread_mutex_lock(&crew->mutex);
    for (int i = 0; i < threads && crew->failure.status == STATUS_OK; i++) {
        struct crew_member *member = &crew->members[crew->count];
        *member = (struct crew_member){.crew = crew, .task = task, .context = context};
        if (pthread_create(&member->thread, NULL, work, member) != 0) {
            error_set(&crew->failure, STATUS_SYSTEM, "cannot start a thread");
            break;
        }
        crew->count++;
        crew->working++;
    }
    pthread_mutex_unlock(&crew->mutex);
}

bool crew_goes_on(struct crew *crew, struct error *error) {
    pthread_mutex_lock(&crew->mutex);
    const bool failed = crew->failure.status != STATUS_OK;
    if (failed)
        *error = crew->failure;
    pthread_mutex_unlock(&crew->mutex);
    return !failed && crew->listener->goes_on(crew->listener, error);
}

bool crew_is_working(struct crew *crew) {
    pthread_mutex_lock(&crew->mutex);
    const bool is_working = crew->working > 0;
    pthread_mutex_unlock(&crew->mutex);
    return is_working;
}

bool crew_is_done(struct crew *crew) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + MOMENT_NS) / 1000000000L;
    until.tv_nsec = (until.tv_nsec + MOMENT_NS) % 1000000000L;
    pthread_mutex_lock(&crew->mutex);
    if (crew->working > 0)
        pthread_cond_clockwait(&crew->member_left, &crew->mutex, CLOCK_MONOTONIC, &until);
    const bool done = crew->working == 0;
    pthread_mutex_unlock(&crew->mutex);
    return done;
}

bool crew_finish(struct crew *crew, struct error *error) {
    while (crew->count > 0)
        pthread_join(crew->members[--crew->count].thread, NULL);
    return crew_goes_on(crew, error);
}
