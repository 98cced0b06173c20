#include "client/feed/profile.h"

#include <math.h>

/* These are attenuations. */
#define FAINT_SHADOW 0.04F
#define PLAIN_SHADOW 0.2F
#define CLEAR 0.1F

struct profile profile_of(const float *lines, int64_t rows, int64_t columns) {
    struct profile profile;
    double sums[PROFILE_CELLS] = {0}, counts[PROFILE_CELLS] = {0}, sum = 0, count = 0;
    for (int64_t i = 0; i < rows * columns; i++)
        if (isfinite(lines[i])) {
            sums[i % columns * PROFILE_CELLS / columns] += lines[i];
            counts[i % columns * PROFILE_CELLS / columns]++;
        }
    for (int cell = 0; cell < PROFILE_CELLS; cell++) {
        profile.cells[cell] = counts[cell] > 0 ? (float)(sums[cell] / counts[cell]) : NAN;
        sum += sums[cell];
        count += counts[cell];
    }
    profile.level = count > 0 ? (float)(sum / count) : 0;
    return profile;
}

struct shadow {
    float least, span;
};

/* Cells outside the beam, as behind slits, have only noise. */
static struct shadow shadow_of(const struct profile *frame, const struct profile *flat) {
    float least = INFINITY, most = -INFINITY;
    for (int cell = 0; cell < PROFILE_CELLS; cell++)
        if (flat->cells[cell] > flat->level / 4 && frame->cells[cell] > 0) {
            const float attenuation = logf(flat->cells[cell] / frame->cells[cell]);
            least = fminf(least, attenuation);
            most = fmaxf(most, attenuation);
        }
    return (struct shadow){least, most - least};
}

static bool is_like(const struct profile *frame, const struct profile *flat,
                    const struct profile *projection) {
    return 3 * shadow_of(projection, frame).span < shadow_of(projection, flat).span;
}

bool profile_has_shadow(const struct profile *frame, const struct profile *flat,
                        const struct profile *projection) {
    const struct shadow own = shadow_of(frame, flat);
    return own.span > fmaxf(FAINT_SHADOW, fminf(PLAIN_SHADOW, shadow_of(projection, flat).span / 4)) &&
           own.least > -own.span / 4 && (own.least < CLEAR || is_like(frame, flat, projection));
}

bool profile_has_same_shadow(const struct profile *frame, const struct profile *flat,
                             const struct profile *projection) {
    const struct shadow own = shadow_of(frame, flat);
    return own.span > PLAIN_SHADOW && fabsf(own.least) < CLEAR / 2 && is_like(frame, flat, projection);
}
