/* Matches the views to the projections of a coarse volume. Only this sees a slow drift that opposed views
 * share, and only broad features tell of that. So each group of views is summed in a few smooth windows.
 *
 * The volume is a cloud of points wherever no view shows air, with unknown masses. They are not solved for.
 * Their covariance in the windows gives, in one step, what no volume can explain. */
#include <stdlib.h>
#include <string.h>

#include "proto/calibrate/fit.h"

#define LEAST_GROUPS 16
#define MOST_GROUPS 26
#define GROUP_RAD 0.2
/* The windows are quadratic B-splines. Fewer groups leave room for more of them down the frame. */
#define ACROSS 11
#define MOST_DOWN 6
#define MOST_WINDOWS (ACROSS * MOST_DOWN)
#define MOST_SUMS (MOST_GROUPS * ACROSS * 4)
#define POINTS 4000
#define MOST_TRIES 400000
#define PLACES 6000.0
/* The cloud reaches this many times as far as the field, and is whole where all views show this attenuation.
 */
#define OVERHANG 2.0
#define SOLID 0.1
/* The shares of noise that are tried, each a hundred times the last. */
#define NOISES 4
#define LEAST_NOISE 1e-6
/* Errors of the model are not as independent as it takes them to be. */
#define CAUTION 2.0

/* What is summed: the attenuation, and its derivatives by s, t and the roll. */
enum { VALUE, ALONG, DOWNWARD, TURNED, TERMS };

struct cloud {
    struct scene scene, coarse;
    struct interval span[2];
    int groups, down, windows, sums;
    float air;
    double terms[TERMS][MOST_SUMS];
    double overlaps[MOST_WINDOWS][MOST_WINDOWS], areas[MOST_WINDOWS];
    int point_count;
    float points[POINTS][3];
    float cosines[MOST_KEYS], sines[MOST_KEYS];
    float shadows[POINTS][MOST_SUMS]; /* what each point adds to the sums */
    double covariance[MOST_SUMS * MOST_SUMS];
    struct attempt {
        double lower[MOST_SUMS * MOST_SUMS];
        /* The value, the roll's term, and each group's two shifts, with the covariance divided out. */
        double columns[2 + 2 * MOST_GROUPS][MOST_SUMS];
        double variance, cost;
    } attempts[NOISES];
};

static struct range group_of(const struct cloud *cloud, int group) {
    const int64_t keys = cloud->scene.fit->keys;
    return (struct range){keys * group / cloud->groups, keys * (group + 1) / cloud->groups};
}

/* Adds the windows' heights at a place, times `weight`. */
static void add_windows(const struct cloud *cloud, double s, double t, double weight, double *windows) {
    const bool has_rows = cloud->down > 1;
    const double places[] = {s, t}, pieces[] = {ACROSS - 2, cloud->down - 2};
    double heights[2][3] = {{0}, {1, 0, 0}};
    int first[2] = {0};
    for (int axis = COLUMNS; axis <= has_rows; axis++) {
        const struct interval span = cloud->span[axis];
        const double at = (places[axis] - span.low) / (span.high - span.low) * pieces[axis],
                     part = at - floor(at);
        if (!(at >= 0 && at < pieces[axis]))
            return;
        first[axis] = (int)at;
        heights[axis][0] = (1 - part) * (1 - part) / 2;
        heights[axis][2] = part * part / 2;
        heights[axis][1] = 1 - heights[axis][0] - heights[axis][2];
    }
    for (int y = 0; y < (has_rows ? 3 : 1); y++)
        for (int x = 0; x < 3; x++)
            windows[(first[ROWS] + y) * ACROSS + first[COLUMNS] + x] +=
                weight * heights[ROWS][y] * heights[COLUMNS][x];
}

