/* One of the volumes that are being stitched. Triples are z, y and x, in its own voxels. */
#pragma once

#include "client/formats/volume_file.h"
#include "client/recon/crew.h"

/* Some of a part, binned. Cells that have a voxel without data are NaN. */
struct block {
    int64_t first[3], bin[3], size[3];
    float *values;
};

struct part {
    struct volume_file file;
    const char *name;
    /* For each place in a slice, the slices that are not masked there. NULL if none is. */
    struct span {
        int32_t first, end;
    } * spans;
    struct block coarse; /* all of it */
    double stage;        /* in voxels, in either direction; or NaN */

    bool is_placed;
    double offset[3]; /* of its first voxel, in the whole */
    double confidence;
};

static inline int64_t part_size(const struct part *part, int axis) {
    const struct volume *volume = &part->file.volume;
    return axis == 0 ? volume->slices : axis == 1 ? volume->height : volume->width;
}

static inline struct span part_span(const struct part *part, int64_t y, int64_t x) {
    return part->spans ? part->spans[y * part->file.volume.width + x]
                       : (struct span){0, (int32_t)part->file.volume.slices};
}

static inline int64_t block_cells(const struct block *block) {
    return block->size[0] * block->size[1] * block->size[2];
}

bool part_find_spans(struct part *part, struct crew *crew, struct error *error);
/* Fills a block whose place is set, and blurs it by a cell. The caller frees its values, even after a
 * failure. */
bool part_read_block(struct part *part, struct block *block, struct crew *crew, struct error *error);
void part_close(struct part *part);
