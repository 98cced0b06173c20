/* Whether a scan of more than a turn sees the same sample each time round. */
#include "proto/look/parts.h"

#define VIEWS_TRIED 32
#define FURTHEST_RAD (2 * M_PI / 180)
/* The root mean square of the change, as a share of the sample's attenuation. */
#define LEAST_CHANGE 0.025F

static double apart_rad(const struct looking *looking, int one, int other) {
    return fabs(remainder(looking->glimpse->angles_rad[one] - looking->glimpse->angles_rad[other], 2 * M_PI));
}

/* The last frame that repeats this one's direction much later, or -1. */
static int find_repeat(const struct looking *looking, int frame) {
    const double near_rad = fmin(0.501 * apart_rad(looking, frame, frame + 1) + 1e-6, FURTHEST_RAD);
    for (int later = looking->frames - 1; later > frame + looking->frames / 4; later--)
        if (!looking->out[STACK_PROJECTIONS][later] && apart_rad(looking, frame, later) <= near_rad)
            return later;
    return -1;
}

static float attenuation_at(const struct looking *looking, int frame, int place) {
    const float value = glimpse_line(looking->glimpse, STACK_PROJECTIONS, frame, 0)[place];
    return looking->has_light ? attenuation_of(value) : value;
}

/* The variance of their difference, so that a change of the beam does not count. */
static float difference(const struct looking *looking, int one, int other) {
    float changes[GLIMPSE_ROWS * GLIMPSE_BINS] = {0};
    const int count = looking->rows * looking->bins;
    for (int k = 0; k < count; k++)
        changes[k] = attenuation_at(looking, one, k) - attenuation_at(looking, other, k);
    const float mean = mean_of(changes, count);
    for (int k = 0; k < count; k++)
        changes[k] = (changes[k] - mean) * (changes[k] - mean);
    return mean_of(changes, count);
}

static float greatest_attenuation(const struct looking *looking, int frame) {
    float greatest = 0;
    for (int k = 0; k < looking->rows * looking->bins; k++)
        greatest = fmaxf(greatest, attenuation_at(looking, frame, k));
    return greatest;
}

void judge_repeats(struct looking *looking) {
    const bool *out = looking->out[STACK_PROJECTIONS];
    float changes[VIEWS_TRIED] = {0};
    int count = 0;
    for (int i = 0; i < VIEWS_TRIED && looking->glimpse->repeats && !looking->glimpse->has_shifts; i++) {
        const int frame = i * looking->frames / (4 * VIEWS_TRIED);
        const int later = out[frame] || out[frame + 1] ? -1 : find_repeat(looking, frame);
        if (later < 0)
            continue;
        /* The next frame shows what noise and a small turn amount to. */
        const float excess = difference(looking, frame, later) - 2 * difference(looking, frame, frame + 1);
        changes[count++] = sqrtf(fmaxf(0, excess)) / greatest_attenuation(looking, frame);
    }
    looking->look->sample_changed =
        count >= VIEWS_TRIED / 2 && quantile(looking, changes, count, 0.5) > LEAST_CHANGE;
}
