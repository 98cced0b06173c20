#include "proto/plan/projector.h"

#include <inttypes.h>

#include "proto/plan/cone.h"
#include "proto/plan/helix.h"
#include "proto/plan/poses.h"

/* Of a frame, and of a plane through the volume: kernels count within those in 32 bits. */
#define MOST_PLANE_VALUES (INT64_C(1) << 27)
#define WIDEST_FAN_DEGREES 80

static bool check_shape(const struct projector_shape *shape, struct error *error) {
    const int64_t largest =
        max64(shape->rows * shape->columns, shape->slices * max64(shape->width, shape->height));
    return largest <= MOST_PLANE_VALUES ||
           fail(error, STATUS_LIMIT,
                "a frame, and an upright plane of the volume, may have %" PRId64 " values, not %" PRId64,
                MOST_PLANE_VALUES, largest);
}

static bool check_settings(const struct settings *settings, bool has_poses, struct error *error) {
    const struct field *replaced = settings_find_given(settings, NOT_WITH_POSES, 0);
    const char *name = replaced                       ? replaced->name
                       : !isnan(settings->center)     ? "center"
                       : !isnan(settings->center_row) ? "center_row"
                                                      : NULL;
    if (has_poses && name)
        return fail(error, STATUS_INVALID, "the projector has poses, which leave nothing for %s to say",
                    name);
    if (isnan(settings->axis_tilt) || isnan(settings->detector_roll))
        return fail(error, STATUS_INVALID, "a projector has no scan to find axis_tilt or detector_roll from");
    return settings_check_taken(settings, FOR_PROJECTOR, "a projector", error);
}

/* Slices are rows only if they match one by one. */
static int geometry_of_shape(const struct settings *settings, const struct projector_shape *shape,
                             bool has_poses) {
    const bool matches = shape->slices == shape->rows && settings->detector_roll == 0 &&
                         settings->center_row == (double)(shape->rows - 1) / 2 &&
                         !settings_find_given(settings, ONLY_OWN_SLICES, 0);
    const int geometry = geometry_for(settings, has_poses);
    return geometry == GEOMETRY_PARALLEL && !matches ? GEOMETRY_FREE_PARALLEL : geometry;
}

static bool begin_beam(struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    if (recipe->path.has_poses)
        return poses_check(recipe->scan.motion.poses, recipe->scan.frames, error);
    if (!free_begin_beam(recipe, error) || (recipe_is_helical(recipe) && !helix_begin(recipe, false, error)))
        return false;
    recipe->path.roll_rad = settings->detector_roll * M_PI / 180;
    recipe->path.aspect = isnan(settings->pixel_height) ? 1 : settings->pixel_size / settings->pixel_height;
    const double furthest = fmax(settings->center, (double)recipe->scan.columns - settings->center);
    return !recipe->cone.arc || furthest / recipe->cone.focal_columns < WIDEST_FAN_DEGREES * M_PI / 180 ||
           fail(error, STATUS_LIMIT, "the arc would reach over %d degrees from center", WIDEST_FAN_DEGREES);
}

static bool place_volume(struct recipe *recipe, const struct projector_shape *shape, struct error *error) {
    const struct settings *settings = &recipe->settings;
    double offsets[] = {settings->volume_offset_x, settings->volume_offset_y, settings->volume_offset_z};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        if (offsets[i] != 0 && isnan(offsets[i] /= settings->voxel_size))
            return fail(error, STATUS_INVALID,
                        "the volume's offsets need voxel_size or pixel_size, such as 0.65um");
    recipe->domain.grid = recipe->grid = (struct slice_grid){
        (int)shape->width, (int)shape->height, offsets[0] - (double)(shape->width - 1) / 2,
        offsets[1] + (double)(shape->height - 1) / 2, INFINITY};
    recipe->cone.z0 = offsets[2] - (double)(shape->slices - 1) / 2;
    recipe->domain.slices = recipe->slices = (struct range){0, shape->slices};
    return true;
}

static bool check_view(const struct recipe *recipe, int64_t frame, struct error *error) {
    const struct motion *motion = &recipe->scan.motion;
    const struct slice_grid *grid = &recipe->grid;
    if (motion->poses && !poses_check_beam(recipe, motion->poses, frame, error))
        return false;
    const struct sight sight =
        motion->poses
            ? poses_plain_sight(recipe, motion->poses + POSE_NUMBERS * frame)
            : geometry_of(recipe)->sight(recipe, NULL, helix_angle(recipe, motion->angles_rad[frame], frame));
    for (int corner = 0; corner < 8; corner++)
        if (!(form_at(sight.depth, grid->x0 + (corner & 1 ? grid->width : -1),
                      grid->y0 - (corner & 2 ? grid->height : -1),
                      recipe->cone.z0 + (corner & 4 ? (double)recipe->slices.end : -1)) > 0))
            return fail(
                error, STATUS_INVALID,
                "in view %" PRId64
                ", part of the volume is behind the source: check the geometry, or lower the volume's size",
                frame);
    return true;
}

bool recipe_begin_projector(struct recipe *recipe, const struct settings *given,
                            const struct projector_shape *shape, struct motion motion, struct error *error) {
    *recipe = (struct recipe){.scan = {shape->frames, shape->rows, shape->columns, .motion = motion},
                              .settings = *given,
                              .method = METHOD_CALL,
                              .row.columns = (int)shape->columns,
                              .path = {.has_poses = motion.poses, .aspect = 1},
                              .frames = {0, shape->frames},
                              .slab_frames = shape->frames};
    struct settings *settings = &recipe->settings;
    if (!check_shape(shape, error) || !check_settings(given, motion.poses, error))
        return false;
    settings->flip = FLIP_NONE;
    settings->frames = recipe->frames;
    settings->columns = (struct range){0, shape->columns};
    if (isnan(settings->center))
        settings->center = (double)(shape->columns - 1) / 2;
    if (isnan(settings->center_row))
        settings->center_row = (double)(shape->rows - 1) / 2;
    recipe->geometry = geometry_of_shape(settings, shape, motion.poses);
    recipe->domain.is_whole = !geometry_of(recipe)->slices_are_rows;
    if (settings->projector == PROJECTOR_FOURIER && recipe->domain.is_whole)
        return fail(error, STATUS_UNSUPPORTED,
                    "projector fourier is for an upright parallel beam, with a detector row for each slice");
    bool ok = geometry_check(recipe->geometry, settings, error) && begin_beam(recipe, error) &&
              place_volume(recipe, shape, error);
    recipe->cone.middle_row = settings->center_row;
    for (int64_t frame = 0; ok && recipe->domain.is_whole && frame < shape->frames; frame++)
        ok = check_view(recipe, frame, error);
    recipe->scan.motion = (struct motion){0};
    return ok;
}
