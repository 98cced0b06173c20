/* A time series: a volume for each window of a scan's frames. Clients open a job for each. */
#pragma once

#include "proto/settings.h"

struct series {
    int64_t length, step; /* in frames */
    int64_t first, count; /* the first window's first frame, and how many windows */
};

bool series_is_wanted(const struct settings *settings);
/* Sets only the length and the step. */
bool series_parse(struct series *series, const char *text, struct error *error);
/* All the whole windows within the setting `frames`. */
bool series_plan(struct series *series, const struct settings *settings, int64_t scan_frames,
                 struct error *error);

static inline struct range series_window(const struct series *series, int64_t index) {
    const int64_t first = series->first + index * series->step;
    return (struct range){first, first + series->length};
}

/* The frames that are checked, and that the centre is found from: as many as one job takes. */
struct range series_surveyed(const struct settings *settings, int64_t scan_frames);
/* What no window's report can say of the whole, as a new object for sections_join. */
json_t *series_describe(const struct series *series);
