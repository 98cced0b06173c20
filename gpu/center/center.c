/* Views half a turn apart are each other's mirror images about the axis.
 *
 * A full turn has many such pairs. A half turn has only its two ends, which are not quite opposed, so each is
 * continued to the middle of the gap between them. The search is made at several blurs: a narrow one is more
 * precise, and a wide one stands more noise and lets more views take part.
 *
 * A cone's views are first rebinned to parallel ones. */
#include "gpu/center/center.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/center/mirror.h"
#include "gpu/center/rebin.h"
#include "gpu/device.h"
#include "gpu/shift.h"
#include "proto/calibrate/lines.h"
#include "proto/plan/feldkamp.h"

/* Rows are averaged in bands of CENTER_ROWS. Of many rows, a few bands are taken. */
#define MOST_BANDS 8
#define MOST_PAIRS 128
#define LEAST_OPPOSED 5
/* An end of a half turn is the views in which a feature half way out moves by this many blurs. */
#define END_BLURS 2.0
#define MOST_END_VIEWS 48
/* The share of a movement by one blur that a straight line fails to foresee. */
#define UNFORESEEN 0.05
#define STRIPE_VIEWS 96
#define SPIKE_REACH 2
/* The best of many chance matches stands out by about this much. */
#define CHANCE_DISTINCTNESS 0.3
#define NARROWEST_BLUR 0.75
#define BLURS 6 /* each twice the last */
/* A half turn's axis is not looked for in this share of the columns at either side. */
#define HALF_TURN_MARGIN 0.08
/* A cone is rebinned anew if its axis is this share of the columns from the middle. */
#define OFF_MIDDLE_SHARE 0.01

struct finder {
    const struct slab *slab;
    int columns, count, bands;
    struct folded_view *places; /* their angles rise from zero */
    struct rebinning rebinning;
    double first_angle; /* of the places, among the rebinning's views */
    float *stripes;     /* [band][column] */
    float *line, *spare;
    struct profile_pairs pairs;
};

/* Orders the views round the circle, starting after its widest gap. */
static void place_views(const struct views *views, struct folded_view *places) {
    const int count = views->count;
    for (int i = 0; i < count; i++)
        places[i] = fold_view(views->list[i].angle_rad, 2 * M_PI, i);
    start_after_widest_gap(places, count);
}

static bool is_cone(const struct finder *finder) {
    return cone_diverges(&finder->slab->recipe.cone);
}

/* Takes the views as places, but for those of a short scan's ends that lack some of their parallel rays. */
static void choose_places(struct finder *finder) {
    const struct folded_view *views = finder->rebinning.views;
    const int count = finder->slab->views.count;
    const double span = views[count - 1].angle;
    const bool open = is_cone(finder) && 2 * M_PI - span > WEDGE_STEPS * span / (count - 1);
    const double least = open ? -rebin_fan_angle(&finder->rebinning, 0) : 0;
    const double most = span - (open ? rebin_fan_angle(&finder->rebinning, finder->columns - 1) : 0);
    finder->count = 0;
    for (const struct folded_view *view = views; view < views + count; view++)
        if (view->angle >= least && view->angle <= most) {
            finder->first_angle = finder->count == 0 ? view->angle : finder->first_angle;
            finder->places[finder->count++] =
                (struct folded_view){view->angle - finder->first_angle, view->view};
        }
}

static struct range band_rows(const struct finder *finder, int band) {
    const struct range rows = finder->slab->rows;
    const int64_t first = rows.first + range_count(rows) * band / finder->bands;
    const int64_t end = rows.first + range_count(rows) * (band + 1) / finder->bands;
    return (struct range){first, min64(end, first + CENTER_ROWS)};
}

static void add_band(const struct finder *finder, int band, int place, float weight, float *sum) {
    const struct range rows = band_rows(finder, band);
    const float share = weight / (float)range_count(rows);
    unsigned repaired = 0;
    if (is_cone(finder))
        rebin_add(&finder->rebinning, rows, finder->first_angle + finder->places[place].angle, share, sum);
    for (int64_t row = rows.first; !is_cone(finder) && row < rows.end; row++) {
        const struct raw_line line = slab_line(finder->slab, row, finder->places[place].view);
        for (int k = 0; k < finder->columns; k++)
            sum[k] += share * line_attenuation(&line, k, &repaired);
    }
    report_progress();
}

/* Stripes match themselves, and do not move with the sample. */
static void find_stripes(struct finder *finder, int band) {
    const int views = (int)min64(finder->count, STRIPE_VIEWS), columns = finder->columns;
    const int reach = (int)clamp64(columns / 16, 1, MEDIAN_REACH);
    memset(finder->line, 0, (size_t)columns * sizeof(float));
    for (int i = 0; i < views; i++)
        add_band(finder, band, i * finder->count / views, 1 / (float)views, finder->line);
    for (int k = 0; k < columns; k++)
        finder->stripes[band * columns + k] =
            finder->line[k] - median_around(finder->line, columns, k, reach);
}