static void sum_group(void *job, int group) {
    struct cloud *cloud = job;
    const struct range keys = group_of(cloud, group);
    const struct lattice lattice = lattice_of(&cloud->scene, cloud->span, PLACES, 0);
    const int places = lattice.count[COLUMNS] * lattice.count[ROWS];
    for (int place = 0; place < places; place++) {
        const float s = lattice_at(&lattice, COLUMNS, place % lattice.count[COLUMNS]),
                    t = lattice_at(&lattice, ROWS, place / lattice.count[COLUMNS]);
        double terms[TERMS] = {0}, windows[MOST_WINDOWS] = {0};
        for (int key = (int)keys.first; key < keys.end; key++) {
            const struct sample sample = scene_sample(&cloud->scene, scene_key(&cloud->scene, key), s, t);
            terms[VALUE] += sample.value, terms[ALONG] += sample.s, terms[DOWNWARD] += sample.t;
        }
        terms[TURNED] = terms[ALONG] * t - terms[DOWNWARD] * s;
        add_windows(cloud, s, t, 1, windows);
        for (int i = 0; i < cloud->windows; i++) {
            for (int term = 0; term < TERMS; term++)
                cloud->terms[term][group * cloud->windows + i] +=
                    windows[i] * terms[term] / places / (double)range_count(keys);
            for (int k = 0; group == 0 && k < cloud->windows; k++)
                cloud->overlaps[i][k] += windows[i] * windows[k] / places;
            if (group == 0)
                cloud->areas[i] += windows[i] / places;
        }
    }
}

static struct spot spot_of(const struct cloud *cloud, const float point[3], int key) {
    const float c = cloud->cosines[key], s = cloud->sines[key];
    const struct miniature *miniature = cloud->scene.fit->miniature;
    return scene_spot(&cloud->scene, point[0] * c + point[1] * s, point[1] * c - point[0] * s,
                      point[2] - (float)(miniature->rise * miniature->views[key].angle_rad));
}

/* The mean of each view's lowest value, unless that is too high for air. */
static float air_level(const struct fit *fit) {
    const struct pictures *coarse = &fit->levels[fit->level_count - 1];
    float sum = 0;
    for (int key = 0; key < fit->keys; key++) {
        const float *pixels = pictures_line(coarse, key, -1) - 1;
        float lowest = INFINITY;
        for (size_t i = 0; i < pictures_area(coarse); i++)
            lowest = fminf(lowest, pixels[i]);
        sum += lowest / (float)fit->keys;
    }
    return sum < 2 * SOLID ? sum : 0;
}

/* Whether some view sees it, and none sees less than `least` there. */
static bool is_solid(const struct cloud *cloud, const float point[3], float least) {
    const struct scene *scene = &cloud->coarse;
    const int keys = scene->fit->keys;
    bool is_seen = false;
    for (int i = 0; i < min64(keys, 64); i++) {
        const int key = (int)(fmod(i * GOLDEN, 1) * keys);
        const struct spot spot = spot_of(cloud, point, key);
        if (!(spot.nearness > 0 && spot.nearness < 4))
            return false;
        if (spot.s < cloud->span[COLUMNS].low || spot.s > cloud->span[COLUMNS].high ||
            (cloud->down > 1 && (spot.t < cloud->span[ROWS].low || spot.t > cloud->span[ROWS].high)))
            continue;
        if (scene_sample(scene, scene_key(scene, key), spot.s, spot.t).value < cloud->air + least)
            return false;
        is_seen = true;
    }
    return is_seen;
}

static void scatter_points(struct cloud *cloud) {
    const struct scene *scene = &cloud->scene;
    const struct fit *fit = scene->fit;
    const struct interval rows = cloud->span[ROWS];
    const double reach = OVERHANG * fmax(-cloud->span[COLUMNS].low, cloud->span[COLUMNS].high);
    const double lift = fit->miniature->rise * key_angle(fit, fit->keys - 1);
    const double spare = reach * (fabs(scene->tilt_sin) + fit->per_focal * fmax(-rows.low, rows.high));
    const double low = (rows.low - spare) / scene->tilt_cos + fmin(0, lift),
                 high = (rows.high + spare) / scene->tilt_cos + fmax(0, lift);
    static const double strides[] = {0.8566748838545029, 0.7338918566271260, 0.6287067210378087,
                                     0.5385972572236101};
    for (int i = 0; i < MOST_TRIES && cloud->point_count < POINTS; i++) {
        double shares[4];
        for (int k = 0; k < 4; k++)
            shares[k] = i * strides[k] - floor(i * strides[k]);
        float *point = cloud->points[cloud->point_count];
        /* A small sample is then filled in about the points that have hit it. */
        const bool is_blind = i < MOST_TRIES / 2 || cloud->point_count == 0;
        const double box[3][2] = {{-reach, reach}, {-reach, reach}, {low, high}};
        for (int k = 0; k < (cloud->down > 1 ? 3 : 2); k++)
            point[k] = (float)(is_blind ? box[k][0] + (box[k][1] - box[k][0]) * shares[k]
                                        : cloud->points[i % cloud->point_count][k] +
                                              reach / 20 * (2 * shares[k] - 1));
        cloud->point_count +=
            hypotf(point[0], point[1]) < reach && is_solid(cloud, point, (float)(SOLID * (0.02 + shares[3])));
    }
}

