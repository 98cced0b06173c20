/* Finds the flats and darks that are not what they claim, and applies the others. */
#include <string.h>

#include "proto/look/parts.h"
#include "proto/plan/flats.h"

/* These are shares of the beam: the step from a dark to a flat. */
#define LIT_DARK 0.05F
#define UNLIT_FLAT 0.2F
/* A flat is this many times dimmer or brighter than the others of its series. */
#define ODD_FLAT 1.45F
/* Attenuations, from the clearest part of a flat to its darkest. The faint one must look like the sample. */
#define PLAIN_SHADOW 0.4F
#define FAINT_SHADOW 0.08F
#define CELLS 16
#define MOST_VALUES (GLIMPSE_ROWS * GLIMPSE_BINS)

static int count_of(const struct looking *looking, int stack) {
    return (int)looking->glimpse->parts[stack].frames.count;
}

static const float *frame_of(const struct looking *looking, int stack, int frame) {
    return glimpse_line(looking->glimpse, stack, frame, 0);
}

/* Fills `levels` with each frame's mean, and returns a quantile of them. */
static float find_levels(const struct looking *looking, int stack, float *levels, double share) {
    for (int i = 0; i < count_of(looking, stack); i++)
        levels[i] = mean_of(frame_of(looking, stack, i), looking->rows * looking->bins);
    return quantile(looking, levels, count_of(looking, stack), share);
}

/* Of the frames that are not out. False, with `mean` untouched, if there are none. */
static bool mean_frame(const struct looking *looking, int stack, struct range frames, float *mean) {
    float sums[MOST_VALUES] = {0}, counts[MOST_VALUES] = {0};
    const int values = looking->rows * looking->bins;
    bool any = false;
    for (int i = (int)frames.first; i < frames.end; i++) {
        if (looking->out[stack][i])
            continue;
        const float *frame = frame_of(looking, stack, i);
        for (int k = 0; k < values; k++) {
            sums[k] += isnan(frame[k]) ? 0 : frame[k];
            counts[k] += isnan(frame[k]) ? 0.0F : 1.0F;
        }
        any = true;
    }
    for (int k = 0; any && k < values; k++)
        mean[k] = sums[k] / counts[k];
    return any;
}

/* The attenuation of a frame against a flat, in coarse cells, less its mean. Returns its span. */
static float find_shadow(const struct looking *looking, const float *frame, const float *flat, float dark,
                         float shadow[CELLS]) {
    float low = INFINITY, high = -INFINITY;
    for (int cell = 0; cell < CELLS; cell++) {
        const int first = looking->bins * cell / CELLS, count = looking->bins * (cell + 1) / CELLS - first;
        float light = 0, beam = 0;
        for (int at = first; at < looking->rows * looking->bins; at += looking->bins)
            for (int k = at; k < at + count; k++)
                if (!isnan(frame[k] + flat[k])) {
                    light += frame[k] - dark;
                    beam += flat[k] - dark;
                }
        shadow[cell] = beam > 0 ? attenuation_of(light / beam) : NAN;
        low = fminf(low, shadow[cell]);
        high = fmaxf(high, shadow[cell]);
    }
    const float mean = mean_of(shadow, CELLS);
    for (int cell = 0; cell < CELLS; cell++)
        shadow[cell] -= mean;
    return high - low;
}

static bool holds_sample(const struct looking *looking, const float *frame, const float *flat,
                         const float *projection, float dark, float noise) {
    float own[CELLS], sample[CELLS], apart = 0, whole = 0;
    const float span = find_shadow(looking, frame, flat, dark, own) - 8 * noise;
    find_shadow(looking, projection, flat, dark, sample);
    for (int cell = 0; cell < CELLS; cell++)
        if (!isnan(own[cell] + sample[cell])) {
            apart += (own[cell] - sample[cell]) * (own[cell] - sample[cell]);
            whole += sample[cell] * sample[cell];
        }
    return span > PLAIN_SHADOW || (span > FAINT_SHADOW && apart < whole / 4);
}

/* The beam may change between series, so each is judged by one of its own, among the brighter. */
static void judge_series(struct looking *looking, struct range series, float *levels, float dark) {
    float projection[MOST_VALUES] = {0};
    const float usual = quantile(looking, levels + series.first, (int)range_count(series), 0.625);
    int model = (int)series.first;
    while (model < series.end && levels[model] != usual)
        model++;
    if (model == series.end)
        return;
    const float *flat = frame_of(looking, STACK_FLATS, model);
    const bool has_shape =
        looking->bins >= LEAST_BINS &&
        mean_frame(looking, STACK_PROJECTIONS, (struct range){0, looking->frames}, projection);
    const float noise = noise_of(looking, flat, looking->bins) / (usual - dark) /
                        sqrtf((float)(looking->rows * looking->bins) / CELLS);
    for (int i = (int)series.first; i < series.end; i++) {
        const float ratio = (levels[i] - dark) / (usual - dark), odd = ODD_FLAT + 2 * noise;
        looking->out[STACK_FLATS][i] |=
            ratio < 1 / odd || ratio > odd ||
            (has_shape && ratio < 1 &&
             holds_sample(looking, frame_of(looking, STACK_FLATS, i), flat, projection, dark, noise));
    }
}

