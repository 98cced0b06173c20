#include "proto/plan/corrections.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/plan/flats.h"
#include "proto/plan/frame_list.h"

#define WAVELENGTH_M_KEV 1.23984198e-9
/* Paganin's kernel falls by e over the root of its area, and is cut off after this many such lengths. */
#define HALO_LENGTHS 6
#define AIR_SHARE 0.03   /* of the columns, on each side */
#define UNSHARP_SIGMAS 4 /* where its blur is cut off */
#define LEAST_SIGMA 0.1
#define MAX_UNSHARP 100
#define MAX_HALO 8192
#define TURN_TAPS 3 /* on either side */
#define LARGEST_COEFFICIENT 1e6

static bool plan_phase(struct corrections *plan, const struct settings *settings, struct error *error) {
    /* By Fresnel's scaling, a source at a finite distance demagnifies both the pixel and the distance. */
    const double magnification =
        isnan(settings->source_axis) ? 1 : settings->source_detector / settings->source_axis;
    const double distance =
        isnan(settings->distance) ? settings->source_detector - settings->source_axis : settings->distance;
    if (!isnan(settings->pixel_height) && settings->pixel_height != settings->pixel_size)
        return fail(error, STATUS_UNSUPPORTED,
                    "delta_beta needs square pixels, but pixel_height is not pixel_size");
    const char *missing = isnan(settings->energy)       ? "energy, such as 25keV"
                          : isnan(distance)             ? "distance, such as 50mm"
                          : isnan(settings->pixel_size) ? "pixel_size, such as 0.65um"
                                                        : NULL;
    if (missing)
        return fail(error, STATUS_INVALID, "delta_beta needs %s", missing);
    const double pixel = settings->pixel_size * plan->bin, wavelength = WAVELENGTH_M_KEV / settings->energy;
    plan->phase_area =
        magnification * settings->delta_beta * wavelength * distance / (4 * M_PI * pixel * pixel);
    const double halo = ceil(HALO_LENGTHS * sqrt(plan->phase_area));
    if (halo > MAX_HALO)
        return fail(error, STATUS_LIMIT,
                    "phase retrieval would reach over %.0f pixels, and the limit is %d: check delta_beta, "
                    "energy, distance and pixel_size, or set bin",
                    halo, MAX_HALO);
    plan->phase_reach = (int)halo;
    plan->halo += plan->phase_reach;
    return true;
}

static bool plan_unsharp(struct corrections *plan, const struct settings *settings, struct error *error) {
    char *end;
    const double amount = strtod(settings->unsharp, &end);
    const double sigma = end > settings->unsharp && *end == ':' ? strtod(end + 1, &end) : NAN;
    if (*end || !(amount >= 0 && amount <= MAX_UNSHARP && sigma >= LEAST_SIGMA && sigma <= MAX_UNSHARP))
        return fail(error, STATUS_INVALID,
                    "unsharp must be none or AMOUNT:SIGMA, such as 1:1.5, with an amount from 0 to %d and a "
                    "sigma from %g to %d, not '%s'",
                    MAX_UNSHARP, LEAST_SIGMA, MAX_UNSHARP, settings->unsharp);
    plan->unsharp_amount = (float)amount;
    plan->unsharp_sigma = (float)(sigma / plan->bin);
    plan->unsharp_reach = (int)lround(UNSHARP_SIGMAS * sigma / plan->bin);
    plan->halo += plan->unsharp_reach;
    return true;
}

