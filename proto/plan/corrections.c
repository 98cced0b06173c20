#include "proto/plan/corrections.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WAVELENGTH_M_KEV 1.23984198e-9
/* Paganin's kernel falls by e over the root of its area, and is cut off after this many such lengths. */
#define HALO_LENGTHS 6
#define MAX_HALO 8192
#define LARGEST_COEFFICIENT 1e6

static bool plan_phase(struct corrections *plan, const struct settings *settings, struct error *error) {
    plan->phase = !isnan(settings->delta_beta);
    if (!plan->phase)
        return true;
    const bool cone = settings->beam == BEAM_CONE;
    const double distance = cone && isnan(settings->distance)
                                ? settings->source_detector - settings->source_axis
                                : settings->distance;
    if (cone && settings->pixel_height != settings->pixel_size)
        return fail(error, STATUS_UNSUPPORTED,
                    "delta_beta needs square pixels, but pixel_height is not pixel_size");
    const char *missing = isnan(settings->energy)       ? "energy, such as 25keV"
                          : isnan(distance)             ? "distance, such as 50mm"
                          : isnan(settings->pixel_size) ? "pixel_size, such as 0.65um"
                                                        : NULL;
    if (missing)
        return fail(error, STATUS_INVALID, "delta_beta needs %s", missing);
    const double pixel = settings->pixel_size * plan->bin, wavelength = WAVELENGTH_M_KEV / settings->energy;
    /* By Fresnel's scaling, a cone is a parallel beam with both the pixel and the distance demagnified. */
    const double magnification = cone ? settings->source_detector / settings->source_axis : 1;
    plan->phase_area =
        magnification * settings->delta_beta * wavelength * distance / (4 * M_PI * pixel * pixel);
    const double halo = ceil(HALO_LENGTHS * sqrt(plan->phase_area));
    if (halo > MAX_HALO)
        return fail(error, STATUS_LIMIT,
                    "phase retrieval would reach over %.0f pixels, and the limit is %d: check delta_beta, "
                    "energy, distance and pixel_size, or set bin",
                    halo, MAX_HALO);
    plan->halo = (int)halo;
    return true;
}

static bool plan_hardening(struct corrections *plan, const char *text, struct error *error) {
    if (strcmp(text, "none") == 0)
        return true;
    for (const char *at = text; plan->hardening_terms < MAX_HARDENING_TERMS;) {
        char *rest;
        const double value = strtod(at, &rest);
        if (rest == at || !(fabs(value) <= LARGEST_COEFFICIENT))
            break;
        plan->hardening[plan->hardening_terms++] = (float)value;
        if (*rest == 0)
            return true;
        if (*rest != ',')
            break;
        at = rest + 1;
    }
    return fail(error, STATUS_INVALID,
                "beam_hardening must be none or 1 to %d numbers within %g of zero, such as 1,0.05, not '%s'",
                MAX_HARDENING_TERMS, LARGEST_COEFFICIENT, text);
}

static bool check_odd(const char *name, int64_t value, struct error *error) {
    return value % 2 == 1 || fail(error, STATUS_INVALID, "%s is %" PRId64 ", but must be odd", name, value);
}

bool corrections_plan(struct corrections *plan, const struct settings *settings,
                      const struct scan_shape *scan, struct error *error) {
    const int64_t columns = range_count(settings->columns) / settings->bin;
    const bool uses_flats = settings->values == VALUES_COUNTS && isnan(settings->white);
    if (columns == 0)
        return fail(error, STATUS_INVALID, "bin is %" PRId64 ", but only %" PRId64 " columns are in use",
                    settings->bin, range_count(settings->columns));
    if (uses_flats && settings->flats_before > scan->flats)
        return fail(error, STATUS_INVALID, "flats_before is %" PRId64 ", but the scan has %" PRId64 " flats",
                    settings->flats_before, scan->flats);
    *plan = (struct corrections){
        .bin = (int)settings->bin,
        .scan_rows = (int)scan->rows,
        .columns = (int)columns,
        .pitch = (int)round_up(columns, LINE_ALIGNMENT),
        .center_slope = (float)settings->center_slope,
        .center_row = (float)settings->center_row,
        .flats_drift = uses_flats && settings->flats_before > 0 && settings->flats_before < scan->flats,
        .zinger_ratio = isnan(settings->zingers) ? 0 : (float)(1 + settings->zingers),
        .rings = settings->rings,
        .rings_size = (int)settings->rings_size,
        .rings_large_size = (int)settings->rings_large_size,
        .rings_levels = (int)settings->rings_levels,
        .rings_snr = (float)settings->rings_snr,
        .rings_sigma = (float)settings->rings_sigma,
    };
    if (!check_odd("rings_size", settings->rings_size, error) ||
        !check_odd("rings_large_size", settings->rings_large_size, error) ||
        !plan_phase(plan, settings, error) || !plan_hardening(plan, settings->beam_hardening, error))
        return false;
    plan->any = columns != scan->columns || plan->center_slope != 0 || plan->flats_drift ||
                plan->zinger_ratio > 0 || plan->phase || plan->hardening_terms > 0 ||
                plan->rings != STRIPES_NONE;
    return true;
}

struct range corrections_rows(const struct corrections *plan, struct range sinograms) {
    return (struct range){max64(0, (sinograms.first - plan->halo) * plan->bin),
                          min64(plan->scan_rows, (sinograms.end + plan->halo) * plan->bin)};
}

struct range corrections_widest_run(const struct corrections *plan, int64_t sinograms) {
    const int64_t first = clamp64(divide_up(plan->scan_rows, plan->bin) - sinograms, 0, plan->halo);
    return (struct range){first, first + sinograms};
}
