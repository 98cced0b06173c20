#include "proto/plan/poses.h"

#include <inttypes.h>

#include "proto/plan/flip.h"
#include "proto/plan/vector.h"

#define LARGEST_NUMBER 1e12
/* A common roll below this is left to the back-projector, since turning the frames blurs them a little. */
#define LEAST_ROLL_RAD (0.25 * M_PI / 180)
/* Poses that rise by this share of the detector's height are a helix, whose axis must be this near z. */
#define HELIX_SHARE 0.2
#define UPRIGHT_COSINE 0.999
/* An axis that passes within this many voxels of the origin goes through the volume's middle. */
#define CENTRED_VOXELS 2

struct pose {
    struct vector source, middle, column, row; /* the first is a parallel beam's direction */
};

static struct pose pose_at(const double *poses, int64_t frame) {
    const double *numbers = poses + POSE_NUMBERS * frame;
    return (struct pose){vector_at(numbers), vector_at(numbers + 3), vector_at(numbers + 6),
                         vector_at(numbers + 9)};
}

/* The line that the poses turn about, and two directions across it. */
struct axis {
    struct vector along, point, first, second;
};

/* The rows' directions lie on a circle. Its normal is the largest column of their spread's adjugate. */
static struct vector find_direction(const double *poses, int64_t count) {
    struct vector mean = {0}, spread[3] = {{0}}, normal = {0, 0, 1e-9};
    for (int64_t i = 0; i < count; i++)
        mean = plus(mean, 1 / (double)count, unit(pose_at(poses, i).column));
    for (int64_t i = 0; i < count; i++) {
        const struct vector off = plus(unit(pose_at(poses, i).column), -1, mean);
        spread[0] = plus(spread[0], off.x / (double)count, off);
        spread[1] = plus(spread[1], off.y / (double)count, off);
        spread[2] = plus(spread[2], off.z / (double)count, off);
    }
    for (int i = 0; i < 3; i++) {
        const struct vector column = cross(spread[i], spread[(i + 1) % 3]);
        normal = length(column) > length(normal) ? column : normal;
    }
    return times(unit(normal), normal.z < 0 ? -1 : 1);
}

/* It keeps as steady a distance from the sources as can be, measured along the rows. So a source that comes
 * and goes along its beam does not move it. Too short an arc tells nothing. */
static struct axis find_axis(const double *poses, int64_t count) {
    struct axis axis = {.along = find_direction(poses, count)};
    axis.second =
        unit(cross(axis.along, (struct vector){fabs(axis.along.x) < 0.9, fabs(axis.along.x) >= 0.9, 0}));
    axis.first = cross(axis.second, axis.along);
    struct vector mean = {0}, products[2] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        const struct pose pose = pose_at(poses, i);
        const struct vector way = unit(plus(pose.column, -dot(pose.column, axis.along), axis.along));
        const struct vector own = {dot(way, axis.first), dot(way, axis.second), dot(way, pose.source)};
        mean = plus(mean, 1 / (double)count, own);
        products[0] = plus(products[0], own.x / (double)count, own);
        products[1] = plus(products[1], own.y / (double)count, own);
    }
    const struct vector a = plus(products[0], -mean.x, mean), b = plus(products[1], -mean.y, mean);
    const double determinant = a.x * b.y - a.y * b.x;
    if (determinant > 0.01)
        axis.point = plus(times(axis.first, (b.y * a.z - a.y * b.z) / determinant),
                          (a.x * b.z - b.x * a.z) / determinant, axis.second);
    return axis;
}

bool poses_check(const double *poses, int64_t count, struct error *error) {
    for (int64_t i = 0; i < count; i++) {
        const struct pose pose = pose_at(poses, i);
        for (int k = 0; k < POSE_NUMBERS; k++)
            if (!(fabs(poses[POSE_NUMBERS * i + k]) <= LARGEST_NUMBER))
                return fail(error, STATUS_INVALID,
                            "pose %" PRId64 " holds %g, but its numbers must be within %g of zero", i,
                            poses[POSE_NUMBERS * i + k], LARGEST_NUMBER);
        if (!(length(cross(pose.column, pose.row)) > 0.5 * length(pose.column) * length(pose.row) + 1e-12))
            return fail(error, STATUS_INVALID,
                        "in pose %" PRId64
                        ", the steps to the next column and row are not across each other: "
                        "the order is source, detector, column step, row step",
                        i);
    }
    return true;
}

