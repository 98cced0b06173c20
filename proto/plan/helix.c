#include "proto/plan/helix.h"

#include <inttypes.h>

#include "proto/plan/flip.h"

/* An edge is at least this long, or the views would sample it too coarsely. */
#define LEAST_EDGE_RAD (10 * M_PI / 180)
#define LEAST_EDGE_STEPS 3
/* An encoder's angles may fall back by this much. */
#define BACKLASH_RAD 0.02
#define RIM_POINTS 90

static double unwrap(const struct helix *helix, double stated_rad, int64_t frame) {
    const double expected = helix->first_rad + helix->step_rad * (double)frame;
    return helix->is_wrapped ? expected + remainder(stated_rad - expected, 2 * M_PI) : stated_rad;
}

double helix_angle(const struct recipe *recipe, double stated_rad, int64_t frame) {
    return view_angle(recipe, unwrap(&recipe->path.helix, stated_rad, frame));
}

/* Angles are wrapped if they ever jump by over half a turn. Those of frames that never came are NaN. */
static bool follow_angles(struct helix *helix, const double *angles_rad, int64_t frames, double *middle_rad) {
    int64_t first = -1, last = -1;
    double turned = 0;
    for (int64_t i = 0; i < frames; i++) {
        if (isnan(angles_rad[i]))
            continue;
        const double step = last < 0 ? 0 : angles_rad[i] - angles_rad[last];
        const double expected = last > first ? turned / (double)(last - first) * (double)(i - last) : 0;
        helix->is_wrapped |= fabs(step - expected) > M_PI;
        turned += expected + remainder(step - expected, 2 * M_PI);
        first = first < 0 ? i : first;
        last = i;
    }
    if (last == first)
        return false;
    helix->step_rad = turned / (double)(last - first);
    helix->first_rad = angles_rad[first] - helix->step_rad * (double)first;
    *middle_rad = angles_rad[first] + turned / 2;
    return helix->step_rad != 0;
}

bool helix_begin(struct recipe *recipe, bool keeps_level, struct error *error) {
    struct helix *helix = &recipe->path.helix;
    const double *angles_rad = recipe->scan.motion.angles_rad;
    double middle_rad;
    if (!angles_rad || !follow_angles(helix, angles_rad, recipe->scan.frames, &middle_rad))
        return fail(error, STATUS_STATE,
                    "a helix needs all its angles first: give them with the scan, or wait for its end");
    helix->level_rad = keeps_level ? helix->level_rad : view_angle(recipe, middle_rad);
    helix->least_edge_rad = fmax(LEAST_EDGE_RAD, LEAST_EDGE_STEPS * fabs(helix->step_rad));
    helix->angles = (struct interval){INFINITY, -INFINITY};
    const bool rises = helix->step_rad * view_sense(recipe) > 0;
    for (int64_t i = recipe->settings.frames.first; i < recipe->settings.frames.end; i++) {
        const double angle = helix_angle(recipe, angles_rad[i], i);
        if (rises ? angle < helix->angles.high - BACKLASH_RAD : angle > helix->angles.low + BACKLASH_RAD)
            return fail(error, STATUS_INVALID,
                        "a helix must keep turning one way, but its angles turn back at frame %" PRId64, i);
        helix->angles = (struct interval){fmin(helix->angles.low, angle), fmax(helix->angles.high, angle)};
    }
    return true;
}

/* How far from its own angle the views see a voxel, as the middle view tells. That voxel lies at (x, y)
 * there, and `fan` is its ray's angle. */
static struct interval seen_from(const struct recipe *recipe, double x, double y, double *fan_rad) {
    const struct cone *cone = &recipe->cone;
    const struct helix *helix = &recipe->path.helix;
    const struct sight *sight = &recipe->path.sight;
    const double z = helix->rise * (sight->turned_rad - helix->level_rad);
    const double depth = form_at(sight->depth, x, y, z),
                 tangent = form_at(sight->aside, x, y, z) / cone->focal_columns;
    const double distance = cone->arc ? hypot(tangent, depth) : depth;
    const double lost = recipe->corrections.turn.lost_rows;
    double ends[2] = {0};
    for (int side = 0; side < 2; side++) {
        const double rows = (side ? cone->rows - 0.5 - lost : lost - 0.5) - cone->middle_row;
        const double higher =
            (rows * distance - form_at(sight->up, x, y, z)) / (sight->up[2] - rows * sight->depth[2]);
        ends[side != (helix->rise > 0)] = -higher / helix->rise;
    }
    *fan_rad = cone->hand * atan2(tangent, depth);
    return (struct interval){ends[0], ends[1]};
}

static struct interval seen_within(const struct recipe *recipe, double radius, bool steep) {
    const double *middle = recipe->path.middle;
    struct interval all = {-INFINITY, INFINITY};
    for (int i = 0; i < RIM_POINTS; i++) {
        double fan_rad = 0;
        const struct interval own = seen_from(recipe, middle[0] + radius * cos(2 * M_PI * i / RIM_POINTS),
                                              middle[1] + radius * sin(2 * M_PI * i / RIM_POINTS), &fan_rad);
        all = (struct interval){fmax(all.low, own.low - steep * fan_rad),
                                fmin(all.high, own.high - steep * fan_rad)};
    }
    return all;
}

static double length_of(struct interval interval) {
    return interval.high - interval.low;
}

