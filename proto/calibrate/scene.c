/* What all witnesses share: where the views lie, and the sums over their equations. */
#include "proto/calibrate/fit.h"

/* Nearer the edge than this many pixels, the blur has made up values. */
#define MARGIN 2.0
#define LATTICE_PIXELS 2
/* An equation with more views than this names each once. */
#define FEW_VIEWS 16

struct scene scene_of(const struct fit *fit, int level, const struct guess *guess,
                      const struct guess *anchor) {
    const struct pictures *pictures = &fit->levels[level];
    const double c = cos(guess->at[ROLL]), s = sin(guess->at[ROLL]);
    struct scene scene = {
        fit,           pictures, guess, anchor, false, c, s, cos(guess->at[TILT]), sin(guess->at[TILT]),
        .steps = {{0}}};
    const double zero[] = {anchor->at[CENTER], fit->miniature->settings.center_row},
                 unit[] = {1, fit->aspect};
    const double turned[2][2] = {{c, s}, {-s, c}};
    for (int axis = COLUMNS; axis <= ROWS; axis++) {
        const double size = pictures->size[axis], scale = pictures->scale[axis];
        const double margin = size > 1 ? fmin(MARGIN, size / 6) : -INFINITY;
        const double first = pictures->origin[axis] - scale / 2 - zero[axis];
        for (int i = 0; i < 2; i++)
            scene.steps[axis][i] = size > 1 ? (float)(turned[axis][i] * unit[axis] / scale) : 0;
        scene.limits[axis][0] = (float)margin;
        scene.limits[axis][1] = (float)(size - 1 - margin);
        scene.span[axis] = (struct interval){first / unit[axis], (first + size * scale) / unit[axis]};
    }
    return scene;
}

static struct placed_view place_slot(const struct scene *scene, int slot, double columns, double rows) {
    const struct pictures *level = scene->level;
    const double zero[] = {scene->guess->at[CENTER] + columns,
                           scene->fit->miniature->settings.center_row + rows};
    return (struct placed_view){pictures_line(level, slot, 0),
                                {(float)((zero[COLUMNS] - level->origin[COLUMNS]) / level->scale[COLUMNS]),
                                 (float)((zero[ROWS] - level->origin[ROWS]) / level->scale[ROWS])}};
}

struct placed_view scene_place(const struct scene *scene, int view, const double found[2]) {
    const double *own = scene->fit->miniature->views[view].shift;
    return place_slot(scene, view, own[COLUMNS] + found[COLUMNS], own[ROWS] + found[ROWS]);
}

struct placed_view scene_mean(const struct scene *scene) {
    return place_slot(scene, scene->fit->miniature->count, 0, 0);
}

struct placed_view scene_key(const struct scene *scene, int key) {
    static const double none[2];
    key = key_within(scene->fit, key);
    return scene_place(scene, key, scene->fit->aligns ? &scene->guess->at[GLOBALS + 2 * key] : none);
}

double scene_largest_shift(const struct scene *scene, int axis) {
    const struct fit *fit = scene->fit;
    double largest = 0;
    for (int key = 0; key < fit->keys; key++)
        largest = fmax(largest, fabs(fit->miniature->views[key].shift[axis] +
                                     (fit->aligns ? scene->anchor->at[GLOBALS + 2 * key + axis] : 0)));
    return scene->level->size[axis] > 1 ? largest / (axis == ROWS ? fit->aspect : 1) : 0;
}

double key_angle(const struct fit *fit, int key) {
    const int turns = key < 0 ? -1 : key / fit->keys;
    return fit->miniature->views[key_within(fit, key)].angle_rad + 2 * M_PI * turns;
}

int key_before(const struct fit *fit, double angle_rad) {
    int low = -1;
    for (int high = fit->miniature->is_closed ? 2 * fit->keys : fit->keys; low + 1 < high;) {
        const int middle = (low + high) / 2;
        *(key_angle(fit, middle) <= angle_rad + 1e-9 ? &low : &high) = middle;
    }
    return low;
}

double scene_travel(const struct scene *scene, double angle_rad) {
    return angle_rad * scene->level->size[COLUMNS] / 2;
}

