#include "proto/calibrate/miniature.h"

#include <stdlib.h>
#include <string.h>

#include "proto/calibrate/lines.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/helix.h"

#define MOST_PIXELS (40 << 20)
#define MOST_COLUMNS 1024
/* Fewer rows are averaged into one. More are not binned to fewer than twice as many. */
#define LEAST_ROWS 8
/* How many views are taken when none is to be aligned. An arc's ends matter most, and are taken whole. */
#define TURN_VIEWS 360
#define ARC_VIEWS 96
#define END_VIEWS 8
/* Of a long helix, this many separate turns. */
#define HELIX_TURNS 4
#define HELIX_TURN_VIEWS 180

/* Returns how many frames there are, which it leaves in the order of their angles. */
static int order_frames(struct miniature *miniature, const struct recipe *recipe, const double *angles_rad,
                        struct folded_view *places) {
    const struct settings *settings = &recipe->settings;
    const bool is_helix = recipe_is_helical(recipe);
    /* Mirrored frames show a mirrored sample, which turns the other way. */
    const double sense =
        (settings->rotation == ROTATION_CCW) != (bool)(settings->flip & FLIP_COLUMNS) ? -1 : 1;
    uint64_t excluded[MAX_JOB_FRAMES / 64 + 1] = {0};
    frame_list_mark(settings->exclude_frames, settings->frames, excluded);
    int count = 0;
    for (int i = 0, frame = (int)settings->frames.first; frame < settings->frames.end; i++, frame++)
        if (!bit_is_set(excluded, i) && !isnan(angles_rad[frame]))
            places[count++] = is_helix
                                  ? (struct folded_view){helix_angle(recipe, angles_rad[frame], frame), frame}
                                  : fold_view(sense * angles_rad[frame], 2 * M_PI, frame);
    if (is_helix)
        sort_folded_views(places, count);
    else if (count > 0)
        miniature->is_closed = start_after_widest_gap(places, count) < FULL_TURN_GAP_DEGREES * M_PI / 180;
    for (int i = count - 1; i >= 0; i--)
        places[i].angle -= places[0].angle;
    return count;
}

static void take_view(struct miniature *miniature, struct folded_view place) {
    const double *shifts = miniature->shifts + place.view;
    miniature->slots[place.view] = miniature->count;
    miniature->views[miniature->count++] =
        (struct small_view){place.view, place.angle, {shifts[0], shifts[miniature->scan_frames]}};
}

static void choose_views(struct miniature *miniature, const struct folded_view *places, int count) {
    const bool aligns = miniature->settings.align == ALIGN_AUTO, is_helix = miniature->rise != 0;
    const double span = places[count - 1].angle, stretch = span / HELIX_TURNS;
    const double least = fmax(0.3 * span / count, aligns                 ? span / (MOST_KEYS - 2)
                                                  : is_helix             ? 2 * M_PI / HELIX_TURN_VIEWS
                                                  : miniature->is_closed ? 2 * M_PI / TURN_VIEWS
                                                                         : span / ARC_VIEWS) -
                         1e-9;
    const int ends = miniature->is_closed ? 0 : aligns || is_helix ? 1 : END_VIEWS;
    const double end = miniature->is_closed ? 2 * M_PI : span;
    double last = -INFINITY;
    for (int i = 0; i < count && span > 0; i++) {
        const double angle = places[i].angle;
        const bool is_between = is_helix && !aligns && fabs(fmod(angle, stretch) - stretch / 2) > M_PI;
        if (i < ends || i >= count - ends ? angle > last
                                          : angle >= last + least && angle < end - least / 2 && !is_between) {
            take_view(miniature, places[i]);
            last = angle;
        }
    }
    miniature->keys = miniature->count;
    for (int i = 0; aligns && i < count; i++)
        if (miniature->slots[places[i].view] < 0)
            take_view(miniature, places[i]);
}

static void choose_size(struct miniature *miniature) {
    const struct range ranges[] = {miniature->settings.columns, miniature->rows};
    const int64_t columns = range_count(ranges[COLUMNS]), rows = range_count(ranges[ROWS]);
    struct pictures *pictures = &miniature->pictures;
    int64_t bin = divide_up(columns, MOST_COLUMNS);
    do {
        const int64_t bins[] = {min64(bin, columns),
                                rows < LEAST_ROWS ? rows : clamp64(rows / LEAST_ROWS / 2, 1, bin)};
        for (int axis = COLUMNS; axis <= ROWS; axis++) {
            pictures->size[axis] = (int)(range_count(ranges[axis]) / bins[axis]);
            pictures->scale[axis] = (double)bins[axis];
            pictures->origin[axis] = (double)ranges[axis].first + (double)(bins[axis] - 1) / 2;
        }
    } while (pictures_area(pictures) * (size_t)miniature->count > MOST_PIXELS &&
             ++bin < max64(columns, rows));
}

