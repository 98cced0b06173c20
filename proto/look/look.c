#include <stdlib.h>

#include "proto/look/parts.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/sample.h"

float quantile(const struct looking *looking, const float *values, int count, double share) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!isnan(values[i]))
            looking->sort[kept++] = values[i];
    return kept ? sample_select(looking->sort, kept, min64(kept - 1, (int64_t)(share * kept))) : NAN;
}

float mean_of(const float *values, int count) {
    float sum = 0, kept = 0;
    for (int i = 0; i < count; i++)
        if (!isnan(values[i])) {
            sum += values[i];
            kept++;
        }
    return kept > 0 ? sum / kept : NAN;
}

float noise_of(const struct looking *looking, const float *values, int count) {
    for (int i = 0; i + 2 < count; i++)
        looking->sort[i] = fabsf(values[i] - 2 * values[i + 1] + values[i + 2]);
    /* The median of these, for normal noise, is 1.65 standard deviations. */
    const float noise = quantile(looking, looking->sort, count - 2, 0.5) / 1.65F;
    return isnan(noise) ? 0 : noise;
}

static void list_bad_frames(const struct looking *looking, int stack) {
    const struct stride frames = looking->glimpse->parts[stack].frames;
    struct bad_frames *bad = &looking->look->bad[stack];
    for (int64_t i = 0, first = 0; i <= frames.count; i++) {
        if (i < frames.count && looking->out[stack][i] &&
            (stack != STACK_PROJECTIONS || !isnan(looking->glimpse->angles_rad[i])))
            continue;
        bad->count += i - first;
        if (first < i && !bad->is_cut)
            bad->is_cut =
                !frame_list_append(bad->list, (struct range){frames.first + first, frames.first + i});
        first = i + 1;
    }
}

static bool judge(struct looking *looking, struct error *error) {
    const struct glimpse *glimpse = looking->glimpse;
    uint64_t excluded[MAX_JOB_FRAMES / 64 + 1] = {0};
    frame_list_mark(glimpse->settings.exclude_frames, glimpse->settings.frames, excluded);
    for (int i = 0; i < looking->frames; i++) {
        glimpse->angles_rad[i] = bit_is_set(excluded, i) ? NAN : glimpse->angles_rad[i];
        looking->out[STACK_PROJECTIONS][i] = isnan(glimpse->angles_rad[i]);
    }
    if (looking->frames >= LEAST_FRAMES && glimpse->settings.values == VALUES_COUNTS)
        judge_saturation(looking);
    judge_flats_and_darks(looking);
    apply_flats_and_darks(looking);
    if (looking->frames >= LEAST_FRAMES)
        judge_projections(looking);
    for (int stack = 0; stack < STACK_COUNT; stack++)
        list_bad_frames(looking, stack);
    if (!judge_stripes(looking, error))
        return false;
    if (looking->frames < LEAST_FRAMES || looking->bins < LEAST_BINS || looking->look->no_signal)
        return true;
    judge_axis(looking);
    if (looking->look->axis_along_rows) /* then all else would mislead */
        return true;
    judge_levels(looking);
    judge_repeats(looking);
    return judge_opposed_views(looking, error);
}

bool look_at(struct look *look, struct glimpse *glimpse, struct error *error) {
    *look = (struct look){.overhang = OVERHANG_NONE};
    size_t most = (size_t)max64(GLIMPSE_BINS, range_count(glimpse->settings.columns));
    for (int stack = 0; stack < STACK_COUNT; stack++)
        most = (size_t)max64((int64_t)most, glimpse->parts[stack].frames.count);
    bool *out = calloc(STACK_COUNT * most, sizeof *out);
    float *scratch = calloc(4 * most, sizeof *scratch);
    const bool ok =
        out && scratch
            ? judge(&(struct looking){.look = look,
                                      .glimpse = glimpse,
                                      .bins = glimpse->parts[STACK_PROJECTIONS].bins,
                                      .rows = (int)glimpse->parts[STACK_PROJECTIONS].rows.count,
                                      .frames = (int)glimpse->parts[STACK_PROJECTIONS].frames.count,
                                      .has_light = glimpse->settings.values != VALUES_ATTENUATION,
                                      .out = {out, out + most, out + 2 * most},
                                      .series = {scratch, scratch + most, scratch + 2 * most},
                                      .sort = scratch + 3 * most},
                    error)
            : fail(error, STATUS_NO_MEMORY, "no memory to look at the scan");
    free(out);
    free(scratch);
    return ok;
}
