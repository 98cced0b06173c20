/* Least squares with total variation: the x that makes |Ax - b|^2 / 2 + weight * sum |gradient of x| least.
 *
 * It is Chambolle and Pock's primal-dual method. The step of the projections' dual is a filter that nearly
 * undoes AA', so that all frequencies converge alike. The steps follow from the geometry alone, and a slice's
 * weight from its own sinogram. So slabs agree where they overlap. */
#include "gpu/methods/arrays.h"
#include "gpu/methods/start.h"

/* The voxels' step, times the views that see one. It falls from the first iteration to the last: long steps
 * remove streaks, and short ones the ripples that those leave. */
#define FIRST_STEP 0.3
#define LAST_STEP 0.03
/* Of the bound on the steps' product, what the projections get. The gradient's norm is under sqrt(12). */
#define DATA_SHARE 0.5
/* The power iteration comes from below, and slowly. */
#define POWER_ITERATIONS 10
#define NORM_MARGIN 1.4
/* The automatic weight, over the noise that back-projection leaves in a voxel. */
#define WEIGHT_OVER_NOISE 0.8
#define NOISE_PIXELS (1 << 17) /* that it is estimated from, in each part */

enum { MEASURED, DATA_DUAL, SPARE }; /* the sinograms */
enum { AHEAD = OWN_VOLUME, DUALS, VOLUME_COUNT = DUALS + 3 };

/* The ramp, up to the frequency beyond which views no longer overlap. With a `dual_step`, it is what that
 * step takes of a difference: s / (1 + s). */
static bool precondition(const struct run *run, float *values, float *add_to, double dual_step,
                         struct error *error) {
    static float gains[MAX_COLUMNS];
    struct convolving job = arrays_convolving(run, values, add_to ? add_to : values);
    job.length /= 2; /* a line may wrap round: that changes the way, but not where it leads */
    const double views = fmin(run->rays.view_count, run->views_seen);
    for (int k = 0; k < job.length; k++) {
        const double frequency = fmax(0.1, (double)min64(k, job.length - k)) / job.length;
        const double gain = 1 / (job.columns + views / (M_PI * frequency));
        gains[k] = (float)((add_to ? dual_step * gain / (1 + dual_step * gain) : gain) / job.length);
    }
    job.gains = gains;
    job.adds = add_to;
    return device_stages.convolve(&job, error);
}

/* From the mean size of second differences along the rows. Edges add a little, which is what a scan without
 * noise needs. */
static bool estimate_noise(const struct run *run, int part, double *noise, struct error *error) {
    static float sample[NOISE_PIXELS];
    const int64_t columns = run->rays.columns, all = run->pixels / columns;
    const int64_t step = divide_up(all, NOISE_PIXELS / columns), lines = divide_up(all, step);
    if (!device_stages.copy(sample, 4 * columns, run->sinograms[MEASURED] + part * run->pixels,
                            (struct runs){lines, 4 * columns, 4 * columns * step}, error))
        return false;
    double sum = 0;
    for (const float *line = sample; line < sample + lines * columns; line += columns)
        for (int64_t k = 1; k + 1 < columns; k++)
            sum += fabsf(line[k - 1] - 2 * line[k] + line[k + 1]);
    *noise = sum / (double)max64(1, lines * (columns - 2)) * sqrt(M_PI / 2 / 6);
    return true;
}

static bool choose_weights(struct run *run, struct error *error) {
    const double given = run->slab->recipe.settings.tv_weight;
    const struct range own = arrays_own_parts(run);
    for (int part = 0; part < run->parts; part++) {
        double noise = 0;
        if (isnan(given) && !estimate_noise(run, part, &noise, error))
            return false;
        const double weight = run->kept[part] =
            isnan(given) ? WEIGHT_OVER_NOISE * noise * sqrt(run->views_seen) : given;
        if (part >= own.first && part < own.end)
            run->weights = (struct interval){fmin(run->weights.low, weight), fmax(run->weights.high, weight)};
    }
    return true;
}

static bool begin(struct run *run, struct error *error) {
    return arrays_measure(run, error) && start_from_fbp(run, error) && choose_weights(run, error) &&
           arrays_mix(run,
                      (struct mix){run->volumes[AHEAD], run->volumes[SUPPORT], .count = run->voxels,
                                   .ending = MIX_NOISE},
                      1, 0, error);
}

