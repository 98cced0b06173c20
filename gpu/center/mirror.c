/* Correlates the profiles' gradients, which a drifting beam does not change. Each sum is judged only by the
 * columns that overlap there, so neither an offset axis nor a sample wider than the field pulls it aside. */
#include "gpu/center/mirror.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLUR_REACH 2.5
/* Noise that the filter has passed is alike over about this many blurs. */
#define BLURS_PER_SAMPLE 2.5
#define LEAST_OVERLAP 3
/* Matches better than this differ by their pixel grids more than by their merit. */
#define BEST_LIKENESS 0.98

/* The gradients leave out `reach` columns at either end, and sums are counted in what remains. */
struct correlation {
    int reach, columns, sums;
    struct fft fft;
    struct points *spectra; /* of one side, of the other, and the sum of their products */
    double *energy;         /* of all gradients up to each column */
    double *likeness;       /* by sum, from -1 to 1 */
    double *merit;          /* likewise */
    float *taps, *gradient;
};

static void add_gradient(struct correlation *c, const float *profile, struct points *points, int lane) {
    memset(c->gradient, 0, (size_t)c->columns * sizeof *c->gradient);
    for (int n = 1; n <= c->reach; n++)
        for (int k = 0; k < c->columns; k++)
            c->gradient[k] += c->taps[n] * (profile[c->reach + k + n] - profile[c->reach + k - n]);
    for (int k = 0; k < c->columns; k++) {
        points[k].re[lane] = c->gradient[k];
        c->energy[k + 1] += (double)c->gradient[k] * c->gradient[k];
    }
}

/* Leaves the convolution of each pair, summed by lane, in the last of the spectra. */
static void convolve_pairs(struct correlation *c, const struct profile_pairs *pairs) {
    const int length = c->fft.length;
    struct points *a = c->spectra, *b = a + length, *sum = b + length;
    for (int first = 0; first < pairs->count; first += FFT_LANES) {
        memset(a, 0, 2 * (size_t)length * sizeof *a);
        for (int lane = 0; lane < FFT_LANES && first + lane < pairs->count; lane++) {
            const float *profile = pairs->values + 2 * (size_t)(first + lane) * (size_t)pairs->columns;
            add_gradient(c, profile, a, lane);
            add_gradient(c, profile + pairs->columns, b, lane);
        }
        fft_forward(&c->fft, a);
        fft_forward(&c->fft, b);
        for (int k = 0; k < length; k++) {
            sum[k].re += a[k].re * b[k].re - a[k].im * b[k].im;
            sum[k].im += a[k].re * b[k].im + a[k].im * b[k].re;
        }
    }
    fft_inverse(&c->fft, sum);
    for (int k = 0; k < c->columns; k++)
        c->energy[k + 1] += c->energy[k];
}

static int overlap_at(const struct correlation *c, int sum) {
    return c->columns - abs(sum - (c->columns - 1));
}

static void judge_sums(struct correlation *c, const struct profile_pairs *pairs,
                       const struct mirror_search *search) {
    const struct points *products = c->spectra + 2 * c->fft.length;
    const double total = c->energy[c->columns];
    for (int sum = 0; sum < c->sums; sum++) {
        const int first = sum < c->columns ? 0 : sum - (c->columns - 1), overlap = overlap_at(c, sum);
        const double energy = c->energy[first + overlap] - c->energy[first];
        double product = 0;
        for (int lane = 0; lane < FFT_LANES; lane++)
            product += products[sum].re[lane];
        /* A mirror turns a gradient over. The small share of the total outweighs the FFT's rounding. */
        c->likeness[sum] = -2 * product / c->fft.length / (energy + 1e-5 * total);
        const double samples = (double)overlap * pairs->count / (BLURS_PER_SAMPLE * search->blur);
        const double beyond_chance = fmin(c->likeness[sum], BEST_LIKENESS) - 1 / sqrt(samples + 1);
        const bool tried = overlap >= LEAST_OVERLAP && sum + 2 * c->reach >= search->least &&
                           sum + 2 * c->reach <= search->most;
        c->merit[sum] = tried ? atanh(fmax(0, beyond_chance)) * pow(energy / total, search->wholeness) : 0;
    }
}

