#include "client/volumes/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_STEPS 20
#define LONGEST_STEP 0.7
#define SETTLED_STEP 0.003
/* After the blur, about so many cells share their noise. */
#define NOISE_CELLS 20
/* The focus is the best of this many regions each way. */
#define REGIONS 6

/* Over the cells that both blocks have. */
struct sums {
    double count, difference, squares;
    double slopes[2][3];
    double crossed[3][3]; /* one block's slopes times the other's, in which their noises cancel */
    double own[2][3];     /* each one's squared */
    double pull[3];
    int64_t layers;
    double agreement[REGIONS][REGIONS][REGIONS];
};

static float cell_at(const struct block *block, int64_t z, int64_t y, int64_t x) {
    const int64_t *size = block->size;
    return z >= 0 && z < size[0] && y >= 0 && y < size[1] && x >= 0 && x < size[2]
               ? block->values[(z * size[1] + y) * size[2] + x]
               : NAN;
}

/* Fills `out` with the second block as it lies at the first's cells. */
static void resample(float *out, const struct block *first, const struct block *second,
                     const double offset[3]) {
    int64_t whole[3];
    float part[3];
    for (int axis = 0; axis < 3; axis++) {
        const double shift =
            ((double)(first->first[axis] - second->first[axis]) - offset[axis]) / (double)first->bin[axis];
        whole[axis] = (int64_t)floor(shift);
        part[axis] = (float)(shift - floor(shift));
    }
    for (int64_t z = whole[0]; z < whole[0] + first->size[0]; z++)
        for (int64_t y = whole[1]; y < whole[1] + first->size[1]; y++) {
            float before = NAN;
            for (int64_t x = whole[2]; x <= whole[2] + first->size[2]; x++) {
                const float near =
                    (1 - part[1]) * cell_at(second, z, y, x) + part[1] * cell_at(second, z, y + 1, x);
                const float far =
                    (1 - part[1]) * cell_at(second, z + 1, y, x) + part[1] * cell_at(second, z + 1, y + 1, x);
                const float own = (1 - part[0]) * near + part[0] * far;
                if (x > whole[2])
                    *out++ = (1 - part[2]) * before + part[2] * own;
                before = own;
            }
        }
}

/* Returns how much they agree on the change along z, or NaN if one lacks data. */
static double add_cell(struct sums *sums, const float *cells[2], const int64_t strides[3]) {
    double slopes[2][3], difference = *cells[1] - *cells[0], all = difference;
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < 3; k++)
            all += slopes[i][k] = (cells[i][strides[k]] - cells[i][-strides[k]]) / 2;
    if (!isfinite(all))
        return NAN;
    sums->count++;
    sums->difference += difference;
    sums->squares += difference * difference;
    for (int k = 0; k < 3; k++) {
        sums->pull[k] += slopes[0][k] * difference;
        for (int i = 0; i < 2; i++) {
            sums->slopes[i][k] += slopes[i][k];
            sums->own[i][k] += slopes[i][k] * slopes[i][k];
        }
        for (int j = 0; j < 3; j++)
            sums->crossed[k][j] += slopes[0][k] * slopes[1][j];
    }
    return slopes[0][0] * slopes[1][0];
}

static void add_cells(struct sums *sums, const struct block *first, const float *moved) {
    const int64_t *size = first->size, strides[] = {size[1] * size[2], size[2], 1};
    *sums = (struct sums){0};
    for (int64_t z = 1; z < size[0] - 1; z++) {
        const double before = sums->count;
        for (int64_t y = 1; y < size[1] - 1; y++)
            for (int64_t x = 1, at = z * strides[0] + y * strides[1] + 1; x < size[2] - 1; x++, at++) {
                const double agreement =
                    isnan(moved[at])
                        ? NAN
                        : add_cell(sums, (const float *[]){first->values + at, moved + at}, strides);
                if (!isnan(agreement))
                    sums->agreement[z * REGIONS / size[0]][y * REGIONS / size[1]][x * REGIONS / size[2]] +=
                        agreement;
            }
        sums->layers += sums->count > before;
    }
}