/* Adds the view in a place to a profile, without stripes and spikes, and shifted to the common axis. */
static void add_view(struct finder *finder, int band, int place, float weight, float *profile) {
    const struct slab *slab = finder->slab;
    const struct corrections *plan = &slab->recipe.corrections;
    const int columns = finder->columns;
    const float view_shift = is_cone(finder) ? 0 : slab->view_shifts[finder->places[place].view].columns;
    for (int k = 0; k < columns; k++)
        finder->line[k] = -finder->stripes[band * columns + k];
    add_band(finder, band, place, 1, finder->line);
    for (int k = 0; k < columns; k++)
        finder->spare[k] = median_around(finder->line, columns, k, SPIKE_REACH);
    const struct range rows = band_rows(finder, band);
    const float row = (float)(rows.first + rows.end - 1) / 2;
    const struct shift shift =
        shift_by(view_shift + (plan->center_slope + plan->turn.lean) * (row - plan->center_row));
    for (int k = 0; k < columns; k++)
        profile[k] += weight * shifted_value(finder->spare, columns, false, &shift, k);
}

static float *next_pair(struct profile_pairs *pairs) {
    const size_t size = 2 * (size_t)pairs->columns;
    return memset(pairs->values + size * (size_t)pairs->count++, 0, size * sizeof(float));
}

/* For the first `count` places, each of which has views on both sides of its opposite. */
static void pair_opposed_views(struct finder *finder, int band, int count) {
    const struct folded_view *places = finder->places;
    const int pairs = (int)min64(count, MOST_PAIRS / finder->bands);
    for (int i = 0, after = 1; i < pairs; i++) {
        const int place = i * count / pairs;
        const double opposite = places[place].angle + M_PI;
        while (after + 1 < finder->count && places[after].angle < opposite)
            after++;
        const double step = places[after].angle - places[after - 1].angle;
        const float share = step > 0 ? (float)((opposite - places[after - 1].angle) / step) : 1;
        float *pair = next_pair(&finder->pairs);
        add_view(finder, band, place, 1, pair);
        add_view(finder, band, after - 1, 1 - share, pair + finder->columns);
        add_view(finder, band, after, share, pair + finder->columns);
    }
}

/* Fits a straight line through each column of some views, and continues it to an angle. */
static void extrapolate(struct finder *finder, int band, int first, int views, double angle, float *profile) {
    const struct folded_view *places = finder->places + first;
    double mean = 0, spread = 1e-12;
    for (int i = 0; i < views; i++)
        mean += places[i].angle / views;
    for (int i = 0; i < views; i++)
        spread += pow(places[i].angle - mean, 2);
    for (int i = 0; i < views; i++)
        add_view(finder, band, first + i,
                 (float)(1.0 / views + (places[i].angle - mean) * (angle - mean) / spread), profile);
}

/* Pairs the ends of a half turn. Returns the error that the sample's movement may leave in their sum. */
static double pair_ends(struct finder *finder, double blur) {
    const double span = finder->places[finder->count - 1].angle, gap = M_PI - span;
    const double step = span / (finder->count - 1), speed = finder->columns / 4.0;
    const double most = fmin(MOST_END_VIEWS, finder->count / 8.0);
    const int views = (int)fmax(2, fmin(END_BLURS * blur / (speed * step), most));
    finder->pairs.count = 0;
    for (int band = 0; band < finder->bands; band++) {
        float *pair = next_pair(&finder->pairs);
        extrapolate(finder, band, 0, views, -gap / 2, pair);
        extrapolate(finder, band, finder->count - views, views, span + gap / 2, pair + finder->columns);
    }
    const double travel = speed * (fabs(gap) + step * (views - 2) / 2);
    return UNFORESEEN * travel * fmin(4, pow(travel / blur, 2));
}

static bool match_at_each_blur(struct finder *finder, struct mirror *mirrors, struct error *error) {
    const double span = finder->places[finder->count - 1].angle, widest = 2.0 * (finder->columns - 1);
    int opposed = 0;
    while (finder->places[opposed].angle + M_PI <= span)
        opposed++;
    const bool half_turn = opposed < LEAST_OPPOSED;
    for (int band = 0; band < finder->bands; band++) {
        find_stripes(finder, band);
        if (!half_turn)
            pair_opposed_views(finder, band, opposed);
    }
    const double margin = half_turn ? HALF_TURN_MARGIN * widest : 0;
    for (int i = 0; i < BLURS; i++) {
        const struct mirror_search search = {NARROWEST_BLUR * (1 << i), margin, widest - margin,
                                             span > 1.5 * M_PI ? 0.2 : 0.5};
        mirrors[i] = (struct mirror){NAN, INFINITY, 0};
        if (i > 0 && search.blur > finder->columns / 20.0)
            continue;
        const double unforeseen = half_turn ? pair_ends(finder, search.blur) : 0;
        if (!mirror_find(&finder->pairs, &search, &mirrors[i], error))
            return false;
        mirrors[i].error = hypot(mirrors[i].error, unforeseen);
        report_progress();
    }
    return true;
}

