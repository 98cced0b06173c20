/* From a filled miniature to levels of smooth attenuation, each half the size of the last. */
#include <stdlib.h>
#include <string.h>

#include "proto/calibrate/fit.h"
#include "proto/calibrate/lines.h"
#include "proto/look/parts.h"

#define STRIPE_REACH 3
#define COARSEST_COLUMNS 24
#define COARSEST_ROWS 8

struct developing {
    struct fit *fit;
    float *stripes; /* [row][column] */
    float *peaks;   /* of each row */
    float gain;
    struct pictures *level;
};

static float mean_at(const struct miniature *miniature, int slot, int x, int y, float otherwise) {
    const float weight = miniature->weights[slot * miniature->pictures.size[ROWS] + y];
    return weight > 0 ? pictures_line(&miniature->pictures, slot, y)[x] / weight : otherwise;
}

static float attenuation_at(const struct miniature *miniature, int view, int x, int y) {
    const struct settings *settings = &miniature->settings;
    float value = mean_at(miniature, view, x, y, NAN);
    if (settings->values == VALUES_COUNTS) {
        const int darks = miniature_slot_of(miniature, STACK_DARKS, 0),
                  flats = miniature_slot_of(miniature, STACK_FLATS, 0);
        const float time = (float)miniature->views[view].frame / (float)max64(1, miniature->scan_frames - 1);
        const float late = mean_at(miniature, flats + 1, x, y, NAN),
                    early = mean_at(miniature, flats, x, y, late);
        const float white = !isnan(settings->white) ? (float)settings->white
                            : isnan(late)           ? early
                                                    : early + time * (late - early);
        const float dark = mean_at(miniature, darks, x, y, 0);
        value = white > dark ? (value - dark) / (white - dark) : NAN;
    }
    if (settings->values != VALUES_ATTENUATION)
        value = value > 0 ? attenuation_of(value) : NAN;
    return isfinite(value) ? value : NAN;
}

static void develop_view(void *job, int view) {
    const struct miniature *miniature = ((struct developing *)job)->fit->miniature;
    const struct pictures *pictures = &miniature->pictures;
    const int width = pictures->size[COLUMNS], height = pictures->size[ROWS];
    bool has_gaps = false;
    for (int y = 0; y < height; y++) {
        float *line = pictures_line(pictures, view, y);
        for (int x = 0; x < width; x++)
            line[x] = attenuation_at(miniature, view, x, y);
        has_gaps |= !fill_holes(line, width, 1);
    }
    for (int x = 0; has_gaps && x < width; x++)
        if (!fill_holes(pictures_line(pictures, view, 0) + x, height, pictures_pitch(pictures)))
            for (int y = 0; y < height; y++)
                pictures_line(pictures, view, y)[x] = 0;
}

/* Stripes match themselves, and do not move with the sample. They are the spikes in the mean of all views. */
static void find_stripes(void *job, int y) {
    struct developing *developing = job;
    const struct miniature *miniature = developing->fit->miniature;
    const int width = miniature->pictures.size[COLUMNS];
    float mean[MAX_COLUMNS] = {0}, peak = 0;
    for (int view = 0; view < miniature->count; view++) {
        const float *line = pictures_line(&miniature->pictures, view, y);
        for (int x = 0; x < width; x++) {
            mean[x] += line[x] / (float)miniature->count;
            peak = fabsf(line[x]) > peak ? fabsf(line[x]) : peak;
        }
    }
    for (int x = 0; x < width; x++)
        developing->stripes[y * width + x] = mean[x] - median_around(mean, width, x, STRIPE_REACH);
    developing->peaks[y] = peak;
}

/* By 1, 4, 6, 4, 1, in place. It fills the border too. */
static void blur_line(float *values, int count, ptrdiff_t step) {
    const float last = values[(count - 1) * step];
    float a = values[0], b = a, c = a, d = count > 1 ? values[step] : last;
    for (int i = 0; i < count; i++) {
        const float e = i + 2 < count ? values[(i + 2) * step] : last;
        values[i * step] = (a + e + 4 * (b + d) + 6 * c) / 16;
        a = b, b = c, c = d, d = e;
    }
    values[-step] = values[0];
    values[count * step] = values[(count + 1) * step] = values[(count - 1) * step];
}

