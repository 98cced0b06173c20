/* Times each kernel of one kind of device with the data already on it, and checks what it made.
 * Prints a JSON object a line; "chosen" marks the kernel that auto takes for a job of that many slices.
 * Cones, whose detector is square, and iterative methods are timed with that kernel alone. */
#include <stdlib.h>
#include <string.h>

#include "gpu/methods/method.h"
#include "gpu/worker/offer.h"
#include "gpu/worker/reference.h"
#include "gpu/worker/trial.h"
#include "proto/plan/domain.h"
#include "proto/plan/geometry.h"
#include "proto/plan/poses.h"
#include "tests/kernels/bench_main.h"

#define MOST_RUNS 99

struct options {
    int64_t columns, frames, slices, threads, runs, samples, turns;
    int64_t gpu_memory;
    bool irregular, whole, poses;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"columns", FIELD_INTEGER, AT(columns), "2048", 1, MAX_COLUMNS, .help = "Detector width"},
    {"angles", FIELD_INTEGER, AT(frames), "2048", 1, MAX_JOB_FRAMES, .help = "Views"},
    {"slices", FIELD_INTEGER, AT(slices), "auto", 1, MAX_SLAB_SLICES, .help = "Slices in the slab"},
    {"threads", FIELD_INTEGER, AT(threads), "1", 1, 1024, .help = "Host threads"},
    {"runs", FIELD_INTEGER, AT(runs), "7", 1, MOST_RUNS, .help = "Runs, of which the median counts"},
    {"samples", FIELD_INTEGER, AT(samples), "200", 1, 1e9, .help = "Voxels to check against float64"},
    {"gpu_memory", FIELD_BYTES, AT(gpu_memory), "auto", 2 * GIB, 0x1p48, .help = "As the daemon's"},
    {"irregular", FIELD_BOOL, AT(irregular), "false", .help = "Move each angle by up to half a step"},
    {"turns", FIELD_INTEGER, AT(turns), "1", 1, 60, .help = "Of a helix, each with that many views"},
    {"poses", FIELD_BOOL, AT(poses), "false", .help = "Give a cone as poses, each of them shaken"},
    {"whole", FIELD_BOOL, AT(whole), "false",
     .help = "Only the kernel and the slab that a whole volume gets"},
    {0},
};

void report_progress(void) {}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, compare);
    return values[count / 2];
}

struct timing {
    int64_t slices;
    double chain_s, kernel_s; /* for one slice, and one iteration */
    double error;
};

/* A cone's slabs differ in their rows, so a run makes all of them. The last is checked. */
static bool time_runs(struct trial *trial, int kernel, const struct options *options, struct timing *timing,
                      struct error *error) {
    struct slab *slab = &trial->slab;
    const struct recipe *recipe = &slab->recipe;
    const int64_t all = !geometry_of(recipe)->slices_are_rows ? recipe->slices.end : timing->slices;
    const double share = 1 / (double)(all * max64(1, recipe->settings.iterations));
    double chain_s[MOST_RUNS + 1] = {0}, kernel_s[MOST_RUNS + 1] = {0};
    trial_poison(trial);
    const int64_t halo = geometry_of(recipe)->slices_are_rows ? recipe->domain.halo : 0; /* on both sides */
    for (int64_t run = 0; run <= options->runs; run++)
        for (int64_t first = 0; first < all; first += timing->slices) {
            if (!trial_run_range(trial, kernel,
                                 (struct range){halo + first, halo + min64(all, first + timing->slices)},
                                 error))
                return false;
            chain_s[run] += share * slab->chain_s;
            kernel_s[run] += share * slab->kernel_s;
        }
    timing->chain_s = median(chain_s + 1, options->runs);
    timing->kernel_s = median(kernel_s + 1, options->runs);
    return true;
}

/* Against float64, in the last slab's last slice, or a cone's middle one. Iterations have no reference here,
 * and count as right if they are finite. */
static bool check(struct trial *trial, int kernel, int64_t samples, struct timing *timing,
                  struct error *error) {
    struct slab *slab = &trial->slab;
    const struct recipe *recipe = &slab->recipe;
    const int64_t middle = recipe->slices.end / 2;
    if (!geometry_of(recipe)->slices_are_rows &&
        !trial_run_range(trial, kernel, (struct range){middle, middle + 1}, error))
        return false;
    const int64_t slice = slab->slices.end - 1;
    const float *made = slab->out[slice - slab->slices.first];
    timing->error = reference_error(slab, slice, made, method_of(recipe)->iterate ? 0 : samples);
    return isfinite(timing->error) || fail(error, STATUS_DEVICE, "some voxels were left unwritten");
}