static double worth(const struct mirror *mirror) {
    return fmin(1, 2 * mirror->distinctness) / mirror->error;
}

/* Each blur sees another band of frequencies, so those that agree with the surest are averaged. */
static struct center combine(const struct mirror *mirrors, double last_column) {
    const struct mirror *best = mirrors;
    for (int i = 1; i < BLURS; i++)
        best = worth(&mirrors[i]) > worth(best) ? &mirrors[i] : best;
    /* Without a match the middle is as good as any column, and the job warns of it. */
    if (!(worth(best) > 0))
        return (struct center){last_column / 2, 0};
    double sum = 0, weight = 0, distinctness = 0;
    for (const struct mirror *mirror = mirrors; mirror < mirrors + BLURS; mirror++)
        if (fabs(mirror->sum - best->sum) <= 3 * hypot(mirror->error, best->error)) {
            sum += mirror->sum / pow(mirror->error, 2);
            distinctness += mirror->distinctness / pow(mirror->error, 2);
            weight += 1 / pow(mirror->error, 2);
        }
    /* The centre is half the sum. Either a close rival or an error of half a column makes it doubtful. */
    const double alone =
        fmax(0, fmin(1, (distinctness / weight - CHANCE_DISTINCTNESS) / CHANCE_DISTINCTNESS));
    return (struct center){sum / weight / 2, alone / (1 + pow(best->error, 2))};
}

/* The mean distance of lines' values from each line's own mean. */
static double contrast(const float *lines, int count, int columns) {
    double sum = 0;
    for (const float *line = lines; line < lines + (size_t)count * (size_t)columns; line += columns) {
        double mean = 0;
        for (int k = 0; k < columns; k++)
            mean += line[k] / (double)columns;
        for (int k = 0; k < columns; k++)
            sum += fabs(line[k] - mean);
    }
    return sum / count / columns;
}

/* Counts the centre from the first column in use. */
static bool search(struct finder *finder, struct center *center, struct error *error) {
    struct mirror mirrors[BLURS];
    choose_places(finder);
    finder->pairs.count = 0;
    if (finder->count < 2)
        return fail(error, STATUS_INVALID, "no rotation axis shows in so short an arc of views: set center");
    if (!match_at_each_blur(finder, mirrors, error))
        return false;
    *center = combine(mirrors, finder->columns - 1);
    /* If the sample is fainter than the stripes, what is left of them may have made the match. */
    const double sample = contrast(finder->pairs.values, 2 * finder->pairs.count, finder->columns);
    const double stripes = contrast(finder->stripes, finder->bands, finder->columns);
    center->confidence *= sample < stripes ? sample / stripes : 1;
    return true;
}

bool center_find(const struct slab *slab, struct center *center, struct error *error) {
    if (slab->views.count < 2)
        return fail(error, STATUS_INVALID, "no rotation axis shows in fewer than two frames: set center");
    const int columns = (int)range_count(slab->recipe.settings.columns);
    struct folded_view *views = calloc(2 * (size_t)slab->views.count, sizeof *views);
    struct finder finder = {.slab = slab,
                            .columns = columns,
                            .bands = (int)min64(MOST_BANDS, divide_up(range_count(slab->rows), CENTER_ROWS)),
                            .rebinning = {slab, views, (columns - 1) / 2.0},
                            .line =
                                calloc((size_t)columns * (2 + MOST_BANDS + 2 * MOST_PAIRS), sizeof(float))};
    bool ok = (views && finder.line) || fail(error, STATUS_NO_MEMORY, "no memory to find the centre");
    if (ok) {
        finder.places = views + slab->views.count;
        finder.spare = finder.line + columns;
        finder.stripes = finder.spare + columns;
        finder.pairs = (struct profile_pairs){0, columns, finder.stripes + MOST_BANDS * columns};
        place_views(&slab->views, views);
        ok = search(&finder, center, error);
    }
    if (ok && is_cone(&finder) &&
        fabs(center->column - finder.rebinning.center) > OFF_MIDDLE_SHARE * columns) {
        finder.rebinning.center = center->column;
        ok = search(&finder, center, error);
    }
    if (ok)
        center->column += (double)slab->recipe.settings.columns.first;
    free(views);
    free(finder.line);
    return ok;
}