static bool plan_hardening(struct corrections *plan, const struct settings *settings, struct error *error) {
    const char *text = settings->beam_hardening;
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

static bool plan_automatic_air(struct corrections *plan, const struct settings *settings,
                               struct error *error) {
    const int64_t columns = range_count(settings->columns),
                  width = max64(1, llround(AIR_SHARE * (double)columns));
    plan->air[0] = (struct range){0, settings->overhang == OVERHANG_LEFT ? 0 : width};
    plan->air[1] = (struct range){settings->overhang == OVERHANG_RIGHT ? columns : columns - width, columns};
    return settings->overhang != OVERHANG_BOTH ||
           fail(
               error, STATUS_INVALID,
               "normalize air needs open beam, but the sample overhangs both sides: name its columns as air");
}

static bool plan_air(struct corrections *plan, const struct settings *settings, struct error *error) {
    if (strcmp(settings->air, "auto") == 0)
        return plan_automatic_air(plan, settings, error);
    const struct range columns = settings->columns;
    const char *text = settings->air;
    bool inside = true;
    struct range air;
    for (int side = 0; side < 2 && frame_list_next(&text, &air); side++) {
        inside &= range_holds(columns, air);
        plan->air[side] = (struct range){air.first - columns.first, air.end - columns.first};
    }
    return (inside && !*text && text != settings->air) ||
           fail(error, STATUS_INVALID,
                "air must be auto, A:B or A:B,C:D, within columns %" PRId64 ":%" PRId64 ", not '%s'",
                columns.first, columns.end, settings->air);
}

static float largest_row_shift(const struct settings *settings, const double *row_shifts) {
    double largest = 0;
    for (int64_t i = settings->frames.first; row_shifts && i < settings->frames.end; i++)
        largest = fmax(largest, fabs(row_shifts[i]));
    return (float)(largest / (double)settings->bin);
}

void corrections_turn(struct corrections *plan, double roll_rad, double aspect, double column, double row) {
    struct frame_turn *turn = &plan->turn;
    if (roll_rad == 0 && turn->largest_shift == 0)
        return;
    turn->column = (float)column;
    turn->row = (float)row;
    turn->lean = (float)(sin(roll_rad) / aspect);
    turn->squeeze = (float)(1 - cos(roll_rad));
    turn->stretch = (float)(1 / cos(roll_rad) - 1);
    turn->dip = (float)(tan(roll_rad) * aspect);
    const double wide = isnan(column) ? plan->columns : fmax(column, plan->columns - 1 - column),
                 high = fmax(row, (double)plan->scan_rows / plan->bin - row);
    const double lost = fabsf(turn->dip) * (wide + fabsf(turn->lean) * high + TURN_TAPS) +
                        turn->stretch * high + turn->largest_shift;
    turn->lost_rows = (float)lost;
    plan->halo -= turn->reach;
    plan->halo += turn->reach = (int)fmin(plan->scan_rows, ceil(lost) + TURN_TAPS);
    plan->applied |= 1U << CORRECTION_TURN;
}

static bool check_odd(const char *name, int64_t value, struct error *error) {
    return value % 2 == 1 || fail(error, STATUS_INVALID, "%s is %" PRId64 ", but must be odd", name, value);
}

bool corrections_plan(struct corrections *plan, const struct settings *settings,
                      const struct scan_shape *scan, struct error *error) {
    const int64_t columns = range_count(settings->columns) / settings->bin;
    const bool uses_flats = settings_use_flats(settings);
    if (columns == 0)
        return fail(error, STATUS_INVALID, "bin is %" PRId64 ", but only %" PRId64 " columns are in use",
                    settings->bin, range_count(settings->columns));
    if (uses_flats && settings->flats_before > scan->flats)
        return fail(error, STATUS_INVALID, "flats_before is %" PRId64 ", but the scan has %" PRId64 " flats",
                    settings->flats_before, scan->flats);
    if (settings->rings == STRIPES_AUTO && settings->checks == CHECKS_NONE)
        return fail(error, STATUS_INVALID,
                    "rings auto chooses from the look at the scan, so it needs checks all");
    if (settings->normalize == NORMALIZE_MONITOR)
        return fail(error, STATUS_UNSUPPORTED,
                    "normalize monitor is for files that have one, with tomoctl: set normalize air");
    if (settings->normalize != NORMALIZE_AIR && strcmp(settings->air, "auto") != 0)
        return fail(error, STATUS_INVALID, "air applies only to normalize air");
    *plan = (struct corrections){
        .bin = (int)settings->bin,
        .scan_rows = (int)scan->rows,
        .columns = (int)columns,
        .pitch = (int)round_up(columns, LINE_ALIGNMENT),
        .center_slope = (float)settings->center_slope,
        .center_row = (float)settings->center_row,
        .zinger_ratio = zinger_ratio_of(settings),
        .stripes = settings->rings,
        .stripes_size = (int)settings->rings_size,
        .stripes_large_size = (int)settings->rings_large_size,
        .stripes_levels = (int)settings->rings_levels,
        .stripes_snr = (float)settings->rings_snr,
        .stripes_sigma = (float)settings->rings_sigma,
        .turn = {.largest_shift = largest_row_shift(settings, scan->motion.row_shifts),
                 .zero_padding = settings->padding == PADDING_ZERO || settings->filter == FILTER_NONE},
    };
    const struct {
        bool applies, compares_views;
        bool (*plan)(struct corrections *plan, const struct settings *settings, struct error *error);
    } table[CORRECTION_COUNT] = {
        [CORRECTION_FLAT_DRIFT] = {.applies = uses_flats && flats_series(settings, scan->flats) == 2},
        [CORRECTION_AIR] = {.applies = settings->normalize == NORMALIZE_AIR, .plan = plan_air},
        [CORRECTION_ZINGERS] = {.applies = plan->zinger_ratio > 0, .compares_views = true},
        [CORRECTION_CROP_AND_BIN] = {.applies = columns != scan->columns},
        [CORRECTION_UNSHARP] = {.applies = strcmp(settings->unsharp, "none") != 0, .plan = plan_unsharp},
        [CORRECTION_PHASE] = {.applies = !isnan(settings->delta_beta), .plan = plan_phase},
        [CORRECTION_HARDENING] = {.applies = strcmp(settings->beam_hardening, "none") != 0,
                                  .plan = plan_hardening},
        [CORRECTION_STRIPES_SORTING] = {.applies =
                                            plan->stripes == STRIPES_VO || plan->stripes == STRIPES_SORTING,
                                        .compares_views = true},
        [CORRECTION_STRIPES_WAVELET] = {.applies = plan->stripes == STRIPES_WAVELET, .compares_views = true},
        [CORRECTION_SHIFT] = {.applies = plan->center_slope != 0},
    };
    bool ok = check_odd("rings_size", settings->rings_size, error) &&
              check_odd("rings_large_size", settings->rings_large_size, error);
    for (int i = 0; ok && i < CORRECTION_COUNT; i++)
        if (table[i].applies) {
            plan->applied |= 1U << i;
            plan->compares_views |= table[i].compares_views;
            ok = !table[i].plan || table[i].plan(plan, settings, error);
        }
    return ok;
}

struct range corrections_rows(const struct corrections *plan, struct range sinograms) {
    return (struct range){max64(0, (sinograms.first - plan->halo) * plan->bin),
                          min64(plan->scan_rows, (sinograms.end + plan->halo) * plan->bin)};
}

struct range corrections_widest_run(const struct corrections *plan, int64_t sinograms) {
    const int64_t first = clamp64(divide_up(plan->scan_rows, plan->bin) - sinograms, 0, plan->halo);
    return (struct range){first, first + sinograms};
}
