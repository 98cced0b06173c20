/* Finds blank, half-lit and saturated projections.
 *
 * A row's mean attenuation, its mass, is the same from every side. A sample that overhangs or changes moves
 * it only gradually, and one that is opaque edge on lowers it. So a sudden rise is a loss of light. */
#include "proto/look/parts.h"

/* Attenuations: a third of the light is lost, or nine tenths. */
#define JUMP 0.35F
#define BLANK 2.3F
/* How many good frames the next is compared with. */
#define RECENT 5
/* Frames that are dim or bright for more than this share of the scan are a change of the beam. */
#define LONGEST_SHARE 0.1

struct row_judge {
    struct looking *looking;
    int row;
    float *mass, *excess; /* for each frame. The second is 0 unless the frame is suspect */
    float usual, least_jump;
};

static float mass_of(const struct looking *looking, const float *line) {
    /* Of a product, which spares most of the logarithms. */
    double product = 1, sum = 0;
    int count = 0;
    for (int k = 0; k < looking->bins; k++) {
        if (isnan(line[k]))
            continue;
        product *= line[k] < LEAST_TRANSMISSION ? LEAST_TRANSMISSION : line[k] > 1e9F ? 1e9F : line[k];
        if (++count % 32 == 0) {
            sum -= log(product);
            product = 1;
        }
    }
    return count ? (float)((sum - log(product)) / count) : NAN;
}

/* Brighter than the open beam, all over: a sample that turns aside lets no more than that through. */
static bool is_too_bright(const struct row_judge *judge, int frame) {
    return judge->mass[frame] < fminf(judge->usual, 0) - 0.01F;
}

static void walk(const struct row_judge *judge, int start, int direction) {
    const struct looking *looking = judge->looking;
    float recent[RECENT];
    for (int i = 0; i < RECENT; i++)
        recent[i] = judge->mass[start];
    for (int i = start + direction, next = 0; i >= 0 && i < looking->frames; i += direction) {
        const float mass = judge->mass[i];
        if (isnan(mass))
            continue;
        const float pace = quantile(looking, recent, RECENT, 1) - quantile(looking, recent, RECENT, 0);
        const float excess = mass - quantile(looking, recent, RECENT, 0.5);
        const float jump = fmaxf(judge->least_jump, fminf(3 * pace, BLANK));
        if ((excess > jump && mass > judge->usual + JUMP) || (excess < -jump && is_too_bright(judge, i)))
            judge->excess[i] = excess;
        else
            recent[next++ % RECENT] = mass;
    }
}

static void condemn(const struct row_judge *judge) {
    struct looking *looking = judge->looking;
    for (int first = 0, end; first < looking->frames; first = end + 1) {
        for (end = first; end < looking->frames && judge->excess[end] != 0;)
            end++;
        const bool is_brief = end - first <= fmax(3, LONGEST_SHARE * looking->frames);
        for (int i = first; i < end; i++)
            looking->out[STACK_PROJECTIONS][i] |= is_brief || judge->excess[i] > BLANK;
    }
}

/* False if the row has no value in any frame, as in a gap between modules. */
static bool judge_row(struct looking *looking, int row) {
    struct row_judge judge = {looking, row, looking->series[0], looking->series[1], 0, 0};
    for (int i = 0; i < looking->frames; i++) {
        const float *line = glimpse_line(looking->glimpse, STACK_PROJECTIONS, i, row);
        judge.mass[i] = isnan(looking->glimpse->angles_rad[i]) ? NAN
                        : looking->has_light                   ? mass_of(looking, line)
                                                               : mean_of(line, looking->bins);
        judge.excess[i] = 0;
    }
    /* Most bad frames are dark, so a good one is sought among the brighter. */
    judge.usual = quantile(looking, judge.mass, looking->frames, 0.25);
    if (isnan(judge.usual) || !looking->has_light)
        return !isnan(judge.usual);
    judge.least_jump = fmaxf(JUMP, fminf(BLANK, 8 * noise_of(looking, judge.mass, looking->frames)));
    int start = 0;
    while (judge.mass[start] != judge.usual)
        start++;
    walk(&judge, start, 1);
    walk(&judge, start, -1);
    condemn(&judge);
    return judge.usual < attenuation_of(0) - 1e-3F;
}

void judge_projections(struct looking *looking) {
    bool any = false;
    for (int row = 0; row < looking->rows; row++)
        any |= judge_row(looking, row);
    looking->look->no_signal = !any;
    for (int i = 0; any && i < looking->frames; i++) {
        const float *frame = glimpse_line(looking->glimpse, STACK_PROJECTIONS, i, 0);
        int first = 0;
        while (first < looking->rows * looking->bins && isnan(frame[first]))
            first++;
        looking->out[STACK_PROJECTIONS][i] |= first == looking->rows * looking->bins;
    }
}

void judge_saturation(struct looking *looking) {
    const int values = looking->rows * looking->bins;
    float *tops = looking->series[0], *shares = looking->series[1];
    for (int i = 0; i < looking->frames; i++) {
        const float *frame = glimpse_line(looking->glimpse, STACK_PROJECTIONS, i, 0);
        float top = -INFINITY;
        int at_top = 0;
        for (int k = 0; k < values; k++)
            top = frame[k] > top ? frame[k] : top;
        for (int k = 0; k < values; k++)
            at_top += frame[k] == top;
        /* A frame that never came has no say in what is usual. */
        tops[i] = at_top > 0 ? top : NAN;
        shares[i] = at_top > 0 ? (float)at_top / (float)values : NAN;
    }
    const float usual_top = quantile(looking, tops, looking->frames, 0.5),
                usual_share = quantile(looking, shares, looking->frames, 0.5);
    for (int i = 0; i < looking->frames; i++)
        looking->out[STACK_PROJECTIONS][i] |= shares[i] > usual_share + 0.3F && tops[i] > 1.01F * usual_top &&
                                              (shares[i] == 1 || usual_share < 0.1F);
}
