/* Times each kernel of one kind of device with the data already on it, and checks what it made.
 * Prints a JSON object a line; "chosen" marks the kernel that auto takes for a job of that many slices. */
#include <stdlib.h>
#include <string.h>

#include "gpu/heat.h"
#include "gpu/reference.h"
#include "gpu/trial.h"
#include "proto/flags.h"

#define MOST_RUNS 99

struct options {
    int64_t columns, frames, slices, threads, runs, samples;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"columns", FIELD_INTEGER, AT(columns), "2048", 1, MAX_COLUMNS, .help = "Detector width"},
    {"angles", FIELD_INTEGER, AT(frames), "2048", 1, MAX_JOB_FRAMES, .help = "Views"},
    {"slices", FIELD_INTEGER, AT(slices), "auto", 1, MAX_SLAB_SLICES, .help = "Slices in the slab"},
    {"threads", FIELD_INTEGER, AT(threads), "1", 1, 1024, .help = "Host threads"},
    {"runs", FIELD_INTEGER, AT(runs), "7", 1, MOST_RUNS, .help = "Runs, of which the median counts"},
    {"samples", FIELD_INTEGER, AT(samples), "200", 1, 1e9, .help = "Voxels to check against float64"},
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

static bool time_kernel(struct trial *trial, const struct heat *heat, int index,
                        const struct kernel_info *kernel, const struct options *options,
                        struct error *error) {
    const int64_t slices = min64(options->slices > 0 ? options->slices : kernel->most,
                                 device_slab_limit(&trial->slab.recipe, index));
    double chain_s[MOST_RUNS], kernel_s[MOST_RUNS];
    struct offer offer;
    trial->slab.recipe.slices.end = slices;
    if (!heat_offer(heat, &trial->slab.recipe, &offer, error))
        return false;
    trial_poison(trial);
    for (int64_t run = -1; run < options->runs; run++) {
        if (!trial_run(trial, index, slices, error))
            return false;
        chain_s[max64(run, 0)] = trial->slab.chain_s / (double)slices;
        kernel_s[max64(run, 0)] = trial->slab.kernel_s / (double)slices;
    }
    const double wrong =
        reference_error(&trial->slab, slices - 1, trial->slab.out[slices - 1], options->samples);
    const double updates = recipe_updates(&trial->slab.recipe);
    const double chain = median(chain_s, options->runs), alone = median(kernel_s, options->runs);
    printf("{\"kernel\": \"%s\", \"slices\": %ld, \"chain_ms\": %.4g, \"chain_gups\": %.5g, "
           "\"kernel_ms\": %.4g, \"kernel_gups\": %.5g, \"error\": %.2g, \"chosen\": %s}\n",
           kernel->name, slices, 1e3 * chain, 1e-9 * updates / chain, 1e3 * alone, 1e-9 * updates / alone,
           wrong, offer.kernel == index ? "true" : "false");
    return isfinite(wrong) || fail(error, STATUS_DEVICE, "%s left voxels unwritten", kernel->name);
}

static bool time_kernels(const struct options *options, json_t *changes, struct error *error) {
    struct device_info info;
    struct heat heat;
    if (!device_open(&(struct device_config){0, (int)options->threads, -1}, &info, error))
        return false;
    const double start = now_s();
    if (!heat_up(&heat, &info, error))
        return false;
    fprintf(stderr, "%s: heat-up took %.3f s\n", info.model, now_s() - start);
    const struct trial_shape shape = {options->columns, options->frames, MAX_SLAB_SLICES, PIXEL_UINT16, true};
    struct settings settings = trial_settings(&shape);
    if (!fields_update(settings_table, &settings, changes, "setting", error))
        return false;
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    const struct kernel_info *kernels;
    struct error unsuited;
    for (int i = 0; ok && i < device_kernels(&kernels); i++)
        if (kernel_serves(&kernels[i], &settings, &unsuited) &&
            (strcmp(settings.kernel, "auto") == 0 || strcmp(settings.kernel, kernels[i].name) == 0))
            ok = time_kernel(&trial, &heat, i, &kernels[i], options, error);
    trial_close(&trial);
    device_close();
    return ok;
}

int main(int argc, char **argv) {
    struct options options;
    struct settings settings;
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL}, {"Settings:", settings_table, &settings, NULL}, {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    bool ok = flags_parse(&line, argc, argv, &error);
    if (ok && line.wants_help)
        flags_print_help(&line, stdout);
    else
        ok = ok && time_kernels(&options, groups[1].given, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.text);
    flags_free(&line);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
