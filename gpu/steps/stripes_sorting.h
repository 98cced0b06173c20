/* Ring removal after Vo, Atwood and Drakopoulos, Optics Express 26, 28396 (2018).
 *
 * Sorted by value, a column looks like its neighbours unless its pixel responds differently, so a median
 * across the sorted columns removes stripes and leaves the sample. Before that, columns that vary far more or
 * less than their neighbours are interpolated, and those whose level stands out are taken from a wider
 * median. The lines hold attenuation, so a column's gain is an offset. Neither an offset nor the wide median
 * changes a column's order, and so one sort serves both medians. */
#pragma once

#include "gpu/steps/median.h"

#define ROUGHNESS_VIEWS 10
/* One in this many of a column's values, at either end of their order, is left out of its level. */
#define LEVEL_TRIM 20
/* Scores that spread less than this come from data without noise, where every feature would stand out. */
#define LEAST_SPREAD 1e-5

struct bounds {
    float low, high;
};

struct stripes {
    struct sinograms of;
    int rank_pitch, list_pitch;
    float *sorted, *smooth; /* [slice][column][rank] */
    uint16_t *order;
    uint64_t *keys;
    float *scores, *usual; /* [column][slice] */
    float *ranked;         /* the scores in order, [slice][column] */
    struct bounds *bounds; /* of each slice's ordinary scores */
    unsigned *dead_count;
    bool *marked; /* [slice][column] */
};

EVERYWHERE int64_t ranks_at(const struct stripes *job, int slice, int column) {
    return ((int64_t)slice * job->of.plan.columns + column) * job->rank_pitch;
}

/* How far a column strays from its own running mean. */
STEP(score_roughness, struct stripes) {
    const int count = job->of.view_count, half = ROUGHNESS_VIEWS / 2, pitch = job->of.plan.pitch;
    const float *top = sinogram_line(&job->of, z, 0) + x * LANES;
    double window[LANES] = {0};
    float sum[LANES] = {0};
    for (int view = -half; view < half; view++)
        EACH_LANE window[lane] += top[(int64_t)reflect_index(view, count) * pitch + lane];
    for (int view = 0; view < count; view++) {
        const float *entering = top + (int64_t)reflect_index(view + half, count) * pitch;
        const float *leaving = top + (int64_t)reflect_index(view - half, count) * pitch;
        EACH_LANE {
            sum[lane] +=
                fabsf(top[(int64_t)view * pitch + lane] - (float)window[lane] * (1.0F / ROUGHNESS_VIEWS));
            window[lane] += (double)entering[lane] - leaving[lane];
        }
    }
    EACH_LANE job->scores[(x * LANES + lane) * job->list_pitch + z] = sum[lane];
}

STEP(compare_roughness, struct stripes) {
    const int at = x * job->list_pitch + z;
    job->scores[at] = job->usual[at] > 0 ? lesser(job->scores[at] / job->usual[at], 1e30F) : 1;
}

/* How far a column's level is from that of the wide median. */
STEP(score_level, struct stripes) {
    const int trim = job->of.view_count / LEVEL_TRIM, end = job->of.view_count - trim;
    const float *sorted = job->sorted + ranks_at(job, z, x), *smooth = job->smooth + ranks_at(job, z, x);
    float sum = 0;
    for (int rank = trim; rank < end; rank++)
        sum += sorted[rank] - smooth[rank];
    job->scores[x * job->list_pitch + z] = sum / (float)(end - trim);
}

/* A straight line through the middle half of the ranked scores tells how far ordinary ones spread. */
STEP(find_bounds, struct stripes) {
    const int count = job->of.plan.columns, first = count / 4, fitted = count - 1 - 2 * first;
    const float *ranked = job->ranked + (int64_t)z * count;
    const double middle = first + (fitted - 1) / 2.0, snr = job->of.plan.stripes_snr;
    double sum = 0, moment = 0;
    for (int i = first; i < first + fitted; i++) {
        sum += ranked[i];
        moment += ranked[i] * (i - middle);
    }
    struct bounds bounds = {-INFINITY, INFINITY};
    if (fitted > 1) {
        const double slope = 12 * moment / (fitted * ((double)fitted * fitted - 1));
        const double spread = slope * (count - 1), low = sum / fitted - slope * middle, high = low + spread;
        if (spread >= LEAST_SPREAD && ranked[0] <= low - snr * spread)
            bounds.low = (float)(low - snr * spread / 2);
        if (spread >= LEAST_SPREAD && ranked[count - 1] >= high + snr * spread)
            bounds.high = (float)(high + snr * spread / 2);
    }
    job->bounds[z] = bounds;
    job->dead_count[z] = 0;
}

/* A stripe takes its two neighbours with it. */
EVERYWHERE bool is_near_stripe(const struct stripes *job, int slice, int column) {
    bool near = false;
    for (int k = column - 1; k <= column + 1; k++) {
        const float score = job->scores[clamp_index(k, job->of.plan.columns) * job->list_pitch + slice];
        near |= score <= job->bounds[slice].low || score > job->bounds[slice].high;
    }
    return near;
}