static int64_t first_late_flat(const struct looking *looking) {
    const struct settings *settings = &looking->glimpse->settings;
    const int flats = count_of(looking, STACK_FLATS);
    return flats_series(settings, flats) == 2 && !looking->look->swapped ? settings->flats_before : flats;
}

static void swap(struct glimpse_part *one, struct glimpse_part *other) {
    const struct glimpse_part kept = *one;
    *one = *other;
    *other = kept;
}

void judge_flats_and_darks(struct looking *looking) {
    struct glimpse_part *parts = looking->glimpse->parts;
    if (looking->glimpse->settings.values != VALUES_COUNTS)
        return;
    float *flats = looking->series[0], *darks = looking->series[1];
    const float light = find_levels(looking, STACK_PROJECTIONS, looking->series[2], 0.5);
    const float as_flat = find_levels(looking, STACK_FLATS, flats, 0.5),
                as_dark = find_levels(looking, STACK_DARKS, darks, 0.5);
    if (as_dark > 1.5F * as_flat && light > as_flat && light < 1.2F * as_dark) {
        swap(&parts[STACK_FLATS], &parts[STACK_DARKS]);
        swap(&parts[GLIMPSE_FINE_FLATS], &parts[GLIMPSE_FINE_DARKS]);
        looking->look->swapped = true;
    }
    const int flat_count = count_of(looking, STACK_FLATS), dark_count = count_of(looking, STACK_DARKS);
    const float flat =
        flat_count ? find_levels(looking, STACK_FLATS, flats, 0.75) : (float)looking->glimpse->settings.white;
    float dark = find_levels(looking, STACK_DARKS, darks, 0.2);
    /* No true dark is well above the projections. */
    dark = isnan(dark) || (light > 0 && dark > 1.1F * light && dark > 0.5F * flat) ? 0 : dark;
    if (!(flat > dark))
        return;
    for (int i = 0; i < dark_count; i++) {
        const float noise = noise_of(looking, frame_of(looking, STACK_DARKS, i), looking->bins) /
                            sqrtf((float)(looking->rows * looking->bins));
        looking->out[STACK_DARKS][i] = darks[i] - dark > LIT_DARK * (flat - dark) + 8 * noise;
    }
    for (int i = 0; i < flat_count; i++)
        if (flats[i] - dark < UNLIT_FLAT * (flat - dark)) {
            looking->out[STACK_FLATS][i] = true;
            flats[i] = NAN;
        }
    judge_series(looking, (struct range){0, first_late_flat(looking)}, flats, dark);
    judge_series(looking, (struct range){first_late_flat(looking), flat_count}, flats, dark);
}

void apply_flats_and_darks(struct looking *looking) {
    const struct glimpse *glimpse = looking->glimpse;
    if (glimpse->settings.values != VALUES_COUNTS)
        return;
    const int values = looking->rows * looking->bins;
    float dark[MOST_VALUES] = {0}, early[MOST_VALUES], late[MOST_VALUES];
    for (int k = 0; k < MOST_VALUES; k++)
        early[k] = (float)glimpse->settings.white;
    const struct range after = {first_late_flat(looking), count_of(looking, STACK_FLATS)};
    mean_frame(looking, STACK_DARKS, (struct range){0, count_of(looking, STACK_DARKS)}, dark);
    if (!mean_frame(looking, STACK_FLATS, (struct range){0, after.first}, early))
        mean_frame(looking, STACK_FLATS, after, early);
    memcpy(late, early, sizeof late);
    mean_frame(looking, STACK_FLATS, after, late);
    /* Outside the beam, as behind slits, a ratio is only noise. */
    float beams[MOST_VALUES];
    for (int k = 0; k < values; k++)
        beams[k] = early[k] - dark[k];
    const float least = fmaxf(0, 0.05F * mean_of(beams, values));
    for (int i = 0; i < looking->frames; i++) {
        const float time =
            (float)(glimpse->settings.frames.first + i) / (float)max64(1, glimpse->scan_frames - 1);
        float *frame = glimpse_line(glimpse, STACK_PROJECTIONS, i, 0);
        for (int k = 0; k < values; k++) {
            const float beam = beams[k] + time * (late[k] - early[k]);
            frame[k] = beam > least ? (frame[k] - dark[k]) / beam : NAN;
        }
    }
}