bool poses_angles(const double *poses, int64_t count, double *angles_rad, struct error *error) {
    if (!poses_check(poses, count, error))
        return false;
    const struct axis axis = find_axis(poses, count);
    for (int64_t i = 0; i < count; i++) {
        const struct vector off = plus(pose_at(poses, i).source, -1, axis.point);
        const double angle = atan2(dot(off, axis.first), -dot(off, axis.second));
        angles_rad[i] = i == 0 ? angle : angles_rad[i - 1] + remainder(angle - angles_rad[i - 1], 2 * M_PI);
    }
    return true;
}

static bool is_cone(const struct recipe *recipe) {
    return recipe->settings.beam == BEAM_CONE;
}

/* With steps for the frames as they are stored. */
static struct pose stored_pose(const struct recipe *recipe, const double *numbers) {
    struct pose pose = pose_at(numbers, 0);
    pose.column = times(pose.column, recipe->settings.flip & FLIP_COLUMNS ? -1 : 1);
    pose.row = times(pose.row, recipe->settings.flip & FLIP_ROWS ? -1 : 1);
    return pose;
}

/* With steps for the frames once they are binned and turned level, and lengths in the recipe's voxels. */
static struct pose level_pose(const struct recipe *recipe, const double *numbers) {
    const struct path *path = &recipe->path;
    const struct pose pose = stored_pose(recipe, numbers);
    const double scale = 1 / path->pose_units, step = scale * (double)recipe->settings.bin;
    const double cosine = step * cos(path->roll_rad), sine = step * sin(path->roll_rad);
    return (struct pose){times(pose.source, scale), times(pose.middle, scale),
                         plus(times(pose.column, cosine), -sine * path->aspect, pose.row),
                         plus(times(pose.row, cosine), sine / path->aspect, pose.column)};
}

/* Where the beam's direction, or the source, goes as the angle grows. */
static struct vector motion_of(const struct recipe *recipe, const struct pose *pose) {
    const struct path *path = &recipe->path;
    return cross(vector_at(path->axis),
                 is_cone(recipe) ? plus(pose->source, -1, vector_at(path->point)) : unit(pose->source));
}

static struct vector beam_of(const struct recipe *recipe, const struct pose *pose) {
    return is_cone(recipe) ? plus(pose->middle, -1, pose->source) : pose->source;
}

/* A point falls column / depth columns and row / depth rows from the detector's middle. */
struct projection {
    struct vector origin, column, row, depth;
    double depth_at_origin;
    double gain; /* its weight there is gain / depth^2 */
};

static struct projection projection_of(const struct recipe *recipe, const struct pose *pose) {
    const struct vector beam = beam_of(recipe, pose), normal = cross(pose->column, pose->row);
    const struct vector motion = motion_of(recipe, pose);
    const double volume = dot(beam, normal);
    struct projection made = {.column = times(cross(pose->row, beam), 1 / volume),
                              .row = times(cross(beam, pose->column), 1 / volume)};
    if (is_cone(recipe)) {
        made.origin = pose->source;
        made.depth = times(normal, 1 / volume);
        made.gain = fabs(dot(motion, pose->column)) * length(made.depth) / dot(pose->column, pose->column);
    } else {
        const struct vector across = plus(pose->column, -dot(pose->column, unit(beam)), unit(beam));
        made.origin = pose->middle;
        made.depth_at_origin = 1;
        made.gain = fabs(dot(motion, across)) / dot(across, across);
    }
    return made;
}

static double depth_of(const struct projection *projection, struct vector point) {
    return projection->depth_at_origin + dot(projection->depth, plus(point, -1, projection->origin));
}

static double place_of(const struct projection *projection, struct vector way, struct vector point) {
    return dot(way, plus(point, -1, projection->origin)) / depth_of(projection, point);
}

/* The slices are made upside down, or in the other order, in a world that is mirrored so. */
static struct vector mirror(const struct recipe *recipe, struct vector a) {
    return (struct vector){a.x, recipe->settings.flip & FLIP_COLUMNS ? -a.y : a.y,
                           recipe->reverses_slices ? -a.z : a.z};
}

/* form = scale * (way + shift * depth) */
static void write_form(const struct recipe *recipe, const struct projection *projection, struct vector way,
                       double shift, double scale, double form[4]) {
    way = times(plus(way, shift, projection->depth), scale);
    const struct vector mirrored = mirror(recipe, way);
    form[0] = mirrored.x, form[1] = mirrored.y, form[2] = mirrored.z;
    form[3] = scale * shift * projection->depth_at_origin - dot(way, projection->origin);
}