static double determinant(double m[3][3]) {
    return m[0][0] * (m[1][1] * m[2][2] - m[1][2] * m[2][1]) -
           m[0][1] * (m[1][0] * m[2][2] - m[1][2] * m[2][0]) +
           m[0][2] * (m[1][0] * m[2][1] - m[1][1] * m[2][0]);
}

/* In cells. The means are taken out, since the two may differ by a constant. */
static bool solve(const struct sums *sums, double step[3]) {
    double matrix[3][3], changed[3][3];
    for (int k = 0; k < 3; k++)
        for (int j = 0; j < 3; j++)
            matrix[k][j] = sums->crossed[k][j] - sums->slopes[0][k] * sums->slopes[1][j] / sums->count;
    /* A sample of flat layers says nothing of the other two axes. */
    const double little = 1e-6 * (matrix[0][0] + matrix[1][1] + matrix[2][2]);
    for (int k = 0; k < 3; k++)
        matrix[k][k] += little;
    for (int j = 0; j < 3; j++) {
        memcpy(changed, matrix, sizeof matrix);
        for (int k = 0; k < 3; k++)
            changed[k][j] = sums->pull[k] - sums->slopes[0][k] * sums->difference / sums->count;
        step[j] = fmax(-LONGEST_STEP, fmin(LONGEST_STEP, determinant(changed) / determinant(matrix)));
    }
    return matrix[0][0] > 0 && determinant(matrix) > 0;
}

static void judge(struct fit *fit, const struct sums *sums, const struct block *first) {
    const double mean = sums->difference / sums->count,
                 variance = fmax(0, sums->squares / sums->count - mean * mean);
    fit->match = 2 * sums->crossed[0][0] / (sums->own[0][0] + sums->own[1][0]);
    fit->layers = sums->layers;
    fit->error = 0;
    for (int k = 0; k < 3; k++)
        fit->error = fmax(fit->error, (double)first->bin[k] * sqrt(NOISE_CELLS * variance * sums->own[0][k]) /
                                          fabs(sums->crossed[k][k]));
    double most = 0;
    for (int i = 0; i < REGIONS * REGIONS * REGIONS; i++) {
        const int region[] = {i / REGIONS / REGIONS, i / REGIONS % REGIONS, i % REGIONS};
        const double agreement = sums->agreement[region[0]][region[1]][region[2]];
        for (int k = 0; agreement > most && k < 3; k++)
            fit->focus[k] = (double)first->first[k] +
                            (region[k] + 0.5) / REGIONS * (double)(first->size[k] * first->bin[k]);
        most = fmax(most, agreement);
    }
}

bool fit_refine(struct fit *fit, const struct block *first, const struct block *second, struct error *error) {
    float *moved = calloc((size_t)block_cells(first), sizeof *moved);
    if (!moved)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    struct fit trial = *fit;
    struct sums sums = {0};
    bool is_sound = true;
    double longest = INFINITY;
    for (int i = 0; is_sound && i < MOST_STEPS && longest > SETTLED_STEP; i++) {
        double step[3];
        resample(moved, first, second, trial.offset);
        add_cells(&sums, first, moved);
        is_sound = sums.count > 0 && solve(&sums, step);
        longest = 0;
        for (int k = 0; is_sound && k < 3; k++) {
            /* Shorter ones end any swinging to and fro. */
            trial.offset[k] += step[k] * (double)first->bin[k] * (i < MOST_STEPS / 3 ? 1 : 0.5);
            longest = fmax(longest, fabs(step[k]));
        }
    }
    free(moved);
    fit->match = 0;
    fit->error = INFINITY;
    if (is_sound) {
        judge(&trial, &sums, first);
        *fit = trial;
    }
    return true;
}
