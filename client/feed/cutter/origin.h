/* Where scans begin, in a stream whose numbers do not say: areaDetector counts all its frames, from anywhere.
 * Flats, labels, angles and pauses are the landmarks. */
#pragma once

#include "client/feed/cutter/run.h"
#include "client/feed/cutter/track.h"

struct cutter;

struct landmarks {
    struct range flats; /* the numbers of the flats and darks since the newest run began */
    int64_t lead;       /* how many of those lay before the last scan whose start was seen */
    bool lead_repeats;  /* and before the one before */
    int64_t most_lead;
    bool flats_recur;     /* they came again after the first scan */
    bool has_own_counter; /* each scan's projections count from the same number */
    double pause_s;       /* between the last two scans */
    double first_rad;     /* the angle at which the last scan began; NaN if it is not known */
    bool turns_evenly;    /* all through the last scan */
};

enum shift { SHIFT_NONE, SHIFT_LIKELY, SHIFT_SURE };

/* Whether the track's oldest frame, which has room in the run, is not where the run's origin would put it. */
enum shift origin_suspect(const struct cutter *cutter, const struct track *track, const struct run *run);
/* Settles the origin of a run that the track's oldest frame begins. `lowest` is the least number held. */
void origin_settle(struct cutter *cutter, const struct track *track, struct run *run, struct run *earlier,
                   int64_t lowest);

/* These learn from a flat or dark, from a frame that is about to be placed, and from a silence. */
void origin_note_flat(struct cutter *cutter, const struct clue *clue);
void origin_note_frame(struct cutter *cutter, const struct track *track, struct run *run,
                       const struct clue *clue);
void origin_note_silence(struct cutter *cutter, const struct track *track);