static struct mirror best_match(const struct correlation *c, int pairs, double blur) {
    const double *likeness = c->likeness, *merit = c->merit;
    int best = 1;
    for (int sum = 1; sum + 1 < c->sums; sum++)
        best = merit[sum] > merit[best] ? sum : best;
    if (!(merit[best] > 0))
        return (struct mirror){NAN, INFINITY, 0};
    const double top_merit = merit[best];
    /* The merit leans towards wide overlaps; the likeness does not. */
    for (int way = -1; way <= 1; way += 2)
        while (merit[best + way] > 0 && likeness[best + way] > likeness[best])
            best += way;
    int first = best, last = best;
    while (first > 0 && likeness[first - 1] < likeness[first])
        first--;
    while (last + 1 < c->sums && likeness[last + 1] < likeness[last])
        last++;
    double rival = 0;
    for (int sum = 0; sum < c->sums; sum++)
        rival = sum < first || sum > last ? fmax(rival, merit[sum]) : rival;

    const double top = likeness[best], before = likeness[best - 1], after = likeness[best + 1];
    if (before > top || after > top || before + after == 2 * top)
        return (struct mirror){best + 2 * c->reach, INFINITY, 0};
    const double bend = 2 * top - before - after;
    const double samples = (double)overlap_at(c, best) * pairs / (BLURS_PER_SAMPLE * blur);
    return (struct mirror){best + 2 * c->reach + (after - before) / (2 * bend),
                           sqrt(2 * fmax(1 - top, 1e-3) / (top * samples * bend)),
                           fmax(0, 1 - rival / top_merit)};
}

/* The taps also bring the profiles to about one, whatever their unit, so that no product overflows. */
static void make_taps(struct correlation *c, const struct profile_pairs *pairs, double blur) {
    float largest = 1e-30F;
    for (size_t i = 0; i < 2 * (size_t)pairs->count * (size_t)pairs->columns; i++)
        largest = fabsf(pairs->values[i]) > largest ? fabsf(pairs->values[i]) : largest;
    for (int n = 1; n <= c->reach; n++)
        c->taps[n] = (float)(n * exp(-n * n / (2 * blur * blur)) / (blur * blur * largest));
}

bool mirror_find(const struct profile_pairs *pairs, const struct mirror_search *search, struct mirror *mirror,
                 struct error *error) {
    struct correlation c = {.reach = (int)ceil(BLUR_REACH * search->blur)};
    c.columns = pairs->columns - 2 * c.reach;
    c.sums = 2 * c.columns - 1;
    *mirror = (struct mirror){NAN, INFINITY, 0};
    if (c.columns < LEAST_OVERLAP)
        return true;
    int length = 2;
    while (length < c.sums)
        length *= 2;
    c.spectra = calloc(3 * (size_t)length, sizeof *c.spectra);
    c.energy = calloc(3 * (size_t)length, sizeof *c.energy);
    c.taps = calloc((size_t)c.reach + 1 + (size_t)c.columns, sizeof *c.taps);
    const bool ok = c.spectra && c.energy && c.taps && fft_update(&c.fft, length);
    if (ok) {
        c.likeness = c.energy + length;
        c.merit = c.likeness + length;
        c.gradient = c.taps + c.reach + 1;
        make_taps(&c, pairs, search->blur);
        convolve_pairs(&c, pairs);
        if (c.energy[c.columns] > 0) {
            judge_sums(&c, pairs, search);
            *mirror = best_match(&c, pairs->count, search->blur);
        }
    }
    free(c.spectra);
    free(c.energy);
    free(c.taps);
    fft_free(&c.fft);
    return ok || fail(error, STATUS_NO_MEMORY, "no memory to find the centre");
}
