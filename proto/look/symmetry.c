/* Whether the sample turns as the settings say: about an upright axis, by the stated angles, and that way. */
#include <stdlib.h>

#include "proto/look/parts.h"

/* In attenuation: how much the rows' means must change, and how many times more than the columns'. */
#define LEAST_ROW_CHANGE 0.015F
#define ROWS_OVER_COLUMNS 4

#define TURN_VIEWS 48 /* compared in opposed pairs */
#define WIDEST_GAP_RAD (6 * M_PI / 180)
#define LEAST_OVERLAP 6
/* What turns must be this share of the sample's attenuation, or there is nothing to compare. */
#define LEAST_MOVING_SHARE 0.035F

static float spread_of(const float *values, int count) {
    const float mean = mean_of(values, count);
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += isnan(values[i]) ? 0 : (values[i] - mean) * (values[i] - mean);
    return sqrtf(sum / (float)count);
}

/* A turn moves matter across the axis, and never along it. */
static bool moves_up_and_down(const struct looking *looking, int picture) {
    const struct glimpse *glimpse = looking->glimpse;
    const struct glimpse_part *part = &glimpse->parts[GLIMPSE_PICTURES];
    const int rows = (int)part->rows.count;
    float by_row[PICTURE_ROWS] = {0}, by_column[GLIMPSE_BINS] = {0};
    if (looking->out[STACK_PROJECTIONS][0] || looking->out[STACK_PROJECTIONS][picture * part->frames.step])
        return false;
    for (int row = 0; row < rows; row++)
        for (int k = 0; k < looking->bins; k++) {
            const float first = glimpse_line(glimpse, GLIMPSE_PICTURES, 0, row)[k],
                        later = glimpse_line(glimpse, GLIMPSE_PICTURES, picture, row)[k];
            const float change = looking->has_light ? logf(first / later) : later - first;
            by_row[row] += isfinite(change) ? change / (float)looking->bins : 0;
            by_column[k] += isfinite(change) ? change / (float)rows : 0;
        }
    return spread_of(by_row, rows) >
           LEAST_ROW_CHANGE + ROWS_OVER_COLUMNS * spread_of(by_column, looking->bins);
}

void judge_axis(struct looking *looking) {
    looking->look->axis_along_rows = looking->glimpse->is_upright &&
                                     looking->glimpse->parts[GLIMPSE_PICTURES].frames.count > 0 &&
                                     moves_up_and_down(looking, 1) && moves_up_and_down(looking, 2);
}

struct turn {
    const struct looking *looking;
    int row, count;
    struct folded_view *views; /* rising within one turn */
    float profiles[TURN_VIEWS][GLIMPSE_BINS], later[TURN_VIEWS][GLIMPSE_BINS];
};

/* False unless they make a full turn, in small steps. */
static bool fold_views(struct turn *turn) {
    const struct looking *looking = turn->looking;
    for (int i = 0; i < looking->frames; i++)
        if (!looking->out[STACK_PROJECTIONS][i])
            turn->views[turn->count++] = fold_view(looking->glimpse->angles_rad[i], 2 * M_PI, i);
    sort_folded_views(turn->views, turn->count);
    bool closed = turn->count > 0;
    for (int i = 0; i < turn->count; i++)
        closed &= (i + 1 < turn->count ? turn->views[i + 1].angle : turn->views[0].angle + 2 * M_PI) -
                      turn->views[i].angle <=
                  WIDEST_GAP_RAD;
    return closed;
}

/* The place of the view nearest to an angle. */
static int place_near(const struct turn *turn, double angle) {
    angle -= 2 * M_PI * floor(angle / (2 * M_PI));
    int first = 0, end = turn->count;
    while (first + 1 < end) {
        const int middle = (first + end) / 2;
        *(turn->views[middle].angle <= angle ? &first : &end) = middle;
    }
    const double next = end < turn->count ? turn->views[end].angle : turn->views[0].angle + 2 * M_PI;
    return next - angle < angle - turn->views[first].angle ? end % turn->count : first;
}

/* As a parallel beam would have seen the row, if the angles ran with `sense`; or `skip` views later. */
static void rebin(const struct turn *turn, double sense, int skip, float profiles[TURN_VIEWS][GLIMPSE_BINS]) {
    const struct looking *looking = turn->looking;
    const struct settings *settings = &looking->glimpse->settings;
    const double width = settings->beam == BEAM_CONE ? (double)range_count(settings->columns) *
                                                           settings->pixel_size / settings->source_detector
                                                     : 0;
    for (int k = 0; k < looking->bins; k++) {
        const double across = ((k + 0.5) / looking->bins - 0.5) * width;
        const double fan = sense * (settings->detector == DETECTOR_ARC ? across : atan(across));
        for (int i = 0; i < TURN_VIEWS; i++) {
            const int place = (place_near(turn, 2 * M_PI * i / TURN_VIEWS + fan) + skip) % turn->count;
            const float value =
                glimpse_line(looking->glimpse, STACK_PROJECTIONS, turn->views[place].view, turn->row)[k];
            profiles[i][k] = looking->has_light ? attenuation_of(value) : value;
        }
    }
}

/* Leaves only what turns: without the mean of all views, and without changes of the beam or of the whole
 * sample's density. Returns its size, as a share of the sample's attenuation. */