static void cast_shadow(void *job, int point) {
    struct cloud *cloud = job;
    const struct fit *fit = cloud->scene.fit;
    for (int group = 0; group < cloud->groups; group++) {
        const struct range keys = group_of(cloud, group);
        double windows[MOST_WINDOWS] = {0};
        for (int key = (int)keys.first; key < keys.end; key++) {
            const struct spot spot = spot_of(cloud, cloud->points[point], key);
            const double s = fit->is_arc ? 0 : spot.s * fit->per_focal, t = spot.t * fit->per_focal;
            const double area = spot.nearness * (cloud->down > 1 ? spot.nearness : 1);
            if (spot.nearness > 0)
                add_windows(cloud, spot.s, spot.t, area * sqrt(1 + s * s + t * t), windows);
        }
        for (int i = 0; i < cloud->windows; i++)
            cloud->shadows[point][group * cloud->windows + i] =
                (float)(windows[i] / (double)range_count(keys));
    }
}

/* A group's rows of the covariance. */
static void add_shadows(void *job, int group) {
    struct cloud *cloud = job;
    for (int point = 0; point < cloud->point_count; point++) {
        const float *shadow = cloud->shadows[point];
        for (int i = group * cloud->windows; i < (group + 1) * cloud->windows; i++) {
            const double own = shadow[i] / (double)cloud->point_count;
            for (int k = 0; own != 0 && k <= i; k++)
                cloud->covariance[i * cloud->sums + k] += own * shadow[k];
        }
    }
}

/* What is left of the first column's square, once the groups' shifts have explained what they can. */
static double least_misfit(const struct cloud *cloud, const struct attempt *attempt) {
    const int n = 2 * cloud->groups;
    double matrix[4 * MOST_GROUPS * MOST_GROUPS], vector[2 * MOST_GROUPS];
    for (int i = 0; i < n; i++) {
        vector[i] = dot_product(attempt->columns[2 + i], attempt->columns[0], cloud->sums);
        for (int k = 0; k <= i; k++)
            matrix[i * n + k] = dot_product(attempt->columns[2 + i], attempt->columns[2 + k], cloud->sums);
        matrix[i * n + i] = matrix[i * n + i] * (1 + 1e-9) + 1e-30;
    }
    if (isnan(factor(matrix, n)))
        return NAN;
    divide_forward(matrix, n, vector);
    return dot_product(attempt->columns[0], attempt->columns[0], cloud->sums) -
           dot_product(vector, vector, n);
}

/* Each group also has noise, and a level of its own, as from a flickering beam. */
static void try_noise(void *job, int index) {
    struct cloud *cloud = job;
    struct attempt *attempt = &cloud->attempts[index];
    const int n = cloud->sums, windows = cloud->windows;
    const double noise = LEAST_NOISE * pow(100, index);
    memcpy(attempt->lower, cloud->covariance, (size_t)n * (size_t)n * sizeof(double));
    for (int i = 0; i < n; i++) {
        const int first = i / windows * windows;
        for (int k = first; k <= i; k++)
            attempt->lower[i * n + k] += noise * cloud->overlaps[i - first][k - first] +
                                         cloud->areas[i - first] * cloud->areas[k - first];
        attempt->columns[0][i] = cloud->terms[VALUE][i];
        attempt->columns[1][i] = cloud->terms[TURNED][i];
        attempt->columns[2 + 2 * (i / windows)][i] = cloud->terms[ALONG][i];
        attempt->columns[3 + 2 * (i / windows)][i] = cloud->terms[DOWNWARD][i];
    }
    attempt->cost = factor(attempt->lower, n);
    for (int column = 0; column < 2 + 2 * cloud->groups && !isnan(attempt->cost); column++)
        divide_forward(attempt->lower, n, attempt->columns[column]);
    attempt->variance = least_misfit(cloud, attempt) / (n - 2 * cloud->groups);
    attempt->cost += n * log(attempt->variance);
}

