#include "proto/calibrate/fit.h"

#define ROWS_AT_ONCE 16

double dot_product(const double *a, const double *b, int n) {
    double sums[8] = {0}; /* which the compiler adds side by side */
    int i = 0;
    for (; i + 8 <= n; i += 8)
        for (int k = 0; k < 8; k++)
            sums[k] += a[i + k] * b[i + k];
    for (; i < n; i++)
        sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static void substitute(const double *lower, ptrdiff_t n, int i, double *vector) {
    vector[i] = (vector[i] - dot_product(lower + i * n, vector, i)) / lower[i * n + i];
}

/* Several rows go together, so that those above them are fetched once. */
double factor(double *matrix, int n) {
    double logarithm = 0;
    for (int first = 0; first < n; first += ROWS_AT_ONCE) {
        const int end = (int)min64(n, first + ROWS_AT_ONCE);
        for (int k = 0; k < end; k++) {
            double *row = matrix + (ptrdiff_t)k * n;
            if (k >= first) {
                const double rest = row[k] - dot_product(row, row, k);
                if (!(rest > 0))
                    return NAN;
                row[k] = sqrt(rest);
                logarithm += log(rest);
            }
            for (ptrdiff_t i = max64(first, k + 1); i < end; i++)
                substitute(matrix, n, k, matrix + i * n);
        }
    }
    return logarithm;
}

void divide_forward(const double *lower, int n, double *vector) {
    for (int i = 0; i < n; i++)
        substitute(lower, n, i, vector);
}

void divide_backward(const double *lower, int n, double *vector) {
    for (ptrdiff_t i = n - 1; i >= 0; i--) {
        const double own = vector[i] /= lower[i * n + i];
        for (int k = 0; k < i; k++)
            vector[k] -= own * lower[i * n + k];
    }
}