struct lattice lattice_of(const struct scene *scene, const struct interval span[2], double most, int serial) {
    const double pixels[] = {scene->level->scale[COLUMNS], scene->level->scale[ROWS] / scene->fit->aspect};
    struct lattice lattice;
    double counts[2];
    for (int axis = COLUMNS; axis <= ROWS; axis++)
        counts[axis] = fmax(1, (span[axis].high - span[axis].low) / (LATTICE_PIXELS * pixels[axis]));
    lattice.count[ROWS] = (int)fmax(1, counts[ROWS] * sqrt(fmin(1, most / (counts[COLUMNS] * counts[ROWS]))));
    lattice.count[COLUMNS] = (int)fmax(1, fmin(counts[COLUMNS], most / lattice.count[ROWS]));
    for (int axis = COLUMNS; axis <= ROWS; axis++) {
        const double part = counts[axis] < 2 ? 0.5 : fmod(0.5 + serial * (axis ? M_SQRT2 : GOLDEN), 1);
        lattice.step[axis] = (span[axis].high - span[axis].low) / lattice.count[axis];
        lattice.first[axis] = span[axis].low + part * lattice.step[axis];
        lattice.count[axis] *= span[axis].high > span[axis].low;
    }
    return lattice;
}

void equation_depends(struct equation *equation, const struct scene *scene, int key, double s, double t,
                      double along, double down) {
    const double by_column = along * scene->roll_cos + down * scene->roll_sin;
    equation->globals[CENTER] += by_column;
    equation->globals[ROLL] += along * t - down * s;
    if (!scene->fit->aligns || scene->is_hasty)
        return;
    key = key_within(scene->fit, key);
    int at = equation->count > FEW_VIEWS && key > equation->keys[equation->count - 1] ? equation->count : 0;
    while (at < equation->count && equation->keys[at] != key)
        at++;
    if (at == equation->count) {
        equation->keys[equation->count++] = key;
        equation->shifts[at][COLUMNS] = equation->shifts[at][ROWS] = 0;
    }
    equation->shifts[at][COLUMNS] += by_column;
    equation->shifts[at][ROWS] += (down * scene->roll_cos - along * scene->roll_sin) / scene->fit->aspect;
}

static void add_term(struct tally *tally, int unknown, int kind, double slope, double residual) {
    tally->score[unknown] += slope * residual;
    tally->diagonal[unknown] += slope * slope;
    tally->scatter[kind] += slope * slope * residual * residual;
}

static void add_products(double *matrix, ptrdiff_t n, const struct equation *equation) {
    for (int i = 0; i < GLOBALS; i++)
        for (int k = 0; k <= i; k++)
            matrix[i * n + k] += equation->globals[i] * equation->globals[k];
    for (int i = 0; i < equation->count; i++) {
        const int key = equation->keys[i];
        const double by_column = equation->shifts[i][COLUMNS], by_row = equation->shifts[i][ROWS];
        double *restrict upper = matrix + (GLOBALS + 2 * key) * n, *restrict lower = upper + n;
        for (int k = 0; k < GLOBALS; k++) {
            upper[k] += by_column * equation->globals[k];
            lower[k] += by_row * equation->globals[k];
        }
        for (int k = 0; k < equation->count; k++)
            for (int axis = COLUMNS; equation->keys[k] <= key && axis <= ROWS; axis++) {
                upper[GLOBALS + 2 * equation->keys[k] + axis] += by_column * equation->shifts[k][axis];
                lower[GLOBALS + 2 * equation->keys[k] + axis] += by_row * equation->shifts[k][axis];
            }
    }
}

void tally_add(struct tally *tally, const struct scene *scene, const struct equation *equation) {
    tally->misfit += equation->residual * equation->residual;
    tally->energy += equation->energy;
    tally->squared_energy += equation->energy * equation->energy;
    tally->count++;
    if (scene->is_hasty)
        return;
    for (int i = 0; i < GLOBALS; i++)
        add_term(tally, i, i, equation->globals[i], equation->residual);
    for (int i = 0; i < equation->count; i++)
        for (int axis = COLUMNS; axis <= ROWS; axis++)
            add_term(tally, GLOBALS + 2 * equation->keys[i] + axis, GLOBALS + axis, equation->shifts[i][axis],
                     equation->residual);
    if (tally->matrix)
        add_products(tally->matrix, scene->fit->unknowns, equation);
}
