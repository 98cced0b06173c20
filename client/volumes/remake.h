/* Writes a volume whose planes are computed from other volumes, on several threads and in bounded memory. */
#pragma once

#include "client/formats/volume_file.h"
#include "client/recon/grey_range.h"
#include "client/recon/listener.h"

struct remake {
    json_t *record;
    struct volume volume;
    /* A thread makes neighbouring planes, and has scratch memory of its own, which starts zeroed. */
    bool (*make)(void *context, void *scratch, int64_t plane, float *out, struct error *error);
    void *context;
    int64_t scratch_bytes;
    const struct listener *listener;
};

/* A new record for a volume that is made from this one. `voxel_size_m` overrides its own, unless it is NaN.
 */
json_t *remake_record(const struct volume_file *file, double voxel_size_m);
/* `typed` may leave the type negative, and the range NaN. They then follow the file's. */
bool remake_choose_form(struct voxel_form *typed, const struct volume_file *file, struct error *error);
bool remake_run(const struct remake *remake, struct voxel_form form, struct sink *sink, struct error *error);
