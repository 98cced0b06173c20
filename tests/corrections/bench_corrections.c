/* What zingers, rings and phase retrieval add to a slice, with the data already on the device. The slab is
 * from the middle of a tall scan, so it has its whole halo. Prints one JSON object. */
#include <stdlib.h>

#include "gpu/worker/offer.h"
#include "gpu/worker/trial.h"
#include "tests/kernels/bench_main.h"

#define SCAN_ROWS 20000

struct options {
    int64_t columns, frames, slices, threads, runs;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"width", FIELD_INTEGER, AT(columns), "2048", 1, MAX_COLUMNS, .help = "Detector width"},
    {"angles", FIELD_INTEGER, AT(frames), "2048", 1, MAX_JOB_FRAMES, .help = "Views"},
    {"slices", FIELD_INTEGER, AT(slices), "128", 1, MAX_SLAB_SLICES, .help = "Most slices in the slab"},
    {"threads", FIELD_INTEGER, AT(threads), "1", 1, 1024, .help = "Host threads"},
    {"runs", FIELD_INTEGER, AT(runs), "3", 1, 99, .help = "Runs, of which the mean counts"},
    {0},
};

/* Flags change these. */
static const char usual[] =
    "{\"zingers\": 0.2, \"rings\": \"vo\", \"delta_beta\": 500, \"energy\": \"25keV\", "
    "\"distance\": \"50mm\", \"pixel_size\": \"0.65um\"}";

struct bench {
    struct options options; /* first, so that the flags' target is the bench */
    struct heat heat;
    struct trial trial;
};

struct timing {
    double chain_ms, before_kernel_ms;
    int64_t slices;
    int halo;
};

void report_progress(void) {}

static bool time_settings(struct bench *bench, struct settings settings, struct timing *timing,
                          struct error *error) {
    struct slab *slab = &bench->trial.slab;
    struct scan_shape scan = slab->recipe.scan;
    struct offer offer;
    const struct arc half_turn = {0, M_PI, 0};
    scan.rows = SCAN_ROWS;
    if (!recipe_begin(&slab->recipe, &settings, &scan, error) ||
        !recipe_finish(&slab->recipe, settings.center, (struct arcs){half_turn, half_turn}, error) ||
        !offer_for(&bench->heat, &slab->recipe, &offer, error))
        return false;
    *timing = (struct timing){.slices = min64(bench->options.slices, offer.most),
                              .halo = slab->recipe.corrections.halo};
    const int64_t first = (slab->recipe.slices.end - timing->slices) / 2;
    for (int64_t run = -1; run < bench->options.runs; run++) {
        if (!trial_run_range(&bench->trial, offer.kernel, (struct range){first, first + timing->slices},
                             error))
            return false;
        const double share = run < 0 ? 0 : 1e3 / (double)(timing->slices * bench->options.runs);
        timing->chain_ms += share * slab->chain_s;
        timing->before_kernel_ms += share * (slab->chain_s - slab->kernel_s);
    }
    return true;
}

static bool compare(struct bench *bench, struct settings plain, json_t *changes, struct error *error) {
    struct settings all = plain;
    json_t *defaults = json_loads(usual, 0, NULL);
    const bool ok = fields_update(settings_table, &all, defaults, "setting", error) &&
                    fields_update(settings_table, &all, changes, "setting", error);
    json_decref(defaults);
    struct settings zingers = plain, rings = all, phase = all, roll = plain;
    roll.detector_roll = 1;
    zingers.zingers = all.zingers;
    rings.zingers = rings.delta_beta = phase.zingers = NAN;
    phase.rings = STRIPES_NONE;
    const struct settings cases[] = {plain, all, zingers, rings, phase, roll};
    struct timing t[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!ok || !time_settings(bench, cases[i], &t[i], error))
            return false;
    printf("{\"added_ms\": %.3f, \"plain_ms\": %.3f, \"corrected_ms\": %.3f, \"slices\": %ld, \"halo_rows\": "
           "%d, "
           "\"zingers_alone_ms\": %.3f, \"rings_alone_ms\": %.3f, \"paganin_alone_ms\": %.3f, \"roll_ms\": "
           "%.3f}\n",
           t[1].chain_ms - t[0].chain_ms, t[0].chain_ms, t[1].chain_ms, t[1].slices, t[1].halo,
           t[2].before_kernel_ms - t[0].before_kernel_ms, t[3].before_kernel_ms - t[0].before_kernel_ms,
           t[4].before_kernel_ms - t[0].before_kernel_ms, t[5].chain_ms - t[0].chain_ms);
    return true;
}

static bool measure(void *given, json_t *changes, struct error *error) {
    struct bench *bench = given;
    struct device_info info;
    const struct options *options = &bench->options;
    if (!device_open(&(struct device_config){0, (int)options->threads, -1}, &info, error))
        return false;
    const struct trial_shape shape = {options->columns, options->frames, MAX_SLAB_SLICES, PIXEL_UINT16, true};
    const struct settings plain = trial_settings(&shape, GEOMETRY_PARALLEL);
    const bool ok = heat_up(&bench->heat, &info, error) && trial_open(&bench->trial, &shape, &plain, error) &&
                    compare(bench, plain, changes, error);
    trial_close(&bench->trial);
    device_close();
    return ok;
}

int main(int argc, char **argv) {
    static struct bench bench;
    return bench_main(measure, option_fields, &bench, argc, argv);
}
