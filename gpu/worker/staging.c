#include "gpu/worker/staging.h"

#include <stdlib.h>

#include "gpu/device.h"

static struct staging *kept;

struct staging *staging_create(const struct recipe *recipe, struct range slices, struct error *error) {
    const int64_t bytes = range_count(slices) * recipe_slice_bytes(recipe);
    struct staging *staging = calloc(1, sizeof *staging + (size_t)bytes);
    if (staging)
        *staging = (struct staging){.slices = slices, .memory = (char *)(staging + 1)};
    else
        error_set(error, STATUS_NO_MEMORY, "the worker cannot get %s for the slices", bytes_text(bytes).text);
    return staging;
}

void staging_free(struct staging *staging) {
    free(staging);
}

void staging_keep(struct staging *staging, int64_t job) {
    staging->job = job;
    staging->next = kept;
    kept = staging;
}

static struct staging **place_of(int64_t job) {
    struct staging **at = &kept;
    while (*at && (*at)->job != job)
        at = &(*at)->next;
    return at;
}

const struct staging *staging_find(int64_t job) {
    return *place_of(job);
}

void staging_forget(int64_t job) {
    struct staging **at = place_of(job), *staging = *at;
    if (staging)
        *at = staging->next;
    free(staging);
}

void staging_lend(const struct staging *staging, struct slab *slab) {
    for (int64_t i = 0; i < range_count(slab->slices); i++)
        slab->out[i] = staging->memory +
                       (slab->slices.first + i - staging->slices.first) * recipe_slice_bytes(&slab->recipe);
}

bool staging_deliver(const struct slab *slab, void *const *out, struct error *error) {
    const int64_t bytes = recipe_slice_bytes(&slab->recipe);
    for (int64_t i = 0; i < range_count(slab->slices); i++)
        if (!device_stages.copy(out[i], bytes, slab->out[i], (struct runs){1, bytes, bytes}, error))
            return false;
    return true;
}
