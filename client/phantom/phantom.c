#include "client/phantom/phantom.h"

#include <math.h>

#include "proto/basics.h"

#define STRETCH 256

/* Lengths are in the field's radius; along z, in half the detector's height. Densities add up. */
static const struct ellipsoid {
    double density, x, y, z, a, b, c, turn_deg;
} ellipsoids[] = {
    {1.00, 0.03, -0.02, 0.00, 0.78, 0.88, 1.30, 12},   {-0.60, 0.02, -0.01, 0.00, 0.71, 0.80, 1.20, 12},
    {0.30, -0.28, 0.27, 0.10, 0.16, 0.34, 0.90, -25},  {-0.25, 0.30, 0.12, -0.10, 0.13, 0.30, 0.80, 20},
    {0.60, 0.12, 0.55, 0.00, 0.07, 0.07, 0.70, 0},     {0.15, -0.05, -0.25, 0.20, 0.22, 0.12, 0.75, 35},
    {0.50, -0.25, -0.55, 0.00, 0.05, 0.05, 1.00, 0},   {0.50, -0.08, -0.59, 0.00, 0.035, 0.035, 1.00, 0},
    {0.50, 0.05, -0.60, 0.00, 0.022, 0.022, 1.00, 0},  {0.50, 0.15, -0.59, 0.00, 0.012, 0.012, 1.00, 0},
    {-0.40, 0.42, -0.38, -0.30, 0.08, 0.05, 0.60, 50},
};

/* Balls, if the detector is square. They keep clear of what is hollow, so that no density is negative. */
static const struct ball {
    double density, x, y, z, radius;
    double travel, swell, lead; /* along z; as a share of the radius; in cycles */
} balls[] = {
    {-0.35, -0.46, -0.16, 0.00, 0.11, 0.10, 0.45, 0.00}, {-0.35, 0.01, 0.02, -0.05, 0.08, 0.35, 0.30, 0.30},
    {-0.35, 0.20, -0.38, 0.25, 0.07, 0.25, 0.40, 0.55},  {-0.35, 0.36, 0.50, -0.05, 0.06, 0.12, 0.45, 0.75},
    {-0.35, -0.26, 0.02, 0.45, 0.06, 0.12, 0.50, 0.60},  {-0.35, 0.00, 0.36, -0.50, 0.08, 0.10, 0.50, 0.15},
    {0.45, 0.56, -0.03, 0.10, 0.06, 0.25, 0.00, 0.45},   {0.45, -0.02, -0.42, -0.40, 0.07, 0.20, 0.00, 0.85},
    {0.45, -0.56, 0.06, -0.10, 0.05, 0.25, 0.00, 0.20},  {0.45, 0.02, 0.26, 0.50, 0.05, 0.20, 0.00, 0.70},
};
#define MOST_PARTS (COUNT_OF(ellipsoids) + COUNT_OF(balls))

static size_t count_parts(const struct phantom *phantom) {
    return phantom->moving ? MOST_PARTS : COUNT_OF(ellipsoids);
}

static struct ellipsoid part_now(const struct phantom *phantom, size_t index) {
    if (index < COUNT_OF(ellipsoids))
        return ellipsoids[index];
    const struct ball *ball = &balls[index - COUNT_OF(ellipsoids)];
    const double phase = 2 * M_PI * (phantom->cycle + ball->lead);
    const double z = ball->z + ball->travel * sin(phase),
                 radius = ball->radius * (1 + ball->swell * cos(phase));
    return (struct ellipsoid){ball->density, ball->x, ball->y, z, radius, radius, radius, 0};
}

/* In voxels. A cone's outermost rays pass nearer to the axis than its detector's ends lie. */
static double field_radius(const struct phantom *phantom) {
    const double half = (double)phantom->columns / 2, source = phantom->source_pixels;
    return phantom->radius > 0 ? phantom->radius
           : source > 0        ? source * sin(phantom->arc ? half / source : atan(half / source))
                               : half;
}