bool helix_fit(struct recipe *recipe, double radius, bool offset, struct error *error) {
    struct helix *helix = &recipe->path.helix;
    const double fan_rad = asin(radius / recipe->cone.source), turn = 2 * M_PI + helix->least_edge_rad;
    helix->window = seen_within(recipe, radius, false);
    helix->steep = fan_rad > 0 && !offset && fmin(length_of(helix->window), length_of(helix->angles)) < turn;
    helix->window = seen_within(recipe, radius, helix->steep);
    helix->fan_rad = helix->steep ? fan_rad : 0;
    helix->period_rad = offset || (fan_rad > 0 && !helix->steep) ? 2 * M_PI : M_PI;
    helix->turn_rad = offset ? 2 * M_PI : M_PI;
    const double needed = helix->period_rad + helix->least_edge_rad;
    if (length_of(helix->angles) < needed + 2 * helix->fan_rad)
        return fail(error, STATUS_INVALID, "the helix covers %.1f degrees, but one slice needs %.1f",
                    length_of(helix->angles) * 180 / M_PI, (needed + 2 * helix->fan_rad) * 180 / M_PI);
    if (length_of(helix->window) >= needed)
        return true;
    double fits = 0; /* of the pitch */
    const double rise = helix->rise;
    for (int halvings = 1; halvings < 10; halvings++) {
        const double step = ldexp(1, -halvings);
        helix->rise = rise * (fits + step);
        fits += length_of(seen_within(recipe, radius, helix->steep)) >= needed ? step : 0;
    }
    const bool has_unit = !isnan(recipe->voxel_size_m);
    const double pitch = 2 * M_PI * fabs(rise) * (has_unit ? 1e3 * recipe->voxel_size_m : 1);
    return fail(error, STATUS_INVALID,
                "a pitch of %.4g %s leaves gaps: these rows cover at most %.4g. Check helix_pitch and "
                "pixel_size, or lower size",
                pitch, has_unit ? "mm" : "voxels", fits * pitch);
}

struct interval helix_heights(const struct helix *helix) {
    const double needed = helix->period_rad + helix->least_edge_rad + helix->fan_rad;
    const double one = helix->rise * (helix->angles.low + needed - helix->window.high - helix->level_rad),
                 other = helix->rise * (helix->angles.high - needed - helix->window.low - helix->level_rad);
    return (struct interval){fmin(one, other), fmax(one, other)};
}

/* With a frame more at each end, so that the views inside cover their true angles. */
static struct range frames_within(const struct recipe *recipe, const double *angles_rad, struct range frames,
                                  struct range slices, struct interval window) {
    const struct helix *helix = &recipe->path.helix;
    const double one = helix->level_rad + (recipe->cone.z0 + (double)slices.first) / helix->rise,
                 other = one + (double)(range_count(slices) - 1) / helix->rise;
    /* A slice that no frame sees gets the nearest. */
    const double low = fmin(fmin(one, other) + window.low, helix->angles.high - helix->least_edge_rad),
                 high = fmax(fmax(one, other) + window.high, helix->angles.low + helix->least_edge_rad);
    struct range found = {0, 0};
    for (int64_t i = frames.first; i < frames.end; i++) {
        const double angle = helix_angle(recipe, angles_rad[i], i);
        found = angle >= low && angle <= high ? range_span(found, (struct range){i, i + 1}) : found;
    }
    found = range_count(found) > 0 ? found : (struct range){frames.first, frames.first + 1};
    return (struct range){max64(frames.first, found.first - 1), min64(frames.end, found.end + 1)};
}

void helix_choose_frames(struct recipe *recipe) {
    struct helix *helix = &recipe->path.helix;
    const double *angles_rad = recipe->scan.motion.angles_rad;
    /* No window is longer than the axis's own, wherever the centre turns out to be. */
    struct interval widest = seen_within(recipe, 0, false);
    const double fan_rad = asin(fmin(1, recipe->cone.reach / recipe->cone.source));
    widest = (struct interval){widest.low - fan_rad, widest.high + fan_rad};
    const struct range frames = recipe->frames =
        frames_within(recipe, angles_rad, recipe->settings.frames, recipe->slices, widest);
    const double span = length_of(widest) + MAX_SLAB_SLICES / fabs(helix->rise) + 2 * BACKLASH_RAD;
    helix->slice_frames = (int64_t)fmin(MAX_JOB_FRAMES, length_of(widest) / fabs(helix->step_rad) + 4);
    int64_t most = 0;
    for (int64_t first = frames.first, end = first; first < frames.end; first++) {
        const double from = helix_angle(recipe, angles_rad[first], first);
        while (!isnan(from) && end < frames.end &&
               !(fabs(helix_angle(recipe, angles_rad[end], end) - from) > span))
            end++;
        most = max64(most, end - first);
    }
    recipe->slab_frames = min64(most + 2, range_count(frames));
}

struct range helix_frames_for(const struct recipe *recipe, const double *angles_rad, struct range slices) {
    const struct helix *helix = &recipe->path.helix;
    const struct interval window = {helix->window.low - helix->fan_rad, helix->window.high + helix->fan_rad};
    const struct range frames = frames_within(recipe, angles_rad, recipe->frames, slices, window);
    return (struct range){frames.first, min64(frames.end, frames.first + recipe->slab_frames)};
}