struct sight poses_sight(const struct recipe *recipe, const double *numbers) {
    const struct pose pose = level_pose(recipe, numbers);
    const struct projection projection = projection_of(recipe, &pose);
    const double bin = (double)recipe->settings.bin, scale = sqrt(recipe->cone.gain / projection.gain);
    const double column = ((double)(recipe->scan.columns - 1) / 2 - recipe->settings.center) / bin;
    const double row = ((double)(recipe->scan.rows - 1) / 2 - recipe->settings.center_row) / bin;
    struct sight sight = {0};
    write_form(recipe, &projection, projection.column, column, scale, sight.aside);
    write_form(recipe, &projection, projection.row, row, scale, sight.up);
    write_form(recipe, &projection, (struct vector){0}, 1, scale, sight.depth);
    return sight;
}

struct sight poses_plain_sight(const struct recipe *recipe, const double *numbers) {
    const struct pose pose = pose_at(numbers, 0);
    const struct projection projection = projection_of(recipe, &pose);
    struct sight sight = {0};
    write_form(recipe, &projection, projection.column, 0, 1, sight.aside);
    write_form(recipe, &projection, projection.row, 0, 1, sight.up);
    write_form(recipe, &projection, (struct vector){0}, 1, 1, sight.depth);
    return sight;
}

bool poses_check_beam(const struct recipe *recipe, const double *poses, int64_t frame, struct error *error) {
    const struct pose pose = pose_at(poses, frame);
    return fabs(dot(unit(beam_of(recipe, &pose)), unit(cross(pose.column, pose.row)))) > 0.1 ||
           fail(error, STATUS_INVALID, "in pose %" PRId64 ", the beam does not meet the detector's face",
                frame);
}

/* The pixels' shape and size, and the mean angle between the rows and the path. */
static bool fit_detector(struct recipe *recipe, struct error *error) {
    struct path *path = &recipe->path;
    struct settings *settings = &recipe->settings;
    const double share = 1 / (double)recipe->scan.frames;
    double width = 0, height = 0, along = 0, roll = 0;
    for (int64_t i = 0; i < recipe->scan.frames; i++) {
        const struct pose pose = stored_pose(recipe, recipe->scan.motion.poses + POSE_NUMBERS * i);
        const struct vector motion = unit(motion_of(recipe, &pose));
        const double level = dot(motion, unit(pose.column)), rising = dot(motion, unit(pose.row));
        if (!poses_check_beam(recipe, recipe->scan.motion.poses, i, error))
            return false;
        if (!(fabs(level) > cos(MAX_ROLL_DEGREES * M_PI / 180)) || level * along < 0)
            return fail(error, STATUS_UNSUPPORTED,
                        "in pose %" PRId64
                        ", the detector's rows do not run along the path, which must be near "
                        "a circle or a helix: check beam, and whether the frames are to be transposed",
                        i);
        width += share * length(pose.column), height += share * length(pose.row);
        along += level, roll -= share * atan(rising / level);
    }
    path->aspect = width / height;
    path->roll_rad = fabs(roll) < LEAST_ROLL_RAD ? 0 : roll;
    recipe->cone.hand = along * view_sense(recipe) < 0 ? -1 : 1;
    if (isnan(settings->pixel_size))
        settings->pixel_size = settings->voxel_size * width / (double)settings->bin;
    if (isnan(settings->voxel_size))
        settings->voxel_size = settings->pixel_size / width * (double)settings->bin;
    path->pose_units = isnan(settings->voxel_size) ? (double)settings->bin
                                                   : width * settings->voxel_size / settings->pixel_size;
    path->voxel_pixels = path->pose_units / width;
    return true;
}

/* The height at which the axis falls on the detector's middle row. */
static double level_of(const struct recipe *recipe, const struct projection *projection) {
    const struct path *path = &recipe->path;
    return dot(projection->row, plus(projection->origin, -1, vector_at(path->point))) /
           dot(projection->row, vector_at(path->axis));
}

