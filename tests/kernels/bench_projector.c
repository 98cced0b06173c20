/* Times a projector and its transpose with the arrays on the device, and checks both. Prints a JSON object.
 */
#include "gpu/worker/projector_trial.h"
#include "tests/kernels/bench_main.h"

struct options {
    int64_t columns, frames, slices, threads, runs, samples;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"columns", FIELD_INTEGER, AT(columns), "2048", 1, MAX_COLUMNS, .help = "Of the detector and the volume"},
    {"angles", FIELD_INTEGER, AT(frames), "2048", 1, MAX_JOB_FRAMES, .help = "Views"},
    {"slices", FIELD_INTEGER, AT(slices), "32", 1, MAX_COLUMNS,
     .help = "And detector rows; at most 128 where they match"},
    {"threads", FIELD_INTEGER, AT(threads), "1", 1, 1024, .help = "Host threads"},
    {"runs", FIELD_INTEGER, AT(runs), "3", 0, 99, .help = "Runs after the first, of which the best counts"},
    {"samples", FIELD_INTEGER, AT(samples), "20", 1, 1e9, .help = "Pixels to check against float64"},
    {0},
};

void report_progress(void) {}

static bool time_projector(void *given, json_t *changes, struct error *error) {
    const struct options *options = given;
    const int64_t side = options->columns;
    struct projector_trial trial = {{options->slices, side, side, options->frames, options->slices, side},
                                    projector_trial_settings(GEOMETRY_PARALLEL, side),
                                    .samples = options->samples,
                                    .runs = (int)options->runs};
    struct device_info info;
    if (!fields_update(settings_table, &trial.settings, changes, "setting", error) ||
        !device_open(&(struct device_config){0, (int)options->threads, -1}, &info, error))
        return false;
    const struct kernel_info *kernels;
    for (int i = 0; i < device_kernels(&kernels); i++)
        trial.kernel = kernels[i].missing ? trial.kernel : i;
    const bool ok = projector_trial_run(&trial, error);
    const double slices = (double)options->slices,
                 giga = 1e-9 * slices * (double)(side * side * options->frames);
    if (ok)
        printf("{\"forward_ms\": %.4g, \"transposed_ms\": %.4g, \"forward_gups\": %.4g, \"transposed_gups\": "
               "%.4g, \"error\": %.2g, \"mismatch\": %.2g}\n",
               1e3 * trial.forward_s / slices, 1e3 * trial.transposed_s / slices, giga / trial.forward_s,
               giga / trial.transposed_s, trial.error, trial.mismatch);
    device_close();
    return ok;
}

int main(int argc, char **argv) {
    struct options options;
    return bench_main(time_projector, option_fields, &options, argc, argv);
}
