#include "client/recon/cut.h"

#include <string.h>

#include "client/recon/windows.h"

#define LEAST_STRIPE_WINDOW 3

static int64_t settle(int64_t position, struct range range) {
    return position < 0 ? (range.first + range.end) / 2 : clamp64(position, range.first, range.end - 1);
}

/* An end may be open. */
static void set_roi(json_t *values, const struct range sides[2]) {
    char ends[2][24] = {"", ""};
    for (int i = 0; i < 2; i++)
        if (sides[i].end >= 0)
            snprintf(ends[i], sizeof ends[i], "%" PRId64, sides[i].end);
    json_object_set_new(
        values, "roi",
        json_sprintf("%" PRId64 ":%s,%" PRId64 ":%s", sides[0].first, ends[0], sides[1].first, ends[1]));
}

static struct range shrink(struct range range, int64_t factor) {
    const int64_t first = range.first / factor;
    return (struct range){first, range.end < 0 ? -1 : max64(first + 1, range.end / factor)};
}

static void set_count(json_t *values, const char *name, int64_t count, int64_t factor) {
    if (count > 0)
        json_object_set_new(values, name, json_integer(divide_up(count, factor)));
}

static void set_window(json_t *values, const char *name, int64_t columns, int64_t factor) {
    json_object_set_new(values, name, json_integer(max64(LEAST_STRIPE_WINDOW, (columns / factor) | 1)));
}

/* Bins the frames further, and scales all that counts in voxels. */
static void coarsen(const struct extent *extent, struct range sides[2], int64_t size, json_t *values) {
    const struct settings *settings = &extent->settings;
    int64_t longest = range_count(extent->levels) / (extent->slices_are_rows ? settings->bin : 1);
    for (int i = 0; i < 2; i++)
        longest = max64(longest, (sides[i].end < 0 ? size : sides[i].end) - sides[i].first);
    const int64_t factor = min64(divide_up(longest, CUT_VOLUME_SIDE), MAX_BIN / settings->bin);
    if (factor <= 1)
        return;
    json_object_set_new(values, "bin", json_integer(settings->bin * factor));
    set_count(values, "size", settings->size, factor);
    set_count(values, "slices", settings->slices, factor);
    if (range_is_stated(sides[0]) || range_is_stated(sides[1]))
        set_roi(values, (struct range[]){shrink(sides[0], factor), shrink(sides[1], factor)});
    set_window(values, "rings_size", settings->rings_size, factor);
    set_window(values, "rings_large_size", settings->rings_large_size, factor);
    if (!isnan(settings->voxel_size))
        json_object_set_new(values, "voxel_size",
                            json_sprintf("%.12gm", settings->voxel_size * (double)factor));
    if (range_is_stated(settings->slice_range))
        plan_set_range(values, "slice_range", shrink(extent->levels, factor));
}

static bool choose_time(struct cut *cut, const struct extent *extent, json_t *values, struct error *error) {
    struct series series;
    if (!series_plan(&series, &extent->settings, extent->frames, error))
        return false;
    cut->time = clamp64(cut->time, 0, series.count - 1);
    windows_choose(values, series_window(&series, cut->time));
    return true;
}

bool cut_apply(struct cut *cut, const struct extent *extent, json_t *values, struct error *error) {
    const struct settings *settings = &extent->settings;
    const int64_t columns =
        (settings->columns.end < 0 ? extent->columns : settings->columns.end) - settings->columns.first;
    const int64_t size = settings->size > 0 ? settings->size : divide_up(columns, settings->bin);
    struct range sides[2];
    if (!roi_parse(settings->roi, &sides[0], &sides[1], error) ||
        (series_is_wanted(settings) && !choose_time(cut, extent, values, error)))
        return false;
    const bool iterates = method_rules[settings->method].iterations > 0;
    cut->picked = -1;
    if (cut->kind == CUT_XY) {
        cut->position = settle(cut->position, extent->levels);
        if (iterates && !extent->slices_are_rows)
            cut->picked = cut->position;
        else
            plan_set_range(values, extent->slices_are_rows ? "rows" : "slice_range",
                           (struct range){cut->position, cut->position + 1});
    } else if (cut->kind == CUT_VOLUME) {
        coarsen(extent, sides, size, values);
    } else {
        /* An automatic size may turn out larger, so a stated position is left for the job to judge. */
        struct range *side = &sides[cut->kind == CUT_YZ];
        cut->position = settle(
            cut->position,
            (struct range){side->first,
                           side->end >= 0 ? side->end : max64(size, max64(side->first, cut->position) + 1)});
        if (iterates) {
            cut->picked = cut->position - side->first;
        } else {
            *side = (struct range){cut->position, cut->position + 1};
            set_roi(values, sides);
        }
    }
    return true;
}