/* The ellipse that a row's slice cuts from an ellipsoid, in columns and attenuation per voxel. */
static bool cut(const struct phantom *phantom, size_t index, int64_t row, struct ellipsoid *ellipse) {
    const struct ellipsoid part = part_now(phantom, index), *whole = &part;
    const double half = field_radius(phantom);
    const double along = ((double)(2 * row + 1) / (double)phantom->rows - 1 - whole->z) / whole->c;
    const double shrink = sqrt(fmax(0, 1 - along * along)) * half;
    *ellipse = (struct ellipsoid){1.5 * whole->density / half,
                                  whole->x * half,
                                  whole->y * half,
                                  0,
                                  whole->a * shrink,
                                  whole->b * shrink,
                                  0,
                                  whole->turn_deg};
    return shrink > 0;
}

double phantom_value(const struct phantom *phantom, double x, double y, int64_t row) {
    double value = 0;
    struct ellipsoid e;
    for (size_t i = 0; i < count_parts(phantom); i++) {
        if (!cut(phantom, i, row, &e))
            continue;
        const double c = cos(e.turn_deg * M_PI / 180), s = sin(e.turn_deg * M_PI / 180);
        const double u = ((x - e.x) * c + (y - e.y) * s) / e.a, v = ((y - e.y) * c - (x - e.x) * s) / e.b;
        value += u * u + v * v <= 1 ? e.density : 0;
    }
    return value;
}

/* Nearly normal, with unit variance: the sum of four bytes of a hash. */
static float noise_at(uint32_t seed, uint32_t column) {
    uint32_t bits = (seed + column) * 0x9E3779B1U;
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    bits ^= bits >> 16;
    return (float)((int)((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)) - 510) /
           147.8F;
}

/* Turns a stretch of transmissions into counts. */
static void expose(const struct phantom *phantom, const float *transmission, int first, int count,
                   int64_t row, uint64_t seed, uint16_t *counts) {
    const uint32_t line_seed =
        (uint32_t)((seed * 0x2545F4914F6CDD1DU + (uint64_t)row) * 0x9E3779B97F4A7C15U >> 32);
    const float noise = (float)phantom->noise, per_column = 2 / (float)phantom->columns;
    for (int k = 0; k < count; k++) {
        const float across = (float)(first + k) * per_column - 1;
        const float photons = PHANTOM_WHITE * (1 - 0.2F * across * across) * transmission[k];
        const float value =
            PHANTOM_DARK + photons + noise * sqrtf(photons + 4) * noise_at(line_seed, (uint32_t)(first + k));
        counts[first + k] = (uint16_t)(int)(value < 0 ? 0 : value > 65535 ? 65535 : value + 0.5F);
    }
}

static void project_parallel(const struct phantom *phantom, double angle_rad, int64_t row, uint64_t seed,
                             uint16_t *counts) {
    struct {
        float middle, radius_squared, gain;
    } shadows[MOST_PARTS];
    size_t shadow_count = 0;
    struct ellipsoid e;
    for (size_t i = 0; i < count_parts(phantom); i++) {
        if (!cut(phantom, i, row, &e))
            continue;
        const double turn = angle_rad - e.turn_deg * M_PI / 180;
        const double radius_squared = pow(e.a * cos(turn), 2) + pow(e.b * sin(turn), 2);
        shadows[shadow_count].middle = (float)(phantom->center + e.x * cos(angle_rad) + e.y * sin(angle_rad));
        shadows[shadow_count].radius_squared = (float)radius_squared;
        shadows[shadow_count++].gain = (float)(2 * e.density * e.a * e.b / radius_squared);
    }
    for (int first = 0; first < phantom->columns; first += STRETCH) {
        const int count = (int)min64(STRETCH, phantom->columns - first);
        float line[STRETCH] = {0};
        for (size_t i = 0; i < shadow_count; i++) {
            const float start = (float)first - shadows[i].middle,
                        nearest = fmaxf(0, fmaxf(start, -start - STRETCH));
            for (int k = 0; k < STRETCH && nearest * nearest < shadows[i].radius_squared; k++) {
                const float inside = shadows[i].radius_squared - (start + (float)k) * (start + (float)k);
                line[k] += shadows[i].gain * sqrtf(inside > 0 ? inside : 0);
            }
        }
        for (int k = 0; k < count; k++)
            line[k] = expf(-line[k]);
        expose(phantom, line, first, count, row, seed, counts);
    }
}

/* The rays of one row. Each passes through `point` in the direction `way`. Both are linear in (across, ahead,
 * 1), where the first two are its pixel's place along the row and behind it. One of them is constant. */