/* A straight line through those heights, by the angles. */
static bool fit_rise(struct recipe *recipe, struct error *error) {
    struct path *path = &recipe->path;
    const struct motion *motion = &recipe->scan.motion;
    const double share = 1 / (double)recipe->scan.frames;
    double angle = 0, height = 0, squares = 0, product = 0, rows_per_voxel = 0, rows_per_slice = 0;
    for (int64_t i = 0; i < recipe->scan.frames; i++) {
        const struct pose pose = level_pose(recipe, motion->poses + POSE_NUMBERS * i);
        const struct projection projection = projection_of(recipe, &pose);
        const double own = view_angle(recipe, motion->angles_rad[i]), level = level_of(recipe, &projection);
        const double depth =
            depth_of(&projection, plus(vector_at(path->point), level, vector_at(path->axis)));
        angle += share * own, height += share * level;
        squares += share * own * own, product += share * own * level;
        rows_per_voxel += share * dot(projection.row, vector_at(path->axis)) / depth;
        rows_per_slice += projection.row.z / depth;
    }
    recipe->reverses_slices = rows_per_slice < 0;
    const double spread = squares - angle * angle, rise = (product - angle * height) / spread;
    const double rows = fabs(rise * rows_per_voxel) * sqrt(12 * spread) * (double)recipe->settings.bin;
    if (!(rows > HELIX_SHARE * (double)recipe->scan.rows + 4) || spread < M_PI * M_PI / 12)
        return true;
    path->helix.rise = recipe->reverses_slices ? -rise : rise;
    path->helix.level_rad = angle - height / rise;
    return path->axis[2] >= UPRIGHT_COSINE ||
           fail(error, STATUS_UNSUPPORTED, "the poses make a helix, so its axis must run along z");
}

/* The mean view, whose cone gives the weights before the filter. */
static bool fit_beam(struct recipe *recipe, struct error *error) {
    struct cone *cone = &recipe->cone;
    struct path *path = &recipe->path;
    const double share = 1 / (double)recipe->scan.frames, bin = (double)recipe->settings.bin;
    double column = 0, row = 0, foot_column = 0, source = 0, focal_columns = 0, focal_rows = 0;
    for (int64_t i = 0; i < recipe->scan.frames; i++) {
        const struct pose pose = level_pose(recipe, recipe->scan.motion.poses + POSE_NUMBERS * i);
        const struct projection projection = projection_of(recipe, &pose);
        const struct vector axis = vector_at(path->axis);
        const struct vector point =
            plus(vector_at(path->point), path->helix.rise != 0 ? level_of(recipe, &projection) : 0, axis);
        const struct vector foot = is_cone(recipe) ? plus(pose.source, 1, projection.depth) : point;
        const double depth = depth_of(&projection, point), distance = 1 / length(projection.depth);
        if (!(depth > 0))
            return fail(error, STATUS_INVALID, "in pose %" PRId64 ", the source faces away from the volume",
                        i);
        column += share * place_of(&projection, projection.column, point);
        foot_column += share * place_of(&projection, projection.column, foot);
        row += share * place_of(&projection, projection.row, foot);
        source += share * depth * distance;
        focal_columns += share * distance / length(pose.column);
        focal_rows += share * distance / length(pose.row);
        cone->gain += share * projection.gain / (depth * depth);
        path->sin_tilt += share * dot(axis, unit(is_cone(recipe) ? projection.depth : pose.source));
    }
    cone->source = source, cone->focal_columns = focal_columns, cone->focal_rows = focal_rows;
    cone->slant = cone->hand * (column - foot_column) / focal_columns;
    recipe->settings.center = (double)(recipe->scan.columns - 1) / 2 + bin * column;
    recipe->settings.center_row = (double)(recipe->scan.rows - 1) / 2 + bin * row;
    return (fabs(column) * bin < (double)recipe->scan.columns / 2 && fabs(row) * bin < MAX_ROWS / 2.0) ||
           fail(error, STATUS_INVALID, "the axis that the poses turn about does not fall on the detector");
}

static void write_vector(double numbers[3], struct vector a) {
    numbers[0] = a.x, numbers[1] = a.y, numbers[2] = a.z;
}

bool poses_fit(struct recipe *recipe, struct error *error) {
    struct path *path = &recipe->path;
    const struct axis axis = find_axis(recipe->scan.motion.poses, recipe->scan.frames);
    write_vector(path->axis, axis.along);
    write_vector(path->point, is_cone(recipe) ? axis.point : (struct vector){0});
    if (!fit_detector(recipe, error))
        return false;
    const struct vector point = times(vector_at(path->point), 1 / path->pose_units);
    write_vector(path->point, point);
    path->middle[0] = point.x, path->middle[1] = mirror(recipe, point).y;
    path->is_centred = path->axis[2] >= UPRIGHT_COSINE && length(point) <= CENTRED_VOXELS;
    return fit_rise(recipe, error) && fit_beam(recipe, error);
}
