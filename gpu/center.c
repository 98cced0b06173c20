/* A sample that stays inside the field has a centre of mass that moves as c + a cos t + b sin t.
 * A least-squares fit of that curve gives the axis, c. */
#include "gpu/center.h"

#include "gpu/device.h"

static double center_of_mass(const struct slab *slab, int view) {
    double mass = 0, moment = 0;
    unsigned repaired = 0;
    for (int64_t row = slab->rows.first; row < slab->rows.end; row++) {
        const struct raw_line line = slab_line(slab, row, view);
        for (int k = 0; k < line.columns; k++) {
            const double value = line_attenuation(&line, k, &repaired);
            mass += value;
            moment += value * k;
        }
    }
    return moment / mass;
}

/* Solves the three normal equations, each a row of three factors and a right-hand side, in place. */
static void eliminate(double equations[3][4]) {
    for (int pivot = 0; pivot < 3; pivot++)
        for (int row = 0; row < 3; row++) {
            const double factor = row == pivot ? 0 : equations[row][pivot] / equations[pivot][pivot];
            for (int k = 0; k < 4; k++)
                equations[row][k] -= factor * equations[pivot][k];
        }
}

bool center_find(const struct slab *slab, struct center *center, struct error *error) {
    double equations[3][4] = {{0}}, squares = 0;
    for (int i = 0; i < slab->views.count; i++) {
        const struct view *view = &slab->views.list[i];
        const double terms[4] = {1, view->cos, view->sin, center_of_mass(slab, i)};
        for (int row = 0; row < 3; row++)
            for (int k = 0; k < 4; k++)
                equations[row][k] += terms[row] * terms[k];
        squares += terms[3] * terms[3];
        report_progress();
    }
    const double sums[3] = {equations[0][3], equations[1][3], equations[2][3]};
    eliminate(equations);
    for (int row = 0; row < 3; row++)
        squares -= sums[row] * equations[row][3] / equations[row][row];
    center->column = equations[0][3] / equations[0][0];
    center->confidence = 1 / (1 + sqrt(fmax(0, squares) / slab->views.count));
    return (center->column >= 0 && center->column <= (double)slab->recipe.scan.columns - 1) ||
           fail(error, STATUS_INVALID, "no rotation axis shows in these rows: set center, or center_rows");
}