struct rays {
    double point[3][3], way[3][3];
};

/* An ellipsoid as they see it. Where it is the unit ball, a ray's direction is d, and its moment about the
 * middle is m. Both are linear too, and the chord is 2 sqrt(d.d - m.m) / d.d times the direction's length. */
struct shadow {
    double d[3][3], m[3][3], density;
    double left, right; /* columns beyond which it casts none */
};

static double dot(const double *a, const double *b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static double crossed(const double *a, const double *b, int i) {
    return a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

/* Along a flat detector's row, d.d - m.m is a parabola. */
static void bound(struct shadow *shadow, const struct phantom *phantom) {
    double a = 0, b = 0, c = 0;
    for (int i = 0; i < 3; i++) {
        const double *d = shadow->d[i], *m = shadow->m[i];
        a += d[0] * d[0] - m[0] * m[0];
        b += d[0] * d[2] - m[0] * m[2];
        c += d[2] * d[2] - m[2] * m[2];
    }
    const bool is_bounded = a < 0 && !phantom->arc;
    const double half = is_bounded ? sqrt(fmax(0, b * b - a * c)) / -a : INFINITY;
    shadow->left = phantom->center - (is_bounded ? b / a : 0) - half;
    shadow->right = phantom->center - (is_bounded ? b / a : 0) + half;
}

static struct shadow cast(const struct phantom *phantom, size_t index, const struct rays *rays) {
    const struct ellipsoid part = part_now(phantom, index);
    const double half = field_radius(phantom),
                 half_height = (phantom->height > 0 ? phantom->height : (double)phantom->rows) / 2;
    const double c = cos(part.turn_deg * M_PI / 180) / half, s = sin(part.turn_deg * M_PI / 180) / half;
    const double to_ball[3][3] = {
        {c / part.a, s / part.a, 0}, {-s / part.b, c / part.b, 0}, {0, 0, 1 / (part.c * half_height)}};
    const double middle[] = {part.x * half, part.y * half, part.z * half_height};
    double point[3][3], way[3][3];
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++) {
            point[j][i] = dot(to_ball[i], rays->point[j]) - (j == 2) * dot(to_ball[i], middle);
            way[j][i] = dot(to_ball[i], rays->way[j]);
        }
    struct shadow shadow = {.density = 1.5 * part.density / half};
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++) {
            shadow.d[i][j] = way[j][i];
            shadow.m[i][j] = crossed(point[2], way[j], i) + (j < 2) * crossed(point[j], way[2], i);
        }
    bound(&shadow, phantom);
    return shadow;
}

static void add_chords(const struct shadow *shadow, const double *across, const double *ahead, int first,
                       int end, double *restrict sums) {
    for (int k = first; k < end; k++) {
        double dd = 0, mm = 0;
        for (int i = 0; i < 3; i++) {
            const double d = shadow->d[i][0] * across[k] + shadow->d[i][1] * ahead[k] + shadow->d[i][2],
                         m = shadow->m[i][0] * across[k] + shadow->m[i][1] * ahead[k] + shadow->m[i][2];
            dd += d * d;
            mm += m * m;
        }
        sums[k] += 2 * shadow->density * sqrt(dd > mm ? dd - mm : 0) / dd;
    }
}

static struct rays rays_of(const struct phantom *phantom, const double *pose, int64_t row) {
    const double *source = pose, *middle = pose + 3, *column = pose + 6, *down = pose + 9;
    const bool diverges = phantom->source_pixels > 0;
    struct rays rays = {0};
    for (int i = 0; i < 3; i++) {
        const double axis = middle[i] + (phantom->center - (double)(phantom->columns - 1) / 2) * column[i],
                     place = axis + ((double)row - (double)(phantom->rows - 1) / 2) * down[i];
        (diverges ? rays.way : rays.point)[0][i] = column[i];
        rays.way[1][i] = phantom->arc ? (axis - source[i]) / phantom->source_pixels : 0;
        rays.point[2][i] = diverges ? source[i] : place;
        rays.way[2][i] = diverges ? place - source[i] : source[i];
    }
    return rays;
}

