#include "gpu/methods/overhang.h"

#include <stdlib.h>

#include "gpu/methods/arrays.h"
#include "gpu/methods/start.h"
#include "proto/plan/domain.h"

#define SAMPLED_VIEWS 32
#define EDGE_SHARE 0.01 /* of the columns */
/* In radii of the field. A wider cylinder's lines are so flat that they say little about its density. */
#define WIDEST_CYLINDER 2.5
#define SLOW_TERMS 5 /* of the polynomial that is a line's slow part */

struct profile {
    double mean, edge;
};

/* Of density 1, where the field has radius 1. */
static struct profile cylinder(double radius) {
    const double half_chord = sqrt(radius * radius - 1);
    return (struct profile){half_chord + radius * radius * asin(1 / radius), 2 * half_chord};
}

static bool is_flatter(struct profile a, struct profile b) {
    return a.edge * b.mean > b.edge * a.mean;
}

/* A line's two ends. With an offset axis, only the far side is an edge. */
static struct interval ends_of(const struct run *run, const float *line) {
    const float slope = run->slab->recipe.row.overlap_slope;
    const int columns = run->rays.columns, outer = (int)ceil(EDGE_SHARE * columns);
    double ends[2] = {0};
    for (int k = 0; k < outer; k++)
        ends[0] += line[k], ends[1] += line[columns - 1 - k];
    return (struct interval){ends[slope > 0] / outer, ends[slope >= 0] / outer};
}

/* `room` holds a sinogram. */
static bool measure(const struct run *run, const float *sinogram, float *room, struct profile *profile,
                    struct error *error) {
    const int64_t columns = run->rays.columns, step = divide_up(run->rays.view_count, SAMPLED_VIEWS),
                  lines = divide_up(run->rays.view_count, step);
    if (!device_stages.copy(room, 4 * columns, sinogram,
                            (struct runs){lines, 4 * columns, 4 * columns * step}, error))
        return false;
    double sum = 0, edges = 0;
    for (const float *line = room; line < room + lines * columns; line += columns) {
        const struct interval ends = ends_of(run, line);
        edges += ends.low + ends.high;
        for (int64_t k = 0; k < columns; k++)
            sum += line[k];
    }
    *profile = (struct profile){sum / (double)(lines * columns), edges / (double)(2 * lines)};
    return true;
}

/* The lines become those of a cylinder as dense that just fills the domain: by a constant, and by the
 * domain's own projection times `density`. */
struct change {
    double constant, density;
    double smoothing; /* the share of the slow waves to remove: it grows with what lies beyond the domain */
};

static struct change change_for(struct profile own, double domain_radius) {
    const struct profile domain = cylinder(domain_radius);
    if (own.mean <= 0 || !is_flatter(own, domain))
        return (struct change){0};
    struct interval radii = {domain_radius, fmax(domain_radius, WIDEST_CYLINDER)};
    while (radii.high - radii.low > 1e-4) {
        const double middle = (radii.low + radii.high) / 2;
        *(is_flatter(own, cylinder(middle)) ? &radii.low : &radii.high) = middle;
    }
    const struct profile sample = cylinder(radii.low);
    const double fall = fmax(0, own.mean - own.edge), in_domain = fall / (domain.mean - domain.edge);
    const double density = fall / (sample.mean - sample.edge);
    return (struct change){in_domain * domain.edge - own.edge, density - in_domain,
                           fmin(1, 2 * (1 - density * domain.edge / own.edge))};
}

/* Legendre's polynomials across the detector. */
static void slow_terms(int column, int columns, double terms[SLOW_TERMS]) {
    const double x = (2.0 * column + 1) / columns - 1;
    terms[0] = 1, terms[1] = x;
    for (int n = 2; n < SLOW_TERMS; n++)
        terms[n] = ((2 * n - 1) * x * terms[n - 1] - (n - 1) * terms[n - 2]) / n;
}

