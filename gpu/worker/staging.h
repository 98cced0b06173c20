/* Slices that wait in the worker's own memory. A job that is solved whole keeps all of its slices there, for
 * its later slabs. A slab for a reader's GPU memory passes through if the host must touch its voxels. */
#pragma once

#include "gpu/slab.h"

struct staging {
    struct staging *next;
    int64_t job;
    struct range slices;
    char *memory;
};

struct staging *staging_create(const struct recipe *recipe, struct range slices, struct error *error);
/* Accepts NULL. */
void staging_free(struct staging *staging);
/* Takes it over, until staging_forget. */
void staging_keep(struct staging *staging, int64_t job);
/* NULL if none is kept. */
const struct staging *staging_find(int64_t job);
void staging_forget(int64_t job);

/* Points the slab's outputs into it. */
void staging_lend(const struct staging *staging, struct slab *slab);
/* Copies the slab's outputs to the reader's. */
bool staging_deliver(const struct slab *slab, void *const *out, struct error *error);