static double length_of(const struct rays *rays, double across, double ahead) {
    double way[3];
    for (int i = 0; i < 3; i++)
        way[i] = rays->way[0][i] * across + rays->way[1][i] * ahead + rays->way[2][i];
    return sqrt(dot(way, way));
}

void phantom_posed_projection(const struct phantom *phantom, const double *pose, int64_t row, uint64_t seed,
                              uint16_t *counts) {
    const double source = phantom->source_pixels;
    const struct rays rays = rays_of(phantom, pose, row);
    struct shadow shadows[MOST_PARTS];
    const size_t shadow_count = count_parts(phantom);
    for (size_t i = 0; i < shadow_count; i++)
        shadows[i] = cast(phantom, i, &rays);
    for (int first = 0; first < phantom->columns; first += STRETCH) {
        const int count = (int)min64(STRETCH, phantom->columns - first);
        double across[STRETCH], ahead[STRETCH], sums[STRETCH] = {0};
        float line[STRETCH];
        for (int k = 0; k < STRETCH; k++) {
            const double along = first + k - phantom->center;
            across[k] = phantom->arc ? source * sin(along / source) : along;
            ahead[k] = phantom->arc ? source * (cos(along / source) - 1) : 0;
        }
        for (size_t i = 0; i < shadow_count; i++)
            add_chords(&shadows[i], across, ahead, (int)fmin(count, fmax(0, shadows[i].left - first)),
                       (int)fmin(count, fmax(0, shadows[i].right - first + 1)), sums);
        for (int k = 0; k < count; k++)
            line[k] = expf((float)(-sums[k] * length_of(&rays, across[k], ahead[k])));
        expose(phantom, line, first, count, row, seed, counts);
    }
}

/* A cone's detector stands at the axis, where a pixel is a voxel. */
void phantom_pose(const struct phantom *phantom, struct phantom_view view, double pose[12]) {
    const double c = cos(view.angle_rad), s = sin(view.angle_rad), source = phantom->source_pixels;
    const double lean = sin(view.tilt_rad), stand = cos(view.tilt_rad);
    const double across[] = {c, s, 0}, up[] = {-s * lean, c * lean, stand},
                 along[] = {-s * stand, c * stand, -lean}, origin[] = {0, 0, view.lift};
    for (int i = 0; i < 3; i++) {
        pose[i] = source > 0 ? origin[i] - source * along[i] : along[i];
        pose[6 + i] = across[i] * cos(view.roll_rad) + up[i] * sin(view.roll_rad);
        pose[9 + i] = up[i] * cos(view.roll_rad) - across[i] * sin(view.roll_rad);
        pose[3 + i] = origin[i] + ((double)(phantom->columns - 1) / 2 - phantom->center) * pose[6 + i];
    }
}

void phantom_projection(const struct phantom *phantom, double angle_rad, int64_t row, uint64_t seed,
                        uint16_t *counts) {
    if (phantom->source_pixels > 0) {
        double pose[12];
        phantom_pose(phantom, (struct phantom_view){.angle_rad = angle_rad}, pose);
        phantom_posed_projection(phantom, pose, row, seed, counts);
    } else {
        project_parallel(phantom, angle_rad, row, seed, counts);
    }
}

static void expose_evenly(const struct phantom *phantom, float transmission, int64_t row, uint64_t seed,
                          uint16_t *counts) {
    float line[STRETCH];
    for (int k = 0; k < STRETCH; k++)
        line[k] = transmission;
    for (int first = 0; first < phantom->columns; first += STRETCH)
        expose(phantom, line, first, (int)min64(STRETCH, phantom->columns - first), row, seed, counts);
}

void phantom_add_stripes(const struct phantom *phantom, int64_t row, uint16_t *counts) {
    for (int64_t column = 0; phantom->rings > 0 && column < phantom->columns; column++) {
        const double gain =
            1 + phantom->rings * noise_at((uint32_t)(row * phantom->columns), (uint32_t)column);
        counts[column] =
            (uint16_t)clamp64(llround(PHANTOM_DARK + (counts[column] - PHANTOM_DARK) * gain), 0, UINT16_MAX);
    }
}

void phantom_flat(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts) {
    expose_evenly(phantom, 1, row, ~seed, counts);
}

void phantom_dark(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts) {
    expose_evenly(phantom, 0, row, ~seed / 2, counts);
}