/* Leaves of each line only its slow part, less the mean of those. */
static void keep_slow_waves(float *sinogram, int views, int columns) {
    static double terms[MAX_COLUMNS][SLOW_TERMS], sizes[MAX_JOB_FRAMES][SLOW_TERMS];
    double mean[SLOW_TERMS] = {0};
    for (int k = 0; k < columns; k++)
        slow_terms(k, columns, terms[k]);
    for (int64_t view = 0; view < views; view++) {
        double sums[SLOW_TERMS] = {0};
        for (int k = 0; k < columns; k++)
            for (int n = 0; n < SLOW_TERMS; n++)
                sums[n] += sinogram[view * columns + k] * terms[k][n];
        for (int n = 0; n < SLOW_TERMS; n++)
            mean[n] += (sizes[view][n] = sums[n] * (2 * n + 1) / columns) / views;
    }
    for (int64_t view = 0; view < views; view++)
        for (int k = 0; k < columns; k++) {
            double sum = 0;
            for (int n = 0; n < SLOW_TERMS; n++)
                sum += (sizes[view][n] - mean[n]) * terms[k][n];
            sinogram[view * columns + k] = (float)sum;
        }
}

/* Adds to one of the measured sinograms a constant, and a multiple of its like in the second array. */
static bool add_to(const struct run *run, int sinogram, double constant, double factor, struct error *error) {
    const int64_t count = run->rays.row_step;
    float *lines = run->sinograms[0] + sinogram * count;
    const struct mix mix = {lines,
                            lines,
                            run->sinograms[1] + sinogram * count,
                            .count = count,
                            .parts = 1,
                            .constant = (float)constant,
                            .a_factor = {1},
                            .b_factor = {(float)factor}};
    return device_stages.mix(&mix, error);
}

static bool apply_changes(struct run *run, const struct change *changes, float *room, struct error *error) {
    const struct rays *rays = &run->rays;
    const struct runs one = {1, 4 * rays->row_step, 4 * rays->row_step};
    float *answer = run->volumes[ANSWER], *spare = run->sinograms[1];
    bool ok = device_stages.project(rays, run->volumes[SUPPORT], spare, error);
    for (int i = 0; ok && i < rays->rows; i++)
        ok = add_to(run, i, changes[i].constant, changes[i].density / domain_field_radius(&run->slab->recipe),
                    error);
    ok = ok && start_from_fbp(run, error) && device_stages.project(rays, answer, spare, error) &&
         arrays_mix(run, (struct mix){spare, spare, run->sinograms[0], .count = run->pixels}, 1, -1, error);
    for (int i = 0; ok && i < rays->rows; i++, spare += rays->row_step) {
        if (changes[i].smoothing == 0)
            continue;
        if (!device_stages.copy(room, one.step, spare, one, error))
            return false;
        keep_slow_waves(room, rays->view_count, rays->columns);
        ok = device_stages.copy(spare, one.step, room, one, error) &&
             add_to(run, i, 0, changes[i].smoothing, error);
    }
    return ok;
}

bool overhang_remove(struct run *run, struct error *error) {
    const struct recipe *recipe = &run->slab->recipe;
    const double radius = run->rays.grid.mask_radius / domain_field_radius(recipe);
    /* A plate is no cylinder, and a mask says where the sample ends. */
    if (!recipe->domain.has_rim || recipe_is_laminography(recipe) || run->slab->mask.pixels || !(radius > 1))
        return true;
    float *room = malloc(sizeof *room * (size_t)run->rays.row_step);
    struct change *changes = calloc((size_t)run->rays.rows, sizeof *changes);
    bool ok = (room && changes) || fail(error, STATUS_NO_MEMORY, "no memory for a sinogram"), any = false;
    for (int i = 0; ok && i < run->rays.rows; i++) {
        struct profile profile = {0};
        ok = measure(run, run->sinograms[0] + i * run->rays.row_step, room, &profile, error);
        changes[i] = change_for(profile, radius);
        any |= changes[i].constant != 0;
    }
    ok = ok && (!any || apply_changes(run, changes, room, error));
    free(room);
    free(changes);
    return ok;
}
