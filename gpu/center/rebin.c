#include "gpu/center/rebin.h"

#include <assert.h>

double rebin_fan_angle(const struct rebinning *rebinning, int column) {
    const struct settings *settings = &rebinning->slab->recipe.settings;
    const double across = (column - rebinning->center) * settings->pixel_size / settings->source_detector;
    return settings->detector == DETECTOR_ARC ? across : atan(across);
}

/* The last view at or before an angle. */
static int view_before(const struct rebinning *rebinning, double angle) {
    int first = 0;
    for (int end = rebinning->slab->views.count; first + 1 < end;) {
        const int middle = (first + end) / 2;
        if (rebinning->views[middle].angle <= angle)
            first = middle;
        else
            end = middle;
    }
    return first;
}

static float sum_rows(const struct slab *slab, const struct raw_rows *raw, struct range rows, int view,
                      int column) {
    const int shifted = (int)clamp64(column + lroundf(slab->view_shifts[view].columns), 0, raw->columns - 1);
    unsigned repaired = 0;
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const struct raw_line line = raw_line_at(raw, (int)row, slab->views.list[view].frame);
        sum += line_attenuation(&line, shifted, &repaired);
    }
    return sum;
}

void rebin_add(const struct rebinning *rebinning, struct range rows, double angle, float weight, float *sum) {
    const struct slab *slab = rebinning->slab;
    const struct raw_rows raw = slab_raw_rows(slab);
    assert(raw.dark || !raw.gain);
    for (int k = 0; k < raw.columns; k++) {
        const double wanted = fmod(angle + rebin_fan_angle(rebinning, k) + 2 * M_PI, 2 * M_PI);
        const int place = view_before(rebinning, wanted), next = (place + 1) % slab->views.count;
        const struct folded_view before = rebinning->views[place], after = rebinning->views[next];
        const double step = (next > 0 ? after.angle : 2 * M_PI) - before.angle;
        const float share = step > 0 ? (float)((wanted - before.angle) / step) : 0;
        sum[k] += weight * ((1 - share) * sum_rows(slab, &raw, rows, before.view, k) +
                            share * sum_rows(slab, &raw, rows, after.view, k));
    }
}
