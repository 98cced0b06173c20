/* The wavelet-Fourier ring removal of Münch, Trtik, Marone and Stampanoni, Optics Express 17, 8567 (2009):
 * what is fine across the columns and nearly constant along the views is taken out.
 *
 * The damped band holds only a few waves along the views. So the sinogram is projected on those, and the
 * wavelet transform runs on a few profiles instead of every view. That makes it cheap to leave the transform
 * undecimated, so that it has no aliasing. */
#pragma once

#include "gpu/steps/step.h"

#define WAVELET_ORDER 9 /* Daubechies' db9 */
#define BAND_SIGMAS 3.5
/* From three levels on, the coarsest holds much of the sample beside the stripes, so only this much goes. */
#define COARSEST_SHARE 0.7F

struct waves {
    struct sinograms of;
    int count;     /* the mean, then a cosine and a sine for each harmonic */
    double period; /* in views */
    float taps[WAVELET_ORDER];
    float *basis;            /* [wave][view] */
    float *coarse, *coarser; /* [slice][wave][column], before and after this level */
    float *stripes;          /* likewise: what is to be taken out */
    int level;               /* from 0 */
    float band;              /* this level's sigma, in harmonics */
};

EVERYWHERE int64_t profile_at(const struct waves *job, int slice, int wave) {
    return ((int64_t)slice * job->count + wave) * job->of.plan.pitch;
}

STEP(make_basis, struct waves) {
    const int harmonic = (y + 1) / 2;
    const double phase = 2 * M_PI * harmonic * x / job->period;
    job->basis[y * job->of.view_count + x] = (float)(y % 2 == 1 ? sin(phase) : cos(phase));
}

/* Beyond the last view, a column is taken to stay at its mean. */
STEP(project_on_waves, struct waves) {
    const int views = job->of.view_count;
    const float *top = sinogram_line(&job->of, z, 0) + x * LANES, *basis = job->basis + y * views;
    float sum[LANES] = {0}, total[LANES] = {0}, basis_sum = 0;
    for (int view = 0; view < views; view++) {
        basis_sum += basis[view];
        EACH_LANE {
            const float value = top[(int64_t)view * job->of.plan.pitch + lane] - top[lane];
            sum[lane] += basis[view] * value;
            total[lane] += value;
        }
    }
    EACH_LANE {
        const float mean = total[lane] / (float)views;
        job->coarse[profile_at(job, z, y) + x * LANES + lane] =
            y == 0 ? top[lane] + mean : (sum[lane] - mean * basis_sum) * (float)(2 / job->period);
    }
}

/* Analysis and synthesis together: the wavelet's low-pass filter times its mirror image, with holes. */
STEP(split_level, struct waves) {
    const int64_t at = profile_at(job, z, y);
    const int columns = job->of.plan.columns, harmonic = (y + 1) / 2;
    const float *line = job->coarse + at;
    float low = line[x] / 2;
    UNROLL
    for (int i = 0; i < WAVELET_ORDER; i++) {
        const int distance = (2 * i + 1) << job->level;
        low += job->taps[i] *
               (line[clamp_index(x - distance, columns)] + line[clamp_index(x + distance, columns)]);
    }
    const float sigmas = (float)harmonic / job->band, before = job->level > 0 ? job->stripes[at + x] : 0;
    const float share = job->level > 1 && job->level + 1 == job->of.plan.stripes_levels ? COARSEST_SHARE : 1;
    job->coarser[at + x] = low;
    job->stripes[at + x] = before + share * expf(-sigmas * sigmas / 2) * (line[x] - low);
}

STEP(subtract_waves, struct waves) {
    float sum[LANES] = {0};
    for (int wave = 0; wave < job->count; wave++) {
        const float *profile = job->stripes + profile_at(job, z, wave) + x * LANES;
        EACH_LANE sum[lane] += job->basis[wave * job->of.view_count + y] * profile[lane];
    }
    EACH_LANE sinogram_line(&job->of, z, y)[x * LANES + lane] -= sum[lane];
}

/* The length over which rings_sigma counts cycles: the views, padded, with the overhang of the filters up to
 * this level. It is the usual one, so a sigma from elsewhere has the same effect. */
static inline double level_period(const struct sinograms *of, int level) {
    const int64_t padding = min64(150, min64(of->view_count, of->plan.columns) / 10);
    const int64_t padded = of->view_count + 2 * padding;
    /* Without a bound, many levels over few views would take thousands of waves. */
    return (double)(padded + min64(2 * padded, (2 * WAVELET_ORDER - 1) * ((2 << level) - 1)));
}

static inline struct waves waves_lay_out(const struct sinograms *of, struct arena *arena) {
    struct waves job;
    memset(&job, 0, sizeof job);
    job.of = *of;
    job.period = level_period(of, of->plan.stripes_levels - 1);
    const double harmonics = BAND_SIGMAS * of->plan.stripes_sigma * job.period / level_period(of, 0);
    job.count = 1 + 2 * (int)fmin(harmonics, (job.period - 1) / 2);
    /* That product halves the weights of Lagrange's interpolation at a midpoint. */
    for (int i = 0; i < WAVELET_ORDER; i++) {
        double weight = 0.5;
        for (int j = -WAVELET_ORDER; j < WAVELET_ORDER; j++)
            weight *= j == i ? 1 : (j + 0.5) / (j - i);
        job.taps[i] = (float)weight;
    }
    const int64_t values = (int64_t)of->slices * job.count * of->plan.pitch;
    job.basis = arena_floats(arena, (int64_t)job.count * of->view_count);
    job.coarse = arena_floats(arena, values);
    job.coarser = arena_floats(arena, values);
    job.stripes = arena_floats(arena, values);
    return job;
}

static inline void remove_stripes_by_wavelets(struct waves *job) {
    const struct sinograms *of = &job->of;
    const int items = (int)divide_up(of->plan.columns, LANES);
    make_basis(job, of->view_count, job->count, 1);
    project_on_waves(job, items, job->count, of->slices);
    for (job->level = 0; job->level < of->plan.stripes_levels; job->level++) {
        job->band = (float)(of->plan.stripes_sigma * job->period / level_period(of, job->level));
        split_level(job, of->plan.columns, job->count, of->slices);
        float *spare = job->coarse;
        job->coarse = job->coarser;
        job->coarser = spare;
    }
    subtract_waves(job, items, of->view_count, of->slices);
}
