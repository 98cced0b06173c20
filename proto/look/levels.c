/* What the detector's two sides show: air, whose level should be steady at 1, or an overhanging sample. */
#include "proto/look/parts.h"

/* The scan is averaged in this many stretches of frames. */
#define STRETCHES 12
/* Bins at a side, which are air if they are level to within this share of the sample's attenuation. */
#define SIDE_BINS 4
#define LEVEL_SHARE 0.04F
/* A round sample that just fills the field has an eighth of its greatest attenuation in the last bin. */
#define OVERHANG_SHARE 0.22F
#define FAINTEST_SAMPLE 0.02F
#define AIR_TOLERANCE 0.07F
#define FLICKER_TOLERANCE 0.03F
#define IMPOSSIBLE_TRANSMISSION 1.5F

struct profiles {
    float whole[GLIMPSE_BINS], stretches[STRETCHES][GLIMPSE_BINS]; /* attenuation */
    float noise, stretch_noise, peak;
    int edges[2]; /* the outermost bins that have a value */
    bool is_air[2];
    float air; /* NaN if neither side is */
};

/* The logarithm of a mean, since the mean of logarithms is too high where counts are few. */
static void find_profiles(const struct looking *looking, int row, struct profiles *profiles) {
    float sums[STRETCHES + 1][GLIMPSE_BINS] = {{0}}, counts[STRETCHES + 1][GLIMPSE_BINS] = {{0}};
    for (int i = 0; i < looking->frames; i++) {
        const float *line = glimpse_line(looking->glimpse, STACK_PROJECTIONS, i, row);
        const int stretch = i * STRETCHES / looking->frames;
        for (int k = 0; !looking->out[STACK_PROJECTIONS][i] && k < looking->bins; k++) {
            sums[stretch][k] += isnan(line[k]) ? 0 : line[k];
            counts[stretch][k] += isnan(line[k]) ? 0.0F : 1.0F;
        }
    }
    for (int stretch = 0; stretch <= STRETCHES; stretch++)
        for (int k = 0; k < looking->bins; k++) {
            const float mean = sums[stretch][k] / counts[stretch][k];
            (stretch < STRETCHES ? profiles->stretches[stretch] : profiles->whole)[k] =
                looking->has_light ? attenuation_of(mean) : mean;
            sums[STRETCHES][k] += sums[stretch][k];
            counts[STRETCHES][k] += counts[stretch][k];
        }
    profiles->noise = noise_of(looking, profiles->whole, looking->bins);
    profiles->stretch_noise =
        fmaxf(profiles->noise, noise_of(looking, profiles->stretches[0], looking->bins));
    profiles->peak = quantile(looking, profiles->whole, looking->bins, 0.98);
    int *edges = profiles->edges;
    for (edges[0] = 0; edges[0] < looking->bins && isnan(profiles->whole[edges[0]]);)
        edges[0]++;
    for (edges[1] = looking->bins - 1; edges[1] > edges[0] && isnan(profiles->whole[edges[1]]);)
        edges[1]--;
}

/* The bin that is `depth` in from a side. */
static int bin_at(const struct profiles *profiles, int side, int depth) {
    return profiles->edges[side] + (side ? -depth : depth);
}

static float side_mean(const struct profiles *profiles, const float *line, int side, int depth, int count) {
    return mean_of(line + bin_at(profiles, side, side ? depth + count - 1 : depth), count);
}

/* Level in the mean, and in each stretch too: a part of the sample that passes by is not. */
static bool is_level(const struct profiles *profiles, int side) {
    const float outer = side_mean(profiles, profiles->whole, side, 0, 2);
    const float allowed = LEVEL_SHARE * (profiles->peak - outer) + 1e-3F;
    bool level = fabsf(side_mean(profiles, profiles->whole, side, SIDE_BINS - 1, 2) - outer) <=
                 allowed + 3 * profiles->noise;
    for (int i = 0; i < STRETCHES; i++)
        level &= !(fabsf(side_mean(profiles, profiles->stretches[i], side, SIDE_BINS - 1, 2) -
                         side_mean(profiles, profiles->stretches[i], side, 0, 2)) >
                   2 * allowed + 5 * profiles->stretch_noise);
    return level;
}

