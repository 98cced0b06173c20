/* The recipe of a projector, which maps a client's volumes to projections and back. It needs none of what
 * filtered back-projection asks of a trajectory. */
#pragma once

#include "proto/plan/recipe.h"

struct projector_shape {
    int64_t slices, height, width; /* of a volume */
    int64_t frames, rows, columns; /* of its projections */
};

/* `motion` has angles or poses. */
bool recipe_begin_projector(struct recipe *recipe, const struct settings *settings,
                            const struct projector_shape *shape, struct motion motion, struct error *error);

static inline int64_t projector_voxels(const struct recipe *recipe) {
    return range_count(recipe->slices) * recipe_slice_voxels(recipe);
}

static inline int64_t projector_pixels(const struct recipe *recipe) {
    return recipe->scan.frames * recipe->scan.rows * recipe->scan.columns;
}