bool miniature_init(struct miniature *miniature, const struct recipe *recipe, const double *angles_rad,
                    const double *column_shifts, const double *row_shifts, struct error *error) {
    const struct settings *settings = &recipe->settings;
    const size_t frames = (size_t)recipe->scan.frames, used = (size_t)range_count(settings->frames);
    const double pixel =
        settings->pixel_size *
        (settings->beam == BEAM_CONE ? settings->source_axis / settings->source_detector : 1);
    *miniature = (struct miniature){
        .settings = *settings,
        .scan_frames = recipe->scan.frames,
        .rows = isnan(settings->center) && range_is_stated(settings->center_rows)
                    ? settings->center_rows
                    : (struct range){0, recipe->scan.rows},
        .no_data = (float)recipe->scan.no_data,
        .rise = recipe_is_helical(recipe) ? recipe->path.helix.rise * settings->voxel_size / pixel : 0,
        .views = calloc(used, sizeof(struct small_view)),
        .slots = malloc(frames * sizeof(int)),
        .shifts = calloc(2 * frames, sizeof(double))};
    struct folded_view *places = calloc(used, sizeof *places);
    if (places && miniature->views && miniature->slots && miniature->shifts) {
        for (size_t frame = 0; frame < frames; frame++) {
            miniature->slots[frame] = -1;
            miniature->shifts[frame] = column_shifts ? column_shifts[frame] : 0;
            miniature->shifts[frames + frame] = row_shifts ? row_shifts[frame] : 0;
        }
        const int count = order_frames(miniature, recipe, angles_rad, places);
        if (count > 0)
            choose_views(miniature, places, count);
        choose_size(miniature);
        const size_t slots = (size_t)miniature_slot_of(miniature, STACK_FLATS, 1) + 1;
        miniature->pictures.pixels = calloc(slots * pictures_area(&miniature->pictures), sizeof(float));
        miniature->weights = calloc(slots * (size_t)miniature->pictures.size[ROWS], sizeof(float));
    }
    free(places);
    return (miniature->pictures.pixels && miniature->weights) ||
           fail(error, STATUS_NO_MEMORY, "no memory to calibrate the scan");
}

void miniature_free(struct miniature *miniature) {
    free(miniature->views);
    free(miniature->slots);
    free(miniature->shifts);
    free(miniature->pictures.pixels);
    free(miniature->weights);
}

/* Bins overlap, with weights that fall off to the next one's middle. Plain means would make edges jump. */
struct tent {
    struct range range;
    float middle, slope;
};

static struct tent tent_of(const struct pictures *pictures, int axis, int bin, struct range within) {
    const double scale = pictures->scale[axis], middle = pictures->origin[axis] + bin * scale;
    return (struct tent){{max64(within.first, (int64_t)floor(middle - scale) + 1),
                          min64(within.end, (int64_t)ceil(middle + scale))},
                         (float)middle,
                         (float)(1 / scale)};
}

static float tent_weight(struct tent tent, int64_t at) {
    return 1 - fabsf((float)at - tent.middle) * tent.slope;
}

/* False if it has no good pixel. */
static bool read_line(float *line, const char *pixels, int type, int count, float no_data) {
    pixels_to_float(line, pixels, type, count);
    if (type != PIXEL_FLOAT32 && isnan(no_data))
        return true;
    int bad = 0;
    for (int k = 0; k < count; k++) {
        const bool is_good = fabsf(line[k]) <= LARGEST_ATTENUATION && line[k] != no_data;
        line[k] = is_good ? line[k] : NAN;
        bad += !is_good;
    }
    return bad == 0 || fill_holes(line, count, 1);
}

void miniature_add(const struct miniature *miniature, int slot, struct range rows, const char *pixels,
                   int64_t row_bytes, int type) {
    const struct pictures *pictures = &miniature->pictures;
    const struct range columns = miniature->settings.columns;
    const struct range wanted = {max64(rows.first, miniature->rows.first),
                                 min64(rows.end, miniature->rows.end)};
    const int count = (int)range_count(columns);
    float line[MAX_COLUMNS], sum[MAX_COLUMNS];
    for (int y = 0; y < pictures->size[ROWS]; y++) {
        const struct tent down = tent_of(pictures, ROWS, y, wanted);
        if (range_count(down.range) <= 0)
            continue;
        memset(sum, 0, (size_t)count * sizeof *sum);
        for (int64_t row = down.range.first; row < down.range.end; row++) {
            const char *own = pixels + (row - rows.first) * row_bytes + columns.first * pixel_bytes(type);
            if (!read_line(line, own, type, count, miniature->no_data))
                continue;
            const float weight = tent_weight(down, row);
            for (int k = 0; k < count; k++)
                sum[k] += weight * line[k];
            miniature->weights[slot * pictures->size[ROWS] + y] += weight;
        }
        float *out = pictures_line(pictures, slot, y);
        for (int x = 0; x < pictures->size[COLUMNS]; x++) {
            const struct tent across = tent_of(pictures, COLUMNS, x, columns);
            float total = 0, weight = 0;
            for (int64_t k = across.range.first; k < across.range.end; k++) {
                total += tent_weight(across, k) * sum[k - columns.first];
                weight += tent_weight(across, k);
            }
            out[x] += total / weight;
        }
    }
}
