/* Threads for tasks that do not depend on each other. After the first failure a team does nothing more, so
 * its caller need only look at the end. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "proto/error.h"

struct team {
    /* Any thread may ask, before each task. False cancels the work. It may be NULL. */
    bool (*goes_on)(const void *context, struct error *error);
    const void *context;
    atomic_bool has_failed;
    struct error failure;
};

void team_run(struct team *team, int count, void (*task)(void *job, int index), void *job);
/* Zeroed memory for free(). If there is none, the team fails. */
void *team_allocate(struct team *team, size_t count, size_t size);
bool team_is_well(const struct team *team, struct error *error);