static void testify(struct cloud *cloud, const struct attempt *attempt, struct evidence *evidence) {
    const struct fit *fit = cloud->scene.fit;
    struct tally tally = {.matrix = memset(cloud->covariance, 0, sizeof cloud->covariance)};
    for (int i = 0; i < cloud->sums; i++) {
        struct equation equation;
        equation_begin(&equation, attempt->columns[0][i], 0);
        for (int group = 0; group <= i / cloud->windows; group++) {
            const struct range keys = group_of(cloud, group);
            for (int key = (int)keys.first; key < keys.end; key++)
                equation_depends(&equation, &cloud->scene, key, 0, 0,
                                 attempt->columns[2 + 2 * group][i] / (double)range_count(keys),
                                 attempt->columns[3 + 2 * group][i] / (double)range_count(keys));
        }
        equation.globals[ROLL] = attempt->columns[1][i];
        tally_add(&tally, &cloud->scene, &equation);
    }
    evidence_add_tally(fit, evidence, &tally, NULL, CAUTION * attempt->variance);
}

void reproject(const struct fit *fit, int level, struct evidence *evidence) {
    struct cloud *cloud = team_allocate(fit->team, 1, sizeof *cloud);
    if (!cloud)
        return;
    const struct scene *scene = &cloud->scene;
    cloud->scene = scene_of(fit, level, &fit->guess, &fit->guess);
    cloud->coarse = scene_of(fit, fit->level_count - 1, &fit->guess, &fit->guess);
    bool has_room = true;
    for (int axis = COLUMNS; axis <= ROWS; axis++) { /* all views must have the windows' pixels */
        const struct interval span = scene->span[axis], other = scene->span[!axis];
        const double turned =
            scene->level->size[ROWS] > 1 ? fabs(scene->roll_sin) * fmax(-other.low, other.high) : 0;
        const double margin = scene_largest_shift(scene, axis) + turned;
        cloud->span[axis] = (struct interval){span.low + margin, span.high - margin};
        has_room &= margin < (span.high - span.low) / 3;
    }
    cloud->groups = (int)fmin(
        fit->keys, fmax(LEAST_GROUPS, fmin(MOST_GROUPS, key_angle(fit, fit->keys - 1) / GROUP_RAD)));
    cloud->down =
        scene->level->size[ROWS] > 1 ? (int)min64(MOST_DOWN, MOST_SUMS / ACROSS / cloud->groups) : 1;
    cloud->windows = ACROSS * cloud->down;
    cloud->sums = cloud->groups * cloud->windows;
    cloud->air = air_level(fit);
    for (int key = 0; key < fit->keys; key++)
        cloud->cosines[key] = (float)cos(key_angle(fit, key)),
        cloud->sines[key] = (float)sin(key_angle(fit, key));
    if (has_room)
        scatter_points(cloud);
    if (cloud->point_count >= 2 * cloud->sums) {
        team_run(fit->team, cloud->groups, sum_group, cloud);
        team_run(fit->team, cloud->point_count, cast_shadow, cloud);
        team_run(fit->team, cloud->groups, add_shadows, cloud);
        team_run(fit->team, NOISES, try_noise, cloud);
        const struct attempt *best = NULL;
        for (const struct attempt *attempt = cloud->attempts; attempt < cloud->attempts + NOISES; attempt++)
            if (attempt->variance > 0 && attempt->cost < (best ? best->cost : INFINITY))
                best = attempt;
        if (best)
            testify(cloud, best, evidence);
    }
    free(cloud);
}
