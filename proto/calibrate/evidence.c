#include "proto/calibrate/fit.h"

void evidence_add(const struct fit *fit, struct evidence *sum, const struct evidence *more) {
    for (int i = 0; i < fit->unknowns * fit->unknowns; i++)
        sum->matrix[i] += more->matrix[i];
    for (int i = 0; i < fit->unknowns; i++)
        sum->vector[i] += more->vector[i];
}

void evidence_add_tally(const struct fit *fit, struct evidence *sum, const struct tally *tally,
                        const double *shares, double variance) {
    const int n = fit->unknowns;
    for (int i = 0; i < n; i++) {
        const double own = (shares ? shares[i] : 1) / variance;
        sum->vector[i] -= own * tally->score[i];
        for (int k = 0; k <= i; k++) {
            const double cell = own * (shares ? shares[k] : 1) * tally->matrix[i * n + k];
            sum->matrix[i * n + k] += cell;
            sum->vector[i] += cell * fit->guess.at[k];
            sum->vector[k] += k < i ? cell * fit->guess.at[i] : 0;
        }
    }
}

void evidence_forget(const struct fit *fit, struct evidence *evidence, const double *pattern) {
    const ptrdiff_t n = fit->unknowns;
    double product[MOST_UNKNOWNS] = {0};
    for (int i = 0; i < n; i++) {
        const double *row = evidence->matrix + i * n;
        product[i] += dot_product(row, pattern, i + 1);
        for (int k = 0; k < i && pattern[i] != 0; k++)
            product[k] += row[k] * pattern[i];
    }
    const double weight = 1 / (dot_product(product, pattern, (int)n) + 1e-9);
    const double pull = weight * dot_product(evidence->vector, pattern, (int)n);
    for (int i = 0; i < n; i++) {
        evidence->vector[i] -= pull * product[i];
        for (int k = 0; k <= i; k++)
            evidence->matrix[i * n + k] -= weight * product[i] * product[k];
    }
}

void find_rigid_motions(const struct fit *fit, struct guess motions[RIGID_MOTIONS]) {
    const double lean = sin(fit->guess.at[TILT]);
    for (int key = 0; key < fit->keys; key++) {
        const double c = cos(key_angle(fit, key)), s = sin(key_angle(fit, key));
        const int at = GLOBALS + 2 * key;
        motions[0].at[at] = c, motions[0].at[at + 1] = -s * lean;
        motions[1].at[at] = s, motions[1].at[at + 1] = c * lean;
        motions[2].at[at + 1] = 1;
    }
    for (int i = 0; i < RIGID_MOTIONS; i++)
        for (int k = 0; k <= i; k++) {
            const double product = dot_product(motions[i].at, motions[k].at, fit->unknowns);
            for (int at = 0; at < fit->unknowns; at++)
                motions[i].at[at] = k < i ? motions[i].at[at] - product * motions[k].at[at]
                                          : motions[i].at[at] / sqrt(product + 1e-30);
        }
}
