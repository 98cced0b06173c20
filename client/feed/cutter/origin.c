#include "client/feed/cutter/origin.h"

#include <math.h>
#include <stdlib.h>

#include "client/feed/cutter/cutter.h"

/* areaDetector's first frame after a reset is 1. */
#define LAST_FIRST_NUMBER 1

static bool needs_landmarks(const struct cutter *cutter, const struct clue *clue) {
    return cutter_counts_from_anywhere(cutter, clue) && !cutter->is_counted;
}

static int64_t next_number(const struct run *run) {
    return run->origin + run->highest + 1;
}

static bool is_at_end(const struct run *run) {
    return run->highest >= 0 && run->highest + 1 == run->next_scan;
}

static bool has_paused(const struct track *track, const struct clue *clue) {
    return track_is_pause(track, clue->lull_s, clue->number - track->last.number - track->lanes + 1);
}

enum shift origin_suspect(const struct cutter *cutter, const struct track *track, const struct run *run) {
    const struct landmarks *marks = &cutter->landmarks;
    const struct clue *clue = track->held;
    const int64_t position = clue->number - run->origin, lost = position - run->highest - 1;
    if (!needs_landmarks(cutter, clue) || run->next_scan == 0)
        return SHIFT_NONE;
    if (marks->flats.end > max64(run->origin, track->last.number) && clue->number >= marks->flats.end &&
        !marks->has_own_counter)
        return SHIFT_SURE;
    if (lost < 0 || cutter->is_endless)
        return SHIFT_NONE;
    const bool paused = has_paused(track, clue), opens = position >= run->next_scan;
    /* Flats may have been lost with the frames. */
    if (opens && lost > cutter->habits.disorder &&
        (clue->follows_restart || (marks->most_lead > 0 && lost >= marks->most_lead)))
        return SHIFT_SURE;
    if (position % cutter->sequence.projections <= lost && opens)
        return SHIFT_NONE;
    if (track_angle_breaks(track, clue) && (lost > 0 || paused || run->is_guessed || marks->turns_evenly))
        return SHIFT_SURE;
    const bool is_like_a_change = marks->pause_s > 0 && 2 * clue->lull_s > marks->pause_s;
    return paused && (run->is_guessed || is_like_a_change) ? SHIFT_LIKELY : SHIFT_NONE;
}

/* The start of the scan that holds this number, if scans and their flats went on as before. -1 if none does.
 */
static int64_t foresee(const struct cutter *cutter, const struct run *earlier, int64_t lead, int64_t number) {
    const int64_t projections = cutter->sequence.projections,
                  first = earlier->origin + earlier->next_scan + lead;
    const int64_t place = (number - first) % (projections + lead);
    return earlier->highest >= 0 && number >= first && place < projections ? number - place : -1;
}

/* Likewise by the frame's angle. */
static int64_t reckon(const struct cutter *cutter, const struct track *track) {
    const double index = round((track->held[0].angle_rad - cutter->landmarks.first_rad) / track->step_rad);
    return track->steady_angles > 0 && index >= 0 && index < (double)cutter->sequence.projections
               ? track->held[0].number - (int64_t)index
               : -1;
}

/* The frames before `lowest` were lost, from `least` on. Too early a guess only splits a scan, where too late
 * a one would reach into the next. */
static void guess(const struct cutter *cutter, const struct track *track, struct run *run,
                  const struct run *earlier, int64_t least, int64_t lowest) {
    const struct landmarks *marks = &cutter->landmarks;
    const int64_t projections = cutter->sequence.projections;
    const bool saw_flats = marks->flats.end == least;
    const int64_t lead = marks->lead_repeats ? marks->lead : 0;
    const int64_t foreseen = saw_flats && lead == 0 ? -1 : foresee(cutter, earlier, lead, lowest);
    const int64_t reckoned = reckon(cutter, track);
    if (reckoned >= least && reckoned <= lowest) {
        run->origin = reckoned;
        run->is_guessed = false;
    } else if (foreseen >= least) {
        run->origin = foreseen;
        run->is_guessed =
            earlier->is_guessed || marks->flats_recur || (marks->most_lead > 0 && !marks->lead_repeats);
        const int64_t scans = (foreseen - earlier->origin - earlier->next_scan) / projections + 1;
        if (!earlier->is_guessed && !marks->flats_recur && scans * marks->most_lead < projections)
            run->proven_at = projections + scans * marks->most_lead;
    } else if (lowest - least < projections) {
        run->origin = least;
    }
}

static void note_start(struct cutter *cutter, const struct track *track, const struct clue *clue,
                       int64_t lead) {
    struct landmarks *marks = &cutter->landmarks;
    marks->lead_repeats = lead == marks->lead || (lead == 0 && !marks->flats_recur);
    marks->lead = lead;
    marks->most_lead = max64(marks->most_lead, lead);
    marks->pause_s = lead == 0 && track->run > 0 && has_paused(track, clue) ? clue->lull_s : 0;
    marks->turns_evenly = track->steady_angles + 3 >= cutter->sequence.projections / cutter->track_count;
}