static void blur(const struct pictures *level, int view) {
    for (int y = 0; y < level->size[ROWS]; y++)
        blur_line(pictures_line(level, view, y), level->size[COLUMNS], 1);
    for (int x = -1; x < level->size[COLUMNS] + 2; x++)
        blur_line(pictures_line(level, view, 0) + x, level->size[ROWS], pictures_pitch(level));
}

static void finish_view(void *job, int view) {
    const struct developing *developing = job;
    const struct pictures *level = developing->level;
    for (int y = 0; y < level->size[ROWS]; y++) {
        float *line = pictures_line(level, view, y);
        for (int x = 0; x < level->size[COLUMNS]; x++)
            line[x] = (line[x] - developing->stripes[y * level->size[COLUMNS] + x]) * developing->gain;
    }
    blur(level, view);
}

static void halve_view(void *job, int view) {
    const struct pictures *level = ((struct developing *)job)->level, *finer = level - 1;
    const int rows = level->scale[ROWS] > finer->scale[ROWS] ? 2 : 1;
    for (int y = 0; y < level->size[ROWS]; y++) {
        const float *upper = pictures_line(finer, view, rows * y),
                    *lower = pictures_line(finer, view, rows * y + rows - 1);
        float *line = pictures_line(level, view, y);
        for (ptrdiff_t x = 0; x < level->size[COLUMNS]; x++)
            line[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) / 4;
    }
    blur(level, view);
}

static void average_row(void *job, int line) {
    const struct developing *developing = job;
    const struct miniature *miniature = developing->fit->miniature;
    const int width = (int)pictures_pitch(developing->level);
    float *mean = pictures_line(developing->level, miniature->count, line - 1) - 1;
    memset(mean, 0, (size_t)width * sizeof *mean);
    for (int key = 0; key < miniature->keys; key++) {
        const float *own = pictures_line(developing->level, key, line - 1) - 1;
        for (int x = 0; x < width; x++)
            mean[x] += own[x] / (float)miniature->keys;
    }
}

static void add_level(struct developing *developing) {
    struct fit *fit = developing->fit;
    struct pictures *level = developing->level = &fit->levels[fit->level_count++];
    *level = level[-1];
    for (int axis = COLUMNS; axis <= ROWS; axis++)
        if (axis == COLUMNS || level->size[ROWS] >= 2 * COARSEST_ROWS) {
            level->size[axis] /= 2;
            level->origin[axis] += level->scale[axis] / 2;
            level->scale[axis] *= 2;
        }
    level->pixels =
        team_allocate(fit->team, pictures_area(level) * (size_t)(fit->miniature->count + 1), sizeof(float));
    team_run(fit->team, fit->miniature->count, halve_view, developing);
}

void pyramid_build(struct fit *fit) {
    const int count = fit->miniature->count, *size = fit->miniature->pictures.size;
    fit->levels[0] = fit->miniature->pictures;
    fit->level_count = 1;
    struct developing developing = {
        fit, team_allocate(fit->team, (size_t)size[COLUMNS] * (size_t)size[ROWS], sizeof(float)),
        team_allocate(fit->team, (size_t)size[ROWS], sizeof(float)), .level = fit->levels};
    team_run(fit->team, count, develop_view, &developing);
    team_run(fit->team, size[ROWS], find_stripes, &developing);
    float peak = 1e-30F; /* whatever the unit, no product then overflows */
    for (int y = 0; developing.peaks && y < size[ROWS]; y++)
        peak = fmaxf(peak, developing.peaks[y]);
    developing.gain = 1 / peak;
    team_run(fit->team, count, finish_view, &developing);
    while (fit->level_count < MOST_LEVELS && developing.level->size[COLUMNS] >= 2 * COARSEST_COLUMNS)
        add_level(&developing);
    for (int level = 0; level < fit->level_count; level++) {
        developing.level = &fit->levels[level];
        team_run(fit->team, developing.level->size[ROWS] + 3, average_row, &developing);
    }
    free(developing.stripes);
    free(developing.peaks);
}

void pyramid_free(struct fit *fit) {
    while (fit->level_count > 1)
        free(fit->levels[--fit->level_count].pixels);
}