/* The ends stay, so that there is always something to interpolate between. */
STEP(mark_dead, struct stripes) {
    const int columns = job->of.plan.columns;
    const bool dead = x >= 2 && x < columns - 2 && is_near_stripe(job, z, x);
    job->marked[z * columns + x] = dead;
    if (dead)
        add_to_count(&job->dead_count[z], 1);
}

STEP(mark_large, struct stripes) {
    job->marked[z * job->of.plan.columns + x] = is_near_stripe(job, z, x);
}

/* If a third of the columns seem dead, the test has failed, not the detector. */
STEP(fill_dead, struct stripes) {
    const int columns = job->of.plan.columns;
    const bool *dead = job->marked + z * columns;
    if (!dead[x] || (int)job->dead_count[z] >= columns / 3)
        return;
    int left = x, right = x;
    while (dead[left])
        left--;
    while (dead[right])
        right++;
    float *line = sinogram_line(&job->of, z, y);
    line[x] = line[left] + (line[right] - line[left]) * (float)(x - left) / (float)(right - left);
}

STEP(level_columns, struct stripes) {
    const int64_t at = ranks_at(job, z, y) + x;
    job->sorted[at] = job->marked[z * job->of.plan.columns + y]
                          ? job->smooth[at]
                          : job->sorted[at] - job->scores[y * job->list_pitch + z];
}

STEP(unsort, struct stripes) {
    const int64_t at = ranks_at(job, z, y) + x;
    sinogram_line(&job->of, z, job->order[at])[y] = job->smooth[at];
}

static inline struct stripes stripes_lay_out(const struct sinograms *of, struct arena *arena) {
    const int64_t slices = of->slices, columns = of->plan.columns;
    struct stripes job;
    job.of = *of;
    job.rank_pitch = (int)round_up(of->view_count, LINE_ALIGNMENT);
    job.list_pitch = (int)round_up(slices, LINE_ALIGNMENT);
    const int64_t values = slices * columns * job.rank_pitch;
    job.sorted = arena_floats(arena, values);
    job.smooth = arena_floats(arena, values);
    job.order = (uint16_t *)arena_take(arena, 2 * values);
    job.keys = (uint64_t *)arena_take(
        arena, 8 * slices * max64(columns * sort_keys(of->view_count), sort_keys((int)columns)));
    job.scores = arena_floats(arena, (int64_t)of->plan.pitch * job.list_pitch);
    job.usual = arena_floats(arena, columns * job.list_pitch);
    job.ranked = arena_floats(arena, slices * columns);
    job.bounds = (struct bounds *)arena_take(arena, slices * (int64_t)sizeof *job.bounds);
    job.dead_count = (unsigned *)arena_take(arena, 4 * slices);
    job.marked = (bool *)arena_take(arena, slices * columns);
    return job;
}

static inline bool bound_scores(const struct stripes *job, struct error *error) {
    const int columns = job->of.plan.columns;
    const struct sorting scores = {job->scores, job->list_pitch, 0,           1,    columns,
                                   1,           columns,         job->ranked, NULL, job->keys};
    if (!sort_lines(&scores, job->of.slices, error))
        return false;
    find_bounds(job, 1, 1, job->of.slices);
    return true;
}

static inline bool remove_dead_stripes(const struct stripes *job, struct error *error) {
    const struct corrections *plan = &job->of.plan;
    const int columns = plan->columns, slices = job->of.slices;
    const struct median usual = {job->scores, job->usual, columns, job->list_pitch, plan->stripes_large_size};
    score_roughness(job, (int)divide_up(columns, LANES), 1, slices);
    median_across_columns(&usual, slices, 1);
    compare_roughness(job, columns, 1, slices);
    if (!bound_scores(job, error))
        return false;
    mark_dead(job, columns, 1, slices);
    fill_dead(job, columns, job->of.view_count, slices);
    return true;
}

/* Works on the sorted columns. */
static inline bool remove_large_stripes(const struct stripes *job, struct error *error) {
    const struct corrections *plan = &job->of.plan;
    const int columns = plan->columns, slices = job->of.slices, views = job->of.view_count;
    const struct median wide = {job->sorted, job->smooth, columns, job->rank_pitch, plan->stripes_large_size};
    median_across_columns(&wide, views, slices);
    score_level(job, columns, 1, slices);
    if (!bound_scores(job, error))
        return false;
    mark_large(job, columns, 1, slices);
    level_columns(job, views, columns, slices);
    return true;
}

static inline bool remove_stripes_by_sorting(const struct stripes *job, struct error *error) {
    const struct corrections *plan = &job->of.plan;
    const int columns = plan->columns, slices = job->of.slices, views = job->of.view_count;
    const struct sorting by_value = {
        job->of.values, plan->pitch, 1,        (int64_t)views * plan->pitch, views, columns, job->rank_pitch,
        job->sorted,    job->order,  job->keys};
    const struct median narrow = {job->sorted, job->smooth, columns, job->rank_pitch, plan->stripes_size};
    const bool all = plan->stripes == STRIPES_VO;
    if ((all && !remove_dead_stripes(job, error)) || !sort_lines(&by_value, slices, error) ||
        (all && !remove_large_stripes(job, error)))
        return false;
    median_across_columns(&narrow, views, slices);
    unsort(job, views, columns, slices);
    return true;
}
