#include "client/feed/cutter/track.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A longer time between two looks at the socket is the feed's own, as when it was frozen. */
#define LONGEST_LOOK_S 0.25
#define LEAST_PAUSE_S 0.5
#define PAUSE_INTERVALS 10
#define STEADY_FRAMES 8
#define LARGEST_STEADY_ERROR_RAD 0.1

/* A flat that the first projections have overtaken still belongs to their scan. */
static bool is_overtaken(const struct track *track, const struct clue *flat) {
    int first = 0;
    while (first < track->count && track->held[first].stack != STACK_PROJECTIONS)
        first++;
    if (first == track->count || !track->held[first].follows_flats || track->saw_flats)
        return false;
    const bool goes_on =
        flat->stack == track->offered_flat.stack && flat->number > track->offered_flat.number;
    return goes_on && (flat->counts_from_zero || flat->number < track->offered.number);
}

static void time_frame(struct track *track, const struct clue *clue, double now) {
    const double stamped_s = clue->stamp_s - track->stamp_s;
    if (track->came_at > 0)
        track->intervals[track->interval_count++ % KEPT_INTERVALS] =
            stamped_s > 0 ? stamped_s : now - track->came_at;
    track->came_at = now;
    track->stamp_s = clue->stamp_s;
}

static void time_projection(struct track *track, struct clue *clue, double now) {
    const double stamped_s = clue->stamp_s - track->offered.stamp_s;
    const bool is_stamped = track->has_offered && stamped_s > 0;

    clue->follows_flats = track->saw_flats;
    clue->follows_restart = track->was_restarted;
    clue->is_fresh = track->silent_s > 0 && now - track->empty_at < LONGEST_LOOK_S;
    clue->pause_s = is_stamped ? stamped_s : track->silent_s;
    clue->span_s = is_stamped ? stamped_s : now - track->sent_after;
    clue->lull_s = is_stamped && track->lanes == 1 ? stamped_s : track->lull_s;
    track->offered = *clue;

    track->sent_after = track->empty_at;
    track->has_offered = true;
    track->saw_flats = track->was_restarted = false;
}

void track_push(struct track *track, const struct clue *clue, double now) {
    const bool is_flat = clue->event == EVENT_IMAGE && clue->stack != STACK_PROJECTIONS;
    const int place = is_flat && !clue->is_mean && is_overtaken(track, clue) ? 0 : track->count;
    /* The caller was waiting, and woke for this message. */
    if (track->is_waiting && now - track->looked_at < LONGEST_LOOK_S)
        track_rest(track, now);
    if (clue->event == EVENT_IMAGE && !clue->is_mean)
        time_frame(track, clue, now);
    track->saw_flats |= is_flat && !clue->is_mean && place == track->count;
    memmove(track->held + place + 1, track->held + place, (size_t)(track->count++ - place) * sizeof *clue);
    track->held[place] = *clue;
    if (is_flat)
        track->offered_flat = *clue;
    else if (clue->event == EVENT_IMAGE)
        time_projection(track, &track->held[place], now);
    track->silent_s = track->absent_s = track->lull_s = 0;
    track->looked_at = now;
    track->is_waiting = false;
}

struct clue track_pop(struct track *track) {
    const struct clue first = track->held[0];
    memmove(track->held, track->held + 1, (size_t)--track->count * sizeof first);
    track->awaited.run = -1;
    return first;
}

void track_rest(struct track *track, double now) {
    const double seen_s = fmax(0, fmin(now - track->looked_at, LONGEST_LOOK_S));
    track->silent_s += seen_s;
    track->absent_s += seen_s;
    track->looked_at = track->empty_at = now;
    track->is_waiting = true;
}

int track_stretch(const struct track *track) {
    int count = 0;
    while (count < track->count && track->held[count].event == EVENT_IMAGE &&
           track->held[count].stack == STACK_PROJECTIONS &&
           track->held[count].series == track->held[0].series)
        count++;
    return count;
}

int64_t track_held_disorder(const struct track *track) {
    int64_t largest[3] = {0};
    for (int i = 1, count = track_stretch(track); i < count; i++) {
        int64_t step = track->held[i - 1].number - track->held[i].number;
        for (size_t k = 0; k < COUNT_OF(largest); k++) {
            const int64_t smaller = min64(step, largest[k]);
            largest[k] = max64(step, largest[k]);
            step = smaller;
        }
    }
    return largest[COUNT_OF(largest) - 1];
}

static double angle_error_rad(const struct track *track, const struct clue *clue) {
    const double expected =
        track->last.angle_rad + track->step_rad * (double)(clue->number - track->last.number);
    return fabs(remainder(clue->angle_rad - expected, 2 * M_PI));
}

void track_follow(struct track *track, const struct clue *clue) {
    const int64_t step = clue->number - track->last.number;
    const double step_rad = remainder(clue->angle_rad - track->last.angle_rad, 2 * M_PI) / (double)step;
    if (angle_error_rad(track, clue) <
        fmin(LARGEST_STEADY_ERROR_RAD, fabs(track->step_rad * (double)step) / 2)) {
        track->steady_angles++;
        if (llabs(step) <= MAX_HELD && fabs(track->step_rad * (double)step) < 1)
            track->step_rad += (step_rad - track->step_rad) / (double)(track->steady_angles + 1);
    } else {
        track->steady_angles = 0;
        track->step_rad = step_rad;
    }
    track->steady_texts = clue->texts == track->last.texts ? track->steady_texts + 1 : 0;
    track->last = *clue;
}

bool track_angle_breaks(const struct track *track, const struct clue *clue) {
    const double steps = 3 + 0.05 * (double)llabs(clue->number - track->last.number);
    return track->steady_angles >= STEADY_FRAMES &&
           angle_error_rad(track, clue) > steps * fabs(track->step_rad);
}

static int by_value(const void *one, const void *other) {
    const double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

double track_interval_s(const struct track *track) {
    const size_t count = (size_t)min64(track->interval_count, KEPT_INTERVALS);
    double sorted[KEPT_INTERVALS];
    memcpy(sorted, track->intervals, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, by_value);
    return count > 0 ? sorted[(count - 1) / 2] / track->lanes : 0;
}

bool track_is_pause(const struct track *track, double silence_s, int64_t step) {
    if (silence_s <= LEAST_PAUSE_S || track->interval_count < 2)
        return false;
    const double interval_s = track_interval_s(track);
    return silence_s - 1.25 * (double)max64(step, 1) * interval_s >
           fmax(LEAST_PAUSE_S, PAUSE_INTERVALS * interval_s);
}