/* Improves the estimate of the preconditioned A'A's norm. One slice stands for all that are alike. */
static bool iterate_power(struct run *run, struct error *error) {
    struct run one = *run;
    if (run->parts > 1)
        one.parts = one.rays.slices = one.rays.rows = 1;
    float *guess = run->volumes[AHEAD], *lines = run->sinograms[SPARE];
    double before, after;
    if (!device_stages.dot(guess, guess, run->voxels, 1, &before, error) ||
        !device_stages.project(&one.rays, guess, lines, error) ||
        !precondition(&one, lines, NULL, 0, error) || !arrays_backproject(&one, lines, guess, error) ||
        !arrays_mix(&one, (struct mix){guess, .b = guess, run->volumes[SUPPORT], run->voxels}, 0,
                    before > 0 ? (float)(1 / sqrt(before)) : 0, error) ||
        !device_stages.dot(guess, guess, run->voxels, 1, &after, error))
        return false;
    run->norm = after > 0 ? NORM_MARGIN * sqrt(after) : 1;
    return true;
}

static bool set_out(struct run *run, struct error *error) {
    float *const *volumes = run->volumes;
    const int64_t voxels = run->voxels;
    bool ok = arrays_support(run, volumes[SUPPORT], volumes[AHEAD], error) &&
              arrays_mix(run, (struct mix){volumes[ANSWER], .b = volumes[ANSWER], volumes[SUPPORT], voxels},
                         0, 1, error) &&
              arrays_mix(run, (struct mix){volumes[AHEAD], volumes[ANSWER], .count = voxels}, 1, 0, error) &&
              arrays_mix(run, (struct mix){run->sinograms[DATA_DUAL], .count = run->pixels}, 0, 0, error);
    for (int i = DUALS; ok && i < VOLUME_COUNT; i++)
        ok = arrays_mix(run, (struct mix){volumes[i], .count = voxels}, 0, 0, error);
    return ok;
}

static bool prepare(struct run *run, struct error *error) {
    return iterate_power(run, error) && (run->prepared < POWER_ITERATIONS || set_out(run, error));
}

static bool iterate(struct run *run, struct error *error) {
    float *const *volumes = run->volumes;
    float *residual = run->sinograms[SPARE], *dual = run->sinograms[DATA_DUAL];
    const double done = (double)run->last.number / (double)run->slab->recipe.settings.iterations;
    const double step = FIRST_STEP * pow(LAST_STEP / FIRST_STEP, done) / run->views_seen;
    struct variation job = {.width = run->rays.grid.width,
                            .height = run->rays.grid.height,
                            .slices = run->rays.slices,
                            .answer = volumes[ANSWER],
                            .ahead = volumes[AHEAD],
                            .duals = {volumes[DUALS], volumes[DUALS + 1], volumes[DUALS + 2]},
                            .gradient = volumes[GRADIENT],
                            .support = volumes[SUPPORT],
                            .step = (float)step,
                            .dual_step = (float)((1 - DATA_SHARE) / (12 * step)),
                            .nonnegative = run->slab->recipe.settings.nonnegative,
                            .has_one_weight = run->parts == 1};
    for (int part = 0; part < run->parts; part++)
        job.weights[part] = (float)run->kept[part];
    return device_stages.project(&run->rays, volumes[AHEAD], residual, error) &&
           arrays_mix(run, (struct mix){residual, residual, run->sinograms[MEASURED], .count = run->pixels},
                      1, -1, error) &&
           arrays_sum_squares(run, residual, &run->last.residual, error) &&
           arrays_mix(run, (struct mix){residual, residual, dual, .count = run->pixels}, 1, -1, error) &&
           precondition(run, residual, dual, DATA_SHARE / (step * run->norm), error) &&
           arrays_backproject(run, dual, volumes[GRADIENT], error) && device_stages.vary(&job, error);
}

const struct method tv_method = {.sinograms = 3,
                                 .volumes = VOLUME_COUNT,
                                 .projections = 1,
                                 .backprojections = 1,
                                 .begin = begin,
                                 .preparations = POWER_ITERATIONS,
                                 .prepare = prepare,
                                 .iterate = iterate};
