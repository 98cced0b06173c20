/* The views of a slab: the frames that arrived, with the angle that each covers. */
#pragma once

#include <math.h>
#include <stdalign.h>

#include "proto/basics.h"

/* A gap is a missing wedge, and is not filled, when it is wider than both of these. */
#define WEDGE_DEGREES 20.0
#define WEDGE_STEPS 4.0
/* Views make a full turn if no gap is this wide. */
#define FULL_TURN_GAP_DEGREES 40.0

struct view {
    alignas(16) double cos; /* a GPU loads it and the sine at once */
    double sin;
    double angle_rad;
    float weight; /* relative to the heaviest view */
    int frame;    /* counted from the job's first */
};

struct folded_view {
    double angle;
    int view;
};

struct folded_view fold_view(double angle_rad, double period, int view);
/* By angle, and equal ones by their number. */
void sort_folded_views(struct folded_view *views, int count);
/* Sorts views that are folded into a turn, and counts their angles from the end of the widest gap, which it
 * returns. */
double start_after_widest_gap(struct folded_view *views, int count);

struct views {
    int count;
    double weight_rad; /* the angle that the heaviest view covers */
    double wedge_rad;  /* the sum of the missing wedges */
    struct view *list;
    struct folded_view *folded; /* scratch */
    double *gaps;               /* scratch */
};

/* Makes room for MAX_JOB_FRAMES views. */
bool views_init(struct views *views);
void views_destroy(struct views *views);

void views_clear(struct views *views);
void views_add(struct views *views, int frame, double angle_rad);
/* Sorts views that were taken out of order, as in an interlaced scan, by their angle within a turn. */
void views_put_in_order(struct views *views);
/* Fills `folded`, in rising order, with the angles plus `shift`, less whole periods. */
void views_fold(struct views *views, double shift, double period);
/* Shares out `period`: pi where opposed views measure the same rays, else 2 pi. If it is infinite, they share
 * out what they span. */
void views_weigh(struct views *views, double period);

/* The part of a turn that views cover, leaving out their widest gap. Each end covers half a step. */
struct arc {
    double start_rad, span_rad, step_rad;
};
#define FULL_TURN ((struct arc){0, 2 * M_PI, 0})
/* Of all the frames whose angles are known, and of those that arrived. Both are in the scan's own sense. */
struct arcs {
    struct arc planned, measured;
};

struct arc views_arc(struct views *views);
double arc_widest_gap(struct arc arc);
bool arc_is_full_turn(struct arc arc);