static bool time_kernel(struct trial *trial, const struct heat *heat, int index,
                        const struct kernel_info *kernel, const struct options *options,
                        struct error *error) {
    struct recipe *recipe = &trial->slab.recipe;
    struct offer offer;
    if (!offer_for(heat, recipe, &offer, error))
        return false;
    const bool plain = !options->whole && !method_has_arrays(recipe) && geometry_of(recipe)->slices_are_rows;
    const int64_t wanted = options->slices > 0 ? options->slices : plain ? kernel->most : offer.most;
    struct timing timing = {
        .slices = min64(wanted, method_has_arrays(recipe) ? offer.most : device_slab_limit(recipe, index))};
    if (plain) {
        recipe->slices.end = timing.slices;
        offer_for(heat, recipe, &offer, error);
    } else if (offer.kernel != index) {
        return true;
    }
    if (!time_runs(trial, index, options, &timing, error) ||
        !check(trial, index, options->samples, &timing, error))
        return false;
    const double giga = 1e-9 * recipe_updates(recipe);
    printf(
        "{\"kernel\": \"%s\", \"slices\": %ld, \"chain_ms\": %.4g, \"chain_gups\": %.5g, \"chosen\": %s",
        recipe_uses_kernel(recipe) ? kernel->name : setting_choice("projector", recipe->settings.projector),
        timing.slices, 1e3 * timing.chain_s, giga / timing.chain_s, offer.kernel == index ? "true" : "false");
    if (method_of(recipe)->iterate)
        printf(", \"solved_slices\": %ld", range_count(domain_slices_for(recipe, trial->slab.slices)));
    else
        printf(", \"kernel_ms\": %.4g, \"kernel_gups\": %.5g, \"error\": %.2g", 1e3 * timing.kernel_s,
               giga / timing.kernel_s, timing.error);
    puts("}");
    return true;
}

static bool make_motion(const struct options *options, struct settings *settings, int64_t frames,
                        struct motion *motion, struct error *error) {
    static double angles_rad[MAX_JOB_FRAMES], poses[MAX_JOB_FRAMES][POSE_NUMBERS];
    const double source = settings->source_axis / settings->pixel_size;
    for (int64_t i = 0; i < frames; i++) {
        const double angle = angles_rad[i] = 2 * M_PI * (double)i / (double)options->frames, c = cos(angle),
                     s = sin(angle);
        const double pose[] = {source * s, -source * c, 0, 0, 0, 0, c, s, 0, 0, 0, 1};
        for (int k = 0; k < POSE_NUMBERS; k++)
            poses[i][k] = pose[k] + (k < 6 ? 3 : 0.01) * sin(7.3 * (double)(i * (k + 1)));
    }
    *motion = (struct motion){options->poses || options->turns > 1 ? angles_rad : NULL, NULL,
                              options->poses ? poses[0] : NULL};
    settings->center = options->poses ? NAN : settings->center;
    return !options->poses || poses_angles(poses[0], frames, angles_rad, error);
}

static bool open_trial(struct trial *trial, const struct options *options, json_t *changes,
                       struct error *error) {
    struct trial_shape shape = {options->columns, options->frames, MAX_SLAB_SLICES, PIXEL_UINT16, true};
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    memset(trial, 0, sizeof *trial);
    if (!fields_update(settings_table, &settings, changes, "setting", error))
        return false;

    shape.slices = geometries[geometry_for(&settings, options->poses)]->slices_are_rows ? shape.slices
                                                                                        : options->columns;
    shape.frames = min64(MAX_JOB_FRAMES, shape.frames * options->turns);
    settings.slices = options->turns > 1 ? options->columns : settings.slices;
    struct motion motion;
    if (!make_motion(options, &settings, shape.frames, &motion, error) ||
        !trial_open_moving(trial, &shape, &settings, motion, error))
        return false;
    for (int64_t i = 1; options->irregular && i < options->frames; i++)
        trial->angles_rad[i] += fmod((double)(i * i) * M_SQRT2, 1) * M_PI_2 / (double)options->frames;
    return true;
}

static bool time_kernels(void *given, json_t *changes, struct error *error) {
    const struct options *options = given;
    struct device_info info;
    struct heat heat;
    if (!device_open(&(struct device_config){0, (int)options->threads, options->gpu_memory}, &info, error))
        return false;
    const double start = now_s();
    if (!heat_up(&heat, &info, error))
        return false;
    fprintf(stderr, "%s: heat-up took %.3f s\n", info.model, now_s() - start);
    struct trial trial;
    bool ok = open_trial(&trial, options, changes, error);
    const struct settings settings = trial.slab.recipe.settings;
    const struct kernel_info *kernels;
    struct error unsuited;
    for (int i = 0; ok && i < device_kernels(&kernels); i++)
        if (kernel_serves(&kernels[i], &trial.slab.recipe, &unsuited) &&
            (strcmp(settings.kernel, "auto") == 0 || strcmp(settings.kernel, kernels[i].name) == 0))
            ok = time_kernel(&trial, &heat, i, &kernels[i], options, error);
    trial_close(&trial);
    device_close();
    return ok;
}

int main(int argc, char **argv) {
    struct options options;
    return bench_main(time_kernels, option_fields, &options, argc, argv);
}
