#include "proto/plan/series.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"

bool series_is_wanted(const struct settings *settings) {
    return strcmp(settings->series, "none") != 0;
}

bool series_parse(struct series *series, const char *text, struct error *error) {
    char *rest;
    series->length = series->step = strtoll(text, &rest, 10);
    if (*rest == ':')
        series->step = strtoll(rest + 1, &rest, 10);
    return (!*rest && series->length >= 1 && series->length <= MAX_JOB_FRAMES && series->step >= 1 &&
            series->step <= MAX_FRAMES) ||
           fail(error, STATUS_INVALID,
                "series must be none, FRAMES or FRAMES:STEP, with from 1 to %d frames, not '%s'",
                MAX_JOB_FRAMES, text);
}

static struct range frames_of(const struct settings *settings, int64_t scan_frames) {
    return (struct range){settings->frames.first,
                          settings->frames.end < 0 ? scan_frames : settings->frames.end};
}

bool series_plan(struct series *series, const struct settings *settings, int64_t scan_frames,
                 struct error *error) {
    const struct range frames = frames_of(settings, scan_frames);
    if (!series_parse(series, settings->series, error))
        return false;
    if (settings->helix_pitch != 0)
        return fail(error, STATUS_INVALID, "a helix sees each slice only once, so it takes no series");
    if (frames.end > scan_frames)
        return fail(error, STATUS_INVALID, "frames reaches beyond the scan's %" PRId64 " projections",
                    scan_frames);
    if (range_count(frames) < series->length)
        return fail(error, STATUS_INVALID,
                    "series asks for windows of %" PRId64 " frames, but there are %" PRId64, series->length,
                    max64(0, range_count(frames)));
    series->first = frames.first;
    series->count = (range_count(frames) - series->length) / series->step + 1;
    return true;
}

struct range series_surveyed(const struct settings *settings, int64_t scan_frames) {
    const struct range frames = frames_of(settings, scan_frames);
    return series_is_wanted(settings) && range_count(frames) > MAX_JOB_FRAMES
               ? (struct range){frames.first, frames.first + MAX_JOB_FRAMES}
               : settings->frames;
}

json_t *series_describe(const struct series *series) {
    return json_pack(
        "{sI s{sI sI sI} s{so so} s[] s[]}", "times", (json_int_t)series->count, "series", "first_frame",
        (json_int_t)series->first, "frames", (json_int_t)series->length, "step", (json_int_t)series->step,
        "settings", "series", json_sprintf("%" PRId64 ":%" PRId64, series->length, series->step), "frames",
        json_sprintf("%" PRId64 ":%" PRId64, series->first, series_window(series, series->count - 1).end),
        "warnings", "warning_codes");
}
