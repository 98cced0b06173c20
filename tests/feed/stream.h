/* A made-up detector's stream, in which every frame knows where it is truly from, and a feed with no sockets
 * that runs the cutter on it. */
#pragma once

#include "client/feed/cutter/cutter.h"

#define MOST_SHOTS 4096
#define MOST_PIECES 512
#define MOST_LANES 4
#define MOST_PROJECTIONS 200

enum numbering {
    RESTARTING,  /* each scan's projections count from 0 */
    RUNNING,     /* they count on, from scan to scan */
    SHARED,      /* areaDetector's: one counter for all frames, from anywhere */
    OWN_COUNTER, /* likewise, but reset to 1 for each acquisition */
    SERIES,      /* DECTRIS's */
    COUNTED,     /* flats are not marked, and all count from 0 */
    NUMBERING_COUNT
};

struct shot {
    struct clue clue;
    int scan, index; /* the truth; index is -1 for a flat */
    double at;
    int lane;
    bool is_lost;
};

struct stream {
    unsigned short seed[3];
    enum numbering numbering;
    int projections, scans, flats, lanes;
    bool flats_once, has_labels, has_angles;
    double interval_s, pause_s;
    int given_up_after; /* projections of the third scan; 0 for never */
    int window;         /* frames of one kind and scan are shuffled in groups of this many */

    struct shot shots[MOST_SHOTS];
    int count;
    int restart_at, restart_loses; /* the feed dies before this shot, and so many are lost; 0 for never */
};

/* One scan as the feed made it. */
struct piece {
    int64_t run, first;
    const struct shot *shots[MOST_PROJECTIONS];
    bool is_closed, may_mix, is_cut, is_guessed;
};

struct outcome {
    struct piece pieces[MOST_PIECES];
    int count, dropped;
};

/* From 0 to below `count`. */
int stream_draw(struct stream *stream, int count);
/* Fills in the shots from the members above them. */
void stream_shoot(struct stream *stream);
int stream_find(const struct stream *stream, int scan, int index);
void stream_lose(struct stream *stream, int first, int end);

void stream_feed(struct stream *stream, struct outcome *outcome);
