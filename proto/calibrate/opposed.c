/* A ray that is measured from both sides reads the same. In a parallel beam that is every ray of views half a
 * turn apart. In a cone it is the rays from the source's path to itself, and nearly so those beside them.
 * Differences between neighbouring rays are compared, which a flickering beam does not change. */
#include "proto/calibrate/fit.h"

#define EQUATIONS 100000.0
#define HASTY_EQUATIONS 1200.0
#define LEAST_PAIRS 8
#define MOST_END_VIEWS 8
/* In the level's pixels at the rim: how far the sample may move between views that are interpolated, and
 * within those that are continued beyond a half turn's end. */
#define GAP_TRAVEL 5.0
#define END_TRAVEL 2.0

/* The view at any angle, as a sum of key views. */
struct blend {
    int count;
    struct {
        int key;
        float weight, lift;
        struct placed_view view;
    } of[MOST_END_VIEWS];
};

/* A ray's two ends. */
struct ray {
    struct blend blends[2];
    float s, t; /* at the first end; at the other both are negated */
};

static double last_angle(const struct fit *fit) {
    return key_angle(fit, fit->keys - 1);
}

static double fan_angle(const struct fit *fit, double s) {
    return fit->is_arc ? s * fit->per_focal : atan(s * fit->per_focal);
}

/* Otherwise things move up and down between opposed views, and that tells nothing of the roll. */
static bool is_upright(const struct fit *fit) {
    return !fit->is_free[TILT] && fit->guess.at[TILT] == 0;
}

static bool applies(const struct fit *fit) {
    const double lacking = M_PI - 2 * fan_angle(fit, fit->half_width) - last_angle(fit);
    return fit->miniature->is_closed
               ? is_upright(fit)
               : lacking * fit->levels[fit->level_count - 1].size[COLUMNS] / 2 < GAP_TRAVEL;
}

/* By a straight line through `count` views. */
static void blend_views(const struct scene *scene, int first, int count, double angle, struct blend *blend) {
    const struct fit *fit = scene->fit;
    double mean = 0, spread = 1e-18;
    for (int i = 0; i < count; i++)
        mean += key_angle(fit, first + i) / count;
    for (int i = 0; i < count; i++)
        spread += pow(key_angle(fit, first + i) - mean, 2);
    blend->count = count;
    for (int i = 0; i < count; i++) {
        const double own = key_angle(fit, first + i);
        blend->of[i].key = first + i;
        blend->of[i].weight = (float)(1.0 / count + (own - mean) * (angle - mean) / spread);
        blend->of[i].lift = (float)(fit->miniature->rise * (angle - own));
        blend->of[i].view = scene_key(scene, first + i);
    }
}

static bool blend_between(const struct scene *scene, double angle, struct blend *blend) {
    const struct fit *fit = scene->fit;
    const int before = key_before(fit, angle);
    const bool is_exact = before >= 0 && angle - key_angle(fit, before) < 1e-6;
    if (!is_exact && (before < 0 || (!fit->miniature->is_closed && before + 1 == fit->keys) ||
                      scene_travel(scene, key_angle(fit, before + 1) - key_angle(fit, before)) > GAP_TRAVEL))
        return false;
    blend_views(scene, before, is_exact ? 1 : 2, angle, blend);
    return true;
}

/* A half turn's ends are not quite opposed, so each is continued to the middle of the gap between them. */
static bool blend_ends(const struct scene *scene, double apart, struct blend blends[2]) {
    const struct fit *fit = scene->fit;
    const double gap = apart - last_angle(fit);
    int count = 2;
    while (count < min64(MOST_END_VIEWS, fit->keys / 4) &&
           scene_travel(scene, key_angle(fit, count)) < END_TRAVEL)
        count++;
    blend_views(scene, 0, count, -gap / 2, &blends[0]);
    blend_views(scene, fit->keys - count, count, apart - gap / 2, &blends[1]);
    return scene_travel(scene, fabs(gap)) < GAP_TRAVEL;
}

/* From a key view, or with -1 from the ends. False if it is not measured twice. */
static bool trace(const struct scene *scene, int key, float s, struct ray *ray) {
    const struct fit *fit = scene->fit;
    const double fan = fan_angle(fit, s), apart = M_PI - 2 * fan;
    ray->s = s;
    ray->t = fit->miniature->rise == 0
                 ? 0
                 : (float)(fit->miniature->rise * apart / (2 * pow(cos(fan), fit->is_arc ? 1 : 2)));
    if (key < 0)
        return blend_ends(scene, apart, ray->blends);
    blend_views(scene, key, 1, key_angle(fit, key), &ray->blends[0]);
    return blend_between(scene, key_angle(fit, key) + apart, &ray->blends[1]);
}

