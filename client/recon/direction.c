/* Some frames from all over the scan each give a vote: they have moved as the list says, or as far against
 * it, or not at all. */
#include "client/recon/direction.h"

#include <math.h>

#define VOTERS 32
#define LEAST_VOTES 6
#define LEAST_MOVE 0.25 /* pixels */

struct poll {
    int asked, with, against, still;
};

static void vote(struct poll *poll, double stated, double measured) {
    const double gain = measured / stated;
    poll->asked++;
    poll->with += fabs(gain - 1) < 0.5;
    poll->against += fabs(gain + 1) < 0.5;
    poll->still += fabs(gain) < 0.2;
}

static enum direction result_of(struct poll poll) {
    const int needed = (int)max64(LEAST_VOTES, divide_up(poll.asked, 2));
    return poll.with >= needed && poll.with > 4 * poll.against      ? DIRECTION_WITH
           : poll.against >= needed && poll.against > 4 * poll.with ? DIRECTION_AGAINST
           : poll.still >= needed                                   ? DIRECTION_STILL
                                                                    : DIRECTION_UNTOLD;
}

static int64_t count_frames(const struct profiles *profiles) {
    return profiles->source->stacks[STACK_PROJECTIONS].frames;
}

/* The nearest frame that has moved this far from `frame`, or else `frame` itself. */
static int64_t find_partner(const double *moves, int64_t count, int64_t frame, double distance) {
    for (int64_t lag = 1; lag < count; lag++)
        for (int64_t other = frame - lag; other <= frame + lag; other += 2 * lag)
            if (other >= 0 && other < count && fabs(moves[other] - moves[frame]) >= distance)
                return other;
    return frame;
}

/* What a row holds hardly changes as the sample turns, so any two frames can be compared. */
static struct poll ask_rows(struct profiles *profiles, const double *moves) {
    const int64_t count = count_frames(profiles), voters = min64(VOTERS, count);
    struct interval all = {INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++)
        all = (struct interval){fmin(all.low, moves[i]), fmax(all.high, moves[i])};
    const double distance =
        fmax(LEAST_MOVE, fmin((all.high - all.low) / 3, (double)profiles->source->rows / 8));
    struct poll poll = {0};
    for (int64_t i = 0; i < voters; i++) {
        /* A sample that repeats itself may match by chance, but not alike at each distance. */
        const double own = fmax(fmin(distance, 1), distance / (double)(1 + i % 3));
        const int64_t frame = i * count / voters, other = find_partner(moves, count, frame, own);
        const double stated = moves[other] - moves[frame];
        const double measured =
            other == frame ? NAN : profiles_offset(profiles, WAY_ROWS, frame, other, 2 * fabs(stated) + 2);
        if (!isnan(measured)) /* frames beyond the sample's ends have no opinion */
            vote(&poll, stated, measured);
    }
    return poll;
}

static double bend_at(const double *moves, int64_t frame) {
    return moves[frame - 1] - 2 * moves[frame] + moves[frame + 1];
}

/* Turning moves the columns too, but alike in two steps that follow each other. So this sees only jumps. */
static struct poll ask_jumps(struct profiles *profiles, const double *moves) {
    const int64_t inner = count_frames(profiles) - 2, voters = min64(VOTERS, inner);
    struct poll poll = {0};
    for (int64_t i = 0; i < voters; i++) {
        int64_t frame = 1 + i * inner / voters;
        for (int64_t other = frame; other <= (i + 1) * inner / voters; other++)
            frame = fabs(bend_at(moves, other)) > fabs(bend_at(moves, frame)) ? other : frame;
        const double jump =
            fmax(fabs(moves[frame + 1] - moves[frame]), fabs(moves[frame - 1] - moves[frame]));
        const double reach = 2 * jump + 2 + (double)profiles->source->columns / 16;
        if (fabs(bend_at(moves, frame)) >= LEAST_MOVE)
            vote(&poll, bend_at(moves, frame),
                 profiles_offset(profiles, WAY_COLUMNS, frame, frame + 1, reach) +
                     profiles_offset(profiles, WAY_COLUMNS, frame, frame - 1, reach));
    }
    return poll;
}

/* Takes out of `values` their part along `basis`. */
static void take_out(double *values, const double *basis, int64_t count) {
    double product = 0, square = 1e-12;
    for (int64_t i = 0; i < count; i++)
        product += values[i] * basis[i], square += basis[i] * basis[i];
    for (int64_t i = 0; i < count; i++)
        values[i] -= product / square * basis[i];
}

/* The centre of mass follows a sine wave. What is left is drift. */
static struct poll ask_centroids(struct profiles *profiles, const double *moves) {
    enum { STATED = 3, MEASURED, LISTS };
    const int64_t count = count_frames(profiles), voters = min64(VOTERS, count);
    double lists[LISTS][VOTERS];
    for (int64_t i = 0; i < voters; i++) {
        const int64_t frame = i * (count - 1) / max64(1, voters - 1);
        lists[0][i] = 1;
        lists[1][i] = cos(profiles->source->angles_rad[frame]);
        lists[2][i] = sin(profiles->source->angles_rad[frame]);
        lists[STATED][i] = moves[frame];
        if (isnan(lists[MEASURED][i] = profiles_centroid(profiles, frame)))
            return (struct poll){0};
    }
    for (int basis = 0; basis < STATED; basis++)
        for (int list = basis + 1; list < LISTS; list++)
            take_out(lists[list], lists[basis], voters);
    struct poll poll = {0};
    for (int64_t i = 0; i < voters; i++)
        if (fabs(lists[STATED][i]) >= LEAST_MOVE)
            vote(&poll, lists[STATED][i], lists[MEASURED][i]);
    return poll;
}

enum direction direction_find(struct profiles *profiles, int way, const double *moves, bool keeps_mass) {
    if (way == WAY_ROWS)
        return result_of(ask_rows(profiles, moves));
    const enum direction found = result_of(ask_jumps(profiles, moves));
    return found == DIRECTION_UNTOLD && keeps_mass ? result_of(ask_centroids(profiles, moves)) : found;
}
