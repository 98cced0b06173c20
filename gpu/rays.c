#include "gpu/rays.h"

#include "gpu/walk.h"
#include "proto/plan/geometry.h"
#include "proto/plan/sight.h"
#include "proto/plan/vector.h"

/* A job's frames are level once they are corrected, but for a cone's slope. A projector's are as stored. */
static struct detector_map map_of(const struct recipe *recipe, double column, struct range sinograms) {
    const double roll_rad = recipe->method == METHOD_CALL ? recipe->path.roll_rad : 0,
                 aspect = recipe->path.aspect;
    const float c = (float)cos(roll_rad), back = (float)(-sin(roll_rad) / aspect),
                up = (float)(sin(roll_rad) * aspect + recipe->cone.roll);
    return (struct detector_map){(float)column,
                                 (float)(recipe->cone.middle_row - (double)sinograms.first),
                                 {{c, back}, {up, c}},
                                 {{c, -back}, {-up, c}},
                                 recipe->cone.arc ? (float)recipe->cone.focal_columns : 0};
}

struct rays rays_shaped(const struct recipe *recipe, struct range slices, struct range sinograms) {
    const int views = recipe->projected_views ? recipe->projected_views : (int)recipe_slab_frames(recipe);
    const double axis_column =
        recipe->settings.iterations > 0 ? recipe->row.axis_column : recipe->settings.center;
    return (struct rays){.kind = !geometry_of(recipe)->slices_are_rows             ? RAYS_IN_SPACE
                                 : recipe->settings.projector == PROJECTOR_FOURIER ? RAYS_BY_SPECTRA
                                                                                   : RAYS_IN_SLICES,
                         .single = recipe->settings.precision == PRECISION_SINGLE,
                         .grid = recipe->domain.grid,
                         .slices = (int)range_count(slices),
                         .view_count = views,
                         .rows = (int)range_count(sinograms),
                         .columns = recipe->row.columns,
                         .row_step = (int64_t)views * recipe->row.columns,
                         .view_step = recipe->row.columns,
                         .axis_column = axis_column,
                         .map = map_of(recipe, axis_column, sinograms)};
}

struct rays rays_for_any(const struct recipe *recipe, int64_t slices) {
    const struct domain *domain = &recipe->domain;
    if (domain->is_whole)
        return rays_shaped(recipe, domain->slices,
                           recipe->method == METHOD_CALL ? (struct range){0, recipe->scan.rows}
                                                         : recipe_sinograms_for(recipe, recipe->slices));
    const struct range solved = {
        0, domain->halo ? min64(slices + 2 * (int64_t)domain->halo, recipe->cone.rows) : slices};
    return rays_shaped(recipe, solved, solved);
}

/* A sight's function, of a voxel's column, row and slice. */
struct form {
    struct vector slope;
    double first;
};

static struct form form_of(const double form[4], const struct slice_grid *grid, double z0, float out[4]) {
    const struct form own = {{form[0], -form[1], form[2]}, form_at(form, grid->x0, grid->y0, z0)};
    out[0] = (float)own.slope.x, out[1] = (float)own.slope.y, out[2] = (float)own.slope.z,
    out[3] = (float)own.first;
    return own;
}

static void store(float out[3], struct vector a) {
    out[0] = (float)a.x, out[1] = (float)a.y, out[2] = (float)a.z;
}

/* Rays are given by their points near the volume's middle: a far source would cost float32 its precision. */
static void make_fan(struct fan *fan, const struct sight *sight, const struct rays *rays, double z0) {
    const struct form aside = form_of(sight->aside, &rays->grid, z0, fan->aside),
                      up = form_of(sight->up, &rays->grid, z0, fan->up),
                      depth = form_of(sight->depth, &rays->grid, z0, fan->depth);
    const bool diverges = length(depth.slope) > 0;
    const struct vector ahead = diverges ? depth.slope : cross(aside.slope, up.slope);
    const double per_volume = 1 / dot(aside.slope, cross(up.slope, ahead));
    const struct vector along_u = times(cross(up.slope, ahead), per_volume),
                        along_v = times(cross(ahead, aside.slope), per_volume),
                        way = times(cross(aside.slope, up.slope), per_volume);
    const struct vector middle = {rays->grid.width / 2.0, rays->grid.height / 2.0, rays->slices / 2.0};
    const double middle_depth = depth.first + dot(depth.slope, middle),
                 spread = diverges ? 1 / length(way) : 0;
    store(fan->point[0], plus(plus(middle, -aside.first - dot(aside.slope, middle), along_u),
                              -up.first - dot(up.slope, middle), along_v));
    store(fan->point[1], times(along_u, middle_depth));
    store(fan->point[2], times(along_v, middle_depth));
    store(fan->way[0], unit(way));
    store(fan->way[1], times(along_u, spread));
    store(fan->way[2], times(along_v, spread));
}

struct rays rays_of(struct slab *slab, struct range slices, struct range sinograms) {
    struct rays rays = rays_shaped(&slab->recipe, slices, sinograms);
    rays.kernel = slab->kernel;
    rays.views = &slab->views;
    rays.view_count = slab->views.count;
    rays.row_step = (int64_t)rays.view_count * rays.columns;
    rays.fans = slab->fans;
    for (int view = 0; rays.kind == RAYS_IN_SPACE && view < rays.view_count; view++)
        make_fan(&slab->fans[view], &slab->sights[view], &rays, slab->recipe.cone.z0 + (double)slices.first);
    return rays;
}