static struct sample sample_end(const struct scene *scene, const struct ray *ray, int end, float height) {
    const float sign = end ? -1 : 1;
    const struct blend *blend = &ray->blends[end];
    struct sample sum = {.is_inside = true};
    for (int i = 0; i < blend->count; i++) {
        const struct sample own =
            scene_sample(scene, blend->of[i].view, sign * ray->s, height + sign * ray->t + blend->of[i].lift);
        sum.value += blend->of[i].weight * own.value;
        sum.s += blend->of[i].weight * own.s;
        sum.t += blend->of[i].weight * own.t;
        sum.is_inside &= own.is_inside;
    }
    return sum;
}

static void compare(const struct scene *scene, const struct ray *rays[2], const float heights[2],
                    struct tally *tally) {
    struct sample samples[2][2];
    for (int i = 0; i < 2; i++)
        for (int end = 0; end < 2; end++)
            if (!(samples[i][end] = sample_end(scene, rays[i], end, heights[i])).is_inside)
                return;
    const double near = samples[1][0].value - samples[0][0].value,
                 far = samples[1][1].value - samples[0][1].value;
    struct equation equation;
    equation_begin(&equation, near - far, near * near + far * far);
    for (int i = 0; i < 2 && !scene->is_hasty; i++) {
        /* Both ends share their slopes, so that a rigid motion changes nothing. */
        const double half = i ? 0.5 : -0.5, along = half * (samples[i][0].s - samples[i][1].s),
                     down = half * (samples[i][0].t + samples[i][1].t);
        for (int end = 0, sign = 1; end < 2; end++, sign = -1) {
            const struct blend *blend = &rays[i]->blends[end];
            for (int k = 0; k < blend->count; k++)
                equation_depends(&equation, scene, blend->of[k].key,
                                 is_upright(scene->fit) ? (double)sign * rays[i]->s : 0,
                                 heights[i] + (double)sign * rays[i]->t, blend->of[k].weight * along,
                                 (double)sign * blend->of[k].weight * down);
        }
    }
    tally_add(tally, scene, &equation);
}

static void compare_view(const struct scene *scene, int key, const struct lattice *lattice, struct range rows,
                         struct tally *tally) {
    const float across = (float)scene->level->scale[COLUMNS],
                down = (float)(scene->level->scale[ROWS] / scene->fit->aspect);
    struct ray left, right;
    for (int x = 0; x < lattice->count[COLUMNS] && range_count(rows) > 0; x++) {
        const float s = lattice_at(lattice, COLUMNS, x);
        if (!trace(scene, key, s - across, &left) || !trace(scene, key, s + across, &right))
            continue;
        for (int y = (int)rows.first; y < rows.end; y++) {
            const float t = lattice_at(lattice, ROWS, y);
            if (lattice->count[ROWS] > 1 && !scene->is_hasty && (x + y) % 2)
                compare(scene, (const struct ray *[]){&left, &left}, (float[]){t - down, t + down}, tally);
            else
                compare(scene, (const struct ray *[]){&left, &right}, (float[]){t, t}, tally);
        }
    }
}

static void testify(const struct scene *scene, int part, struct tally *tally) {
    const struct fit *fit = scene->fit;
    const struct miniature *miniature = fit->miniature;
    const double reach = fmin(-scene->span[COLUMNS].low, scene->span[COLUMNS].high);
    const double lift = fabs(miniature->rise) * M_PI / 2;
    struct interval span[] = {{-reach, reach}, scene->span[ROWS]};
    if (scene->level->size[ROWS] > 1) { /* beyond this, a cone's two rays part by over a pixel */
        const double beside = scene->level->scale[ROWS] / (2 * fit->half_width * fit->per_focal);
        span[ROWS] =
            (struct interval){fmax(span[ROWS].low + lift, -beside), fmin(span[ROWS].high - lift, beside)};
    }
    const double spare = last_angle(fit) - M_PI + 2 * fan_angle(fit, reach);
    const bool by_ends = !miniature->is_closed && scene_travel(scene, spare) < END_TRAVEL;
    const int starts = miniature->is_closed ? fit->keys : by_ends ? 1 : key_before(fit, spare) + 1;
    const double most = scene->is_hasty ? HASTY_EQUATIONS : EQUATIONS;
    const struct lattice whole = lattice_of(scene, span, most, 0);
    const double fitting = most / fmax(1, whole.count[COLUMNS] * whole.count[ROWS]);
    const int pairs =
        fit->aligns && !scene->is_hasty ? starts : (int)fmin(starts, fmax(LEAST_PAIRS, fitting));
    for (int pair = 0; pair < pairs; pair++) {
        const struct lattice lattice = lattice_of(scene, span, most / pairs, pair);
        const bool by_rows = lattice.count[ROWS] >= min64(PARTS, pairs);
        if (by_rows || pair * PARTS / pairs == part)
            compare_view(
                scene,
                by_ends ? -1 : (int)((pair + fmod(pair * GOLDEN, 1) * (pairs < starts)) * starts / pairs),
                &lattice,
                by_rows ? part_of(lattice.count[ROWS], part) : (struct range){0, lattice.count[ROWS]}, tally);
    }
}

const struct witness opposed_rays = {applies, testify, .overlap = 4};
