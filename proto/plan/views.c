#include "proto/plan/views.h"

#include <math.h>
#include <stdlib.h>

#include "proto/limits.h"

/* Views closer than this share of the usual step count as one, and split its weight equally. */
#define SAME_ANGLE_STEPS 0.1

bool views_init(struct views *views) {
    *views = (struct views){.list = calloc(MAX_JOB_FRAMES, sizeof *views->list),
                            .folded = calloc(MAX_JOB_FRAMES, sizeof *views->folded),
                            .gaps = calloc(MAX_JOB_FRAMES, sizeof *views->gaps)};
    return views->list && views->folded && views->gaps;
}

void views_destroy(struct views *views) {
    free(views->list);
    free(views->folded);
    free(views->gaps);
}

void views_clear(struct views *views) {
    views->count = 0;
}

void views_add(struct views *views, int frame, double angle_rad) {
    views->list[views->count++] = (struct view){cos(angle_rad), sin(angle_rad), angle_rad, 0, frame};
}

/* Serves both arrays: a folded view begins with its angle. */
static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int compare_views(const void *a, const void *b) {
    const struct view *left = a, *right = b;
    const int order = compare_doubles(&left->angle_rad, &right->angle_rad);
    return order != 0 ? order : left->frame - right->frame;
}

struct folded_view fold_view(double angle_rad, double period, int view) {
    return (struct folded_view){angle_rad - period * floor(angle_rad / period), view};
}

static int compare_folded(const void *a, const void *b) {
    const struct folded_view *left = a, *right = b;
    const int order = compare_doubles(&left->angle, &right->angle);
    return order != 0 ? order : left->view - right->view;
}

void sort_folded_views(struct folded_view *views, int count) {
    qsort(views, (size_t)count, sizeof *views, compare_folded);
}

double start_after_widest_gap(struct folded_view *views, int count) {
    sort_folded_views(views, count);
    double start = views[0].angle, widest = start + 2 * M_PI - views[count - 1].angle;
    for (int i = 1; i < count; i++)
        if (views[i].angle - views[i - 1].angle > widest) {
            start = views[i].angle;
            widest = start - views[i - 1].angle;
        }
    for (int i = 0; i < count; i++)
        views[i].angle += (views[i].angle < start ? 2 * M_PI : 0) - start;
    sort_folded_views(views, count);
    return widest;
}

void views_put_in_order(struct views *views) {
    struct view *list = views->list;
    bool rises = true, falls = true;
    double least = INFINITY;
    for (int i = 0; i < views->count; i++) {
        rises &= i == 0 || list[i].angle_rad >= list[i - 1].angle_rad;
        falls &= i == 0 || list[i].angle_rad <= list[i - 1].angle_rad;
        least = fmin(least, list[i].angle_rad);
    }
    if (rises || falls)
        return;
    for (int i = 0; i < views->count; i++)
        list[i].angle_rad = least + fmod(list[i].angle_rad - least, 2 * M_PI);
    qsort(list, (size_t)views->count, sizeof *list, compare_views);
}

/* The sorted angles, continued beyond either end by the period. */
static double angle_at(const struct views *views, int index, double period) {
    const int turns = (index + views->count) / views->count - 1;
    return views->folded[index - turns * views->count].angle + turns * period;
}

/* The gap that half of the covered arc lies in or under. Repeated angles and one wedge do not move it. */
static double usual_step(const struct views *views) {
    double arc = 0, covered = 0;
    for (int i = 0; i + 1 < views->count; i++)
        arc += views->gaps[i];
    for (int i = 0; i + 1 < views->count; i++)
        if ((covered += views->gaps[i]) >= arc / 2)
            return views->gaps[i];
    return 0;
}

void views_fold(struct views *views, double shift, double period) {
    for (int i = 0; i < views->count; i++)
        views->folded[i] = fold_view(views->list[i].angle_rad + shift, period, i);
    qsort(views->folded, (size_t)views->count, sizeof *views->folded, compare_doubles);
}

/* Fills folded and gaps, both sorted. Returns the place just after the widest gap. */
static int sort_angles(struct views *views, double period) {
    const int count = views->count;
    views_fold(views, 0, period);
    int widest = 0;
    for (int i = 0; i < count; i++) {
        views->gaps[i] = angle_at(views, i, period) - angle_at(views, i - 1, period);
        widest = views->gaps[i] > views->gaps[widest] + 1e-9 ? i : widest;
    }
    qsort(views->gaps, (size_t)count, sizeof *views->gaps, compare_doubles);
    return widest;
}

/* With a step more, so that the two ends are neighbours. */
static double span_of(const struct views *views) {
    double least = INFINITY, most = -INFINITY;
    for (int i = 0; i < views->count; i++) {
        least = fmin(least, views->list[i].angle_rad);
        most = fmax(most, views->list[i].angle_rad);
    }
    return most > least ? (most - least) * views->count / (views->count - 1) : 1e-9;
}

void views_weigh(struct views *views, double period) {
    period = period < INFINITY ? period : span_of(views);
    /* Starting after the widest gap, no group of views straddles the start. */
    const int count = views->count, start = sort_angles(views, period);
    views->weight_rad = views->wedge_rad = 0;
    const double usual = usual_step(views), step = usual > 1e-9 ? usual : period;
    const double wedge = fmax(WEDGE_DEGREES * M_PI / 180, WEDGE_STEPS * step);

    for (int first = start, last; first < start + count; first = last + 1) {
        const double from = angle_at(views, first, period);
        for (last = first; last + 1 < start + count; last++)
            if (angle_at(views, last + 1, period) - from > SAME_ANGLE_STEPS * step)
                break;
        const double to = angle_at(views, last, period);
        const double before = from - angle_at(views, first - 1, period);
        const double after = angle_at(views, last + 1, period) - to;
        const double covered =
            to - from + (before > wedge ? step : before) / 2 + (after > wedge ? step : after) / 2;
        views->wedge_rad += after > wedge ? after - step : 0;
        const double each = covered / (last - first + 1);
        for (int i = first; i <= last; i++)
            views->gaps[views->folded[i % count].view] = each;
        views->weight_rad = fmax(views->weight_rad, each);
    }
    for (int i = 0; i < count; i++)
        views->list[i].weight = (float)(views->gaps[i] / views->weight_rad);
}

struct arc views_arc(struct views *views) {
    if (views->count == 0)
        return (struct arc){0, 0, 0};
    const int first = sort_angles(views, 2 * M_PI);
    const double step = usual_step(views);
    return (struct arc){views->folded[first].angle - step / 2,
                        2 * M_PI - views->gaps[views->count - 1] + step, step};
}

double arc_widest_gap(struct arc arc) {
    return 2 * M_PI - arc.span_rad + arc.step_rad;
}

bool arc_is_full_turn(struct arc arc) {
    return arc_widest_gap(arc) < FULL_TURN_GAP_DEGREES * M_PI / 180;
}
