/* How look_at is put together. The steps run in this order. */
#pragma once

#include "proto/look/look.h"

/* Narrower lines, and fewer frames, say too little. */
#define LEAST_BINS 24
#define LEAST_FRAMES 12

struct looking {
    struct look *look;
    struct glimpse *glimpse;
    int bins, rows, frames;
    bool has_light;          /* the frames are not attenuation, whose scale could be any */
    bool *out[STACK_COUNT];  /* for each frame: whether it is bad, or was not to be looked at */
    float *series[3], *sort; /* scratch, each with room for a value for every frame of any stack, or column */
};

/* By their counts: much of such a frame is at one value, above the brightest of most. */
void judge_saturation(struct looking *looking);
void judge_flats_and_darks(struct looking *looking);
/* Turns the projections' lines into transmission, where they are light. */
void apply_flats_and_darks(struct looking *looking);
void judge_projections(struct looking *looking);
bool judge_stripes(struct looking *looking, struct error *error);
void judge_levels(struct looking *looking);
void judge_axis(struct looking *looking);
void judge_repeats(struct looking *looking);
bool judge_opposed_views(struct looking *looking, struct error *error);

/* Of the values that are not NaN; NaN if there are none. */
float quantile(const struct looking *looking, const float *values, int count, double share);
float mean_of(const float *values, int count);
/* The standard deviation of what differs from each value to the next. Outliers do not move it. */
float noise_of(const struct looking *looking, const float *values, int count);

/* Under this, noise and the camera's offset decide. NaN stays NaN. */
#define LEAST_TRANSMISSION 0.002F
static inline float attenuation_of(float transmission) {
    return -logf(transmission < LEAST_TRANSMISSION ? LEAST_TRANSMISSION : transmission);
}