/* Whether it only goes on with a scan that has been ended, after a loss that took as long as it should. */
static bool is_same_scan(const struct track *track, const struct run *earlier, int64_t lowest) {
    const struct clue *clue = track->held;
    return lowest > next_number(earlier) && lowest < earlier->origin + earlier->next_scan &&
           clue->label == earlier->label && !has_paused(track, clue) && !track_angle_breaks(track, clue);
}

void origin_settle(struct cutter *cutter, const struct track *track, struct run *run, struct run *earlier,
                   int64_t lowest) {
    struct landmarks *marks = &cutter->landmarks;
    const struct clue *clue = track->held;
    const bool has_earlier = earlier->highest >= 0, goes_on = has_earlier && lowest >= next_number(earlier);
    const bool saw_flats = range_count(marks->flats) > 0;
    run->origin = cutter_counts_from_anywhere(cutter, clue) ? lowest : max64(0, cutter->first_frame);
    if (cutter_counts_from_anywhere(cutter, clue) && cutter->is_counted && goes_on)
        run->origin = earlier->origin;
    if (!needs_landmarks(cutter, clue))
        return;
    const bool is_soon = lowest >= earlier->origin && lowest - earlier->origin < cutter->sequence.projections;
    marks->flats_recur |= saw_flats && has_earlier;
    run->is_guessed = true;
    if (has_earlier && is_soon && marks->has_own_counter) {
        run->origin = earlier->origin;
        run->is_guessed = earlier->is_guessed &= lowest != earlier->origin;
    } else if (saw_flats && lowest == marks->flats.end) {
        run->is_guessed = false;
        note_start(cutter, track, clue, range_count(marks->flats));
    } else if (saw_flats && lowest > marks->flats.end) {
        guess(cutter, track, run, earlier, marks->flats.end, lowest);
    } else if (goes_on && is_same_scan(track, earlier, lowest)) {
        run->origin = earlier->origin;
        run->is_guessed = earlier->is_guessed;
    } else if (goes_on && lowest == next_number(earlier)) {
        run->is_guessed = clue->label == earlier->label && !track_angle_breaks(track, clue);
        earlier->is_guessed &= !is_at_end(earlier);
        if (is_at_end(earlier))
            note_start(cutter, track, clue, 0);
    } else if (goes_on &&
               !(clue->follows_restart && is_at_end(earlier) && track_is_pause(track, clue->lull_s, 1))) {
        guess(cutter, track, run, earlier, next_number(earlier), lowest);
    } else if (has_earlier && is_soon && !earlier->is_guessed && earlier->origin <= LAST_FIRST_NUMBER) {
        run->origin = earlier->origin;
        run->is_guessed = false;
    } else {
        run->is_guessed = lowest > LAST_FIRST_NUMBER && !(has_earlier && lowest == earlier->origin);
        earlier->is_guessed &= lowest != earlier->origin;
    }
    marks->has_own_counter =
        saw_flats ? run->origin < marks->flats.end : has_earlier && run->origin == earlier->origin;
    run->is_guessed &= !cutter->is_endless;
}

void origin_note_flat(struct cutter *cutter, const struct clue *clue) {
    struct range *flats = &cutter->landmarks.flats;
    struct run *run = runs_newest(&cutter->runs);
    /* A slow endpoint's flat may be from before the run. */
    if (clue->number < run->origin && run->origin - clue->number <= cutter->landmarks.lead &&
        run->highest + 1 < run->next_scan && cutter->track_count > 1)
        return;
    run->is_guessed &= !(is_at_end(run) && clue->number == next_number(run));
    *flats = range_count(*flats) > 0
                 ? (struct range){min64(flats->first, clue->number), max64(flats->end, clue->number + 1)}
                 : (struct range){clue->number, clue->number + 1};
}

void origin_note_frame(struct cutter *cutter, const struct track *track, struct run *run,
                       const struct clue *clue) {
    const int64_t position = clue->number - run->origin;
    if (!needs_landmarks(cutter, clue) || cutter->is_endless)
        return;
    if (is_at_end(run) && position >= run->next_scan &&
        position - run->next_scan < cutter->track_count + cutter->habits.disorder) {
        run->is_guessed &= !has_paused(track, clue) && !track_angle_breaks(track, clue);
        if (!run->is_guessed)
            note_start(cutter, track, clue, 0);
    } else if (run->highest >= 0 && position > run->highest && position < run->next_scan &&
               has_paused(track, clue)) {
        /* The scan may have been given up, and another begun. */
        run->is_guessed = true;
        run->proven_at = 0;
    }
    run->is_guessed &= run->proven_at == 0 || position != run->proven_at;
    if (!run->is_guessed && position % cutter->sequence.projections == 0)
        cutter->landmarks.first_rad = clue->angle_rad;
}

void origin_note_silence(struct cutter *cutter, const struct track *track) {
    struct run *run = runs_newest(&cutter->runs);
    if (run->is_guessed && is_at_end(run) && !cutter_holds_any(cutter) &&
        track_is_pause(track, cutter_silence_s(cutter), 1))
        run->is_guessed = false;
}