/* Noise differs between two halves of the air, and flicker does not. */
static float flicker_of(const struct looking *looking, int row, const struct profiles *profiles) {
    const bool *air = profiles->is_air;
    float *common = looking->series[0], *apart = looking->series[1];
    for (int i = 0; i < looking->frames; i++) {
        const float *line = glimpse_line(looking->glimpse, STACK_PROJECTIONS, i, row);
        float halves[2] = {0, 0};
        for (int side = 0; side < 2; side++)
            for (int depth = 0; air[side] && depth < SIDE_BINS; depth++)
                halves[air[!side] ? side : depth % 2] += line[bin_at(profiles, side, depth)];
        common[i] = looking->out[STACK_PROJECTIONS][i] ? NAN : halves[0] + halves[1];
        apart[i] = looking->out[STACK_PROJECTIONS][i] ? NAN : halves[0] - halves[1];
    }
    /* Four tenths of normal values lie within 1.28 standard deviations above the median. The brighter ones
     * count, since a corner of the sample that passes only darkens. */
    const int count = looking->frames;
    const float usual = quantile(looking, common, count, 0.5),
                spread = quantile(looking, common, count, 0.9) - usual;
    const float noise = (quantile(looking, apart, count, 0.9) - quantile(looking, apart, count, 0.1)) / 2;
    return spread > (2 + 30 / (float)count) * noise ? spread / 1.28F / usual : 0;
}

static void find_air(const struct looking *looking, struct profiles *profiles) {
    /* Nothing is clearer than air. */
    const float clearest = quantile(looking, profiles->whole, looking->bins, 0.02);
    const float slack = 0.1F * (profiles->peak - clearest) + 4 * profiles->noise + 0.01F;
    profiles->air = NAN;
    for (int side = 0; side < 2; side++) {
        const float level = side_mean(profiles, profiles->whole, side, 0, SIDE_BINS);
        profiles->is_air[side] = is_level(profiles, side) && level < clearest + slack;
        profiles->air = profiles->is_air[side] ? fminf(profiles->air, level) : profiles->air;
    }
}

/* `zero` is the attenuation of air in the scan, and `sample` the sample's greatest above that. */
static bool overhangs(const struct looking *looking, const struct profiles *profiles, int side, float zero,
                      float sample) {
    if (profiles->is_air[side] || !(sample > FAINTEST_SAMPLE + 5 * profiles->noise))
        return false;
    for (int i = 0; i < STRETCHES; i++) {
        const float *line = profiles->stretches[i];
        const float own_zero =
            profiles->is_air[!side] ? side_mean(profiles, line, !side, 0, SIDE_BINS) : zero;
        const float peak = fmaxf(sample, quantile(looking, line, looking->bins, 0.98) - own_zero);
        /* One bin alone may be a bad pixel. */
        const float edge = fminf(line[bin_at(profiles, side, 0)], line[bin_at(profiles, side, 1)]);
        if (edge - own_zero > OVERHANG_SHARE * peak + 4 * profiles->stretch_noise)
            return true;
    }
    return false;
}

/* The beam is the same for all rows, so the row that finds least fault with it is believed. */
void judge_levels(struct looking *looking) {
    struct look *look = looking->look;
    struct profiles rows[GLIMPSE_ROWS];
    int count = 0;
    float air = NAN, air_noise = 0, flicker = NAN, clearest = 0, peak = NAN;
    for (int row = 0; row < looking->rows; row++) {
        struct profiles *profiles = &rows[count];
        find_profiles(looking, row, profiles);
        if (profiles->edges[1] - profiles->edges[0] < LEAST_BINS - 1)
            continue;
        count++;
        find_air(looking, profiles);
        peak = fmaxf(peak, profiles->peak);
        clearest =
            fminf(clearest, quantile(looking, profiles->whole, looking->bins, 0.1) + 3 * profiles->noise);
        if (!isnan(profiles->air) && looking->has_light)
            flicker = fminf(flicker, flicker_of(looking, row, profiles));
        if (isnan(air) || fabsf(profiles->air) < fabsf(air)) {
            air = profiles->air;
            air_noise = profiles->noise;
        }
    }
    const float zero = isnan(air) ? clearest : air;
    bool sides[2] = {false, false};
    for (int i = 0; i < 2 * count; i++)
        sides[i % 2] |= overhangs(looking, &rows[i / 2], i % 2, zero, peak - zero);
    look->overhang = sides[0] && sides[1] ? OVERHANG_BOTH
                     : sides[0]           ? OVERHANG_LEFT
                     : sides[1]           ? OVERHANG_RIGHT
                                          : OVERHANG_NONE;
    if (!looking->has_light || looking->glimpse->settings.normalize != NORMALIZE_NONE ||
        looking->glimpse->is_steadied)
        return;
    if (expf(-clearest) > IMPOSSIBLE_TRANSMISSION)
        look->impossible = expf(-clearest);
    else if (fabsf(air) > AIR_TOLERANCE + 3 * air_noise)
        look->air = air;
    look->flicker = flicker > FLICKER_TOLERANCE ? flicker : 0;
}