static float keep_what_turns(const struct looking *looking, float profiles[TURN_VIEWS][GLIMPSE_BINS]) {
    const int bins = looking->bins;
    float still[GLIMPSE_BINS] = {0}, column[TURN_VIEWS], moving = 0;
    for (int k = 0; k < bins; k++) {
        for (int i = 0; i < TURN_VIEWS; i++)
            column[i] = profiles[i][k];
        still[k] = mean_of(column, TURN_VIEWS);
    }
    const float level = mean_of(still, bins), spread = spread_of(still, bins);
    for (int i = 0; i < TURN_VIEWS; i++) {
        float line[GLIMPSE_BINS], along = 0;
        const float own_level = mean_of(profiles[i], bins);
        for (int k = 0; k < bins; k++)
            along += isnan(profiles[i][k]) ? 0 : (profiles[i][k] - own_level) * (still[k] - level);
        along /= spread * spread * (float)bins;
        for (int k = 0; k < bins; k++) {
            line[k] = profiles[i][k] - own_level - along * (still[k] - level);
            line[k] = isfinite(line[k]) ? line[k] : 0;
        }
        for (int k = 0; k < bins; k++) { /* blurred, since mirror images are tried only in whole bins */
            profiles[i][k] = (line[max64(k - 1, 0)] + line[k] + line[min64(k + 1, bins - 1)]) / 3;
            moving += profiles[i][k] * profiles[i][k];
        }
    }
    const float sample = quantile(looking, still, bins, 0.98) - fminf(0, quantile(looking, still, bins, 0));
    return sample > 0 ? sqrtf(moving / (float)(TURN_VIEWS * bins)) / sample : 0;
}

/* 1 if they are the same, and about 0 if they have nothing to do with each other. */
static float likeness(float product, float squares) {
    return squares > 0 ? 2 * product / squares : 0;
}

/* Of opposed views, about the axis that suits them best. */
static float best_likeness(const struct turn *turn) {
    const int bins = turn->looking->bins;
    float best = 0;
    for (int sum = LEAST_OVERLAP - 1; sum <= 2 * bins - 1 - LEAST_OVERLAP; sum++) {
        float product = 0, squares = 0;
        for (int i = 0; i < TURN_VIEWS / 2; i++)
            for (int k = (int)max64(0, sum - bins + 1); k <= min64(sum, bins - 1); k++) {
                const float one = turn->profiles[i][k], other = turn->profiles[i + TURN_VIEWS / 2][sum - k];
                product += one * other;
                squares += one * one + other * other;
            }
        /* A match of a few bins may be chance. */
        const float overlap = (float)min64(sum + 1, 2 * bins - 1 - sum);
        const bool is_offset =
            turn->looking->look->overhang == OVERHANG_LEFT || turn->looking->look->overhang == OVERHANG_RIGHT;
        if (is_offset || overlap >= (float)bins / 2)
            best = fmaxf(best, likeness(product, squares));
    }
    return best;
}

static void compare_sides(struct turn *turn) {
    const struct looking *looking = turn->looking;
    const struct settings *settings = &looking->glimpse->settings;
    const double sense = looking->glimpse->sense;
    rebin(turn, sense, 0, turn->profiles);
    rebin(turn, sense, 1, turn->later);
    const float moving = keep_what_turns(looking, turn->profiles);
    keep_what_turns(looking, turn->later);
    /* Opposed views can be no more alike than neighbours are. */
    float product = 0, squares = 0;
    for (int i = 0; i < TURN_VIEWS; i++)
        for (int k = 0; k < looking->bins; k++) {
            product += turn->profiles[i][k] * turn->later[i][k];
            squares += turn->profiles[i][k] * turn->profiles[i][k] + turn->later[i][k] * turn->later[i][k];
        }
    const float possible = likeness(product, squares), stated = best_likeness(turn);
    if (!(possible > 0.6F))
        return;
    if (settings->beam == BEAM_CONE) {
        rebin(turn, -sense, 0, turn->profiles);
        keep_what_turns(looking, turn->profiles);
        const float other = best_likeness(turn);
        looking->look->turns_other_way = other > 0.85F * possible && other > stated + 0.02F + (1 - other) / 2;
    }
    looking->look->opposed_views_differ = !looking->look->turns_other_way && moving > LEAST_MOVING_SHARE &&
                                          stated < 0.5F * possible &&
                                          looking->look->overhang != OVERHANG_BOTH;
}

bool judge_opposed_views(struct looking *looking, struct error *error) {
    const struct glimpse *glimpse = looking->glimpse;
    const struct settings *settings = &glimpse->settings;
    const int row = looking->rows / 2;
    const double height =
        (double)stride_at(glimpse->parts[STACK_PROJECTIONS].rows, row) - settings->center_row;
    /* Only near a cone's central plane do opposed rays run through the same matter. */
    if (glimpse->has_shifts || !glimpse->is_level ||
        (settings->beam == BEAM_CONE &&
         fabs(height) * settings->pixel_height > 0.02 * settings->source_detector))
        return true;
    struct turn *turn = calloc(1, sizeof *turn);
    struct folded_view *views = calloc((size_t)looking->frames, sizeof *views);
    const bool ok = turn && views;
    if (ok) {
        turn->looking = looking;
        turn->row = row;
        turn->views = views;
        if (fold_views(turn))
            compare_sides(turn);
    }
    free(views);
    free(turn);
    return ok || fail(error, STATUS_NO_MEMORY, "no memory to look at the scan");
}
