#include "gpu/worker/ray_reference.h"

#include "gpu/fourier/gridding.h"
#include "gpu/passes.h"
#include "proto/plan/sight.h"
#include "proto/plan/vector.h"

static double voxel_at(const struct rays *rays, const double place[3]) {
    const double sizes[] = {rays->grid.width, rays->grid.height, rays->slices};
    for (int i = 0; i < 3; i++)
        if (place[i] < 0 || place[i] >= sizes[i])
            return 0;
    return noise_at((int64_t)((place[2] * sizes[1] + place[1]) * sizes[0] + place[0]));
}

/* Each voxel is a spike that has no frequency beyond the columns', and repeats with the padded row. */
static double band_limited_sum(const struct rays *rays, const struct view *view, int slice, int column) {
    const int padded = gridding_row(rays).padded;
    double sum = 0;
    for (int row = 0; row < rays->grid.height; row++)
        for (int col = 0; col < rays->grid.width; col++) {
            const double off = M_PI * (rays->axis_column + (rays->grid.x0 + col) * view->cos +
                                       (rays->grid.y0 - row) * view->sin - column);
            sum += voxel_at(rays, (double[]){col, row, slice}) *
                   (fabs(off) < 1e-9 ? 1 : sin(off) / (padded * tan(off / padded)));
        }
    return sum;
}

/* The voxels, by column, row and slice, at which dot(normal, place) + offset is zero. */
struct plane {
    struct vector normal;
    double offset;
};

/* Where form / depth is `value`. */
static struct plane plane_of(const struct recipe *recipe, const double form[4], const double depth[4],
                             double value) {
    double own[4];
    for (int i = 0; i < 4; i++)
        own[i] = form[i] - value * depth[i];
    return (struct plane){{own[0], -own[1], own[2]},
                          form_at(own, recipe->grid.x0, recipe->grid.y0, recipe->cone.z0)};
}

static double joseph_sum(const struct rays *rays, struct plane a, struct plane b) {
    const struct vector along = cross(a.normal, b.normal);
    const struct vector on =
        times(cross(plus(times(a.normal, b.offset), -a.offset, b.normal), along), 1 / dot(along, along));
    const double way[] = {along.x, along.y, along.z}, point[] = {on.x, on.y, on.z}, bias = 1.0001;
    const int sizes[] = {rays->grid.width, rays->grid.height, rays->slices};
    const int axis = fabs(way[2]) > bias * fmax(fabs(way[0]), fabs(way[1])) ? 2
                     : fabs(way[0]) > bias * fabs(way[1])                   ? 0
                                                                            : 1;
    double sum = 0;
    for (int plane = 0; plane < sizes[axis]; plane++)
        for (int corner = 0; corner < 4; corner++) {
            double place[3], weight = 1;
            place[axis] = plane;
            for (int side = 0; side < 2; side++) {
                const int other = (axis + 1 + side) % 3;
                const double at = point[other] + (plane - point[axis]) * way[other] / way[axis];
                place[other] = floor(at) + (corner >> side & 1);
                weight *= 1 - fabs(at - place[other]);
            }
            sum += weight * voxel_at(rays, place);
        }
    return sum * length(along) / fabs(way[axis]);
}

double reference_ray_sum(const struct slab *slab, const struct rays *rays, int view, int row, int column) {
    const struct recipe *recipe = &slab->recipe;
    const struct view *own = &slab->views.list[view];
    if (rays->kind == RAYS_BY_SPECTRA)
        return band_limited_sum(rays, own, row, column);
    const struct sight level = {{own->cos, own->sin, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}, 0};
    const struct sight *sight = rays->kind == RAYS_IN_SPACE ? &slab->sights[view] : &level;
    const double columns = column - recipe->settings.center, rows = row - recipe->settings.center_row,
                 fan = columns / recipe->cone.focal_columns;
    return joseph_sum(rays,
                      plane_of(recipe, sight->aside, sight->depth,
                               recipe->cone.arc ? recipe->cone.focal_columns * tan(fan) : columns),
                      plane_of(recipe, sight->up, sight->depth, recipe->cone.arc ? rows / cos(fan) : rows));
}
