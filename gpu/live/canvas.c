#include "gpu/live/canvas.h"

/* A weight that has moved by less than this share is left as it is. */
#define SAME_WEIGHT 1e-4F

struct stroke {
    int64_t number;
    struct ray ray; /* its weight is zero if the place is not in the picture */
};

static struct canvas {
    int64_t live_id, frames_id, used_at;
    struct plane plane;
    float axis_bin;
    int taken_off;                         /* frames, since it was drawn whole */
    struct stroke strokes[MAX_JOB_FRAMES]; /* by place */
} canvases[CANVASES];

static struct ray wanted[MAX_JOB_FRAMES]; /* by place */

/* The live view's own, or else the one that has rested longest. */
static struct canvas *find_canvas(int64_t live_id) {
    static int64_t clock;
    struct canvas *found = canvases;
    for (struct canvas *canvas = canvases; canvas < canvases + CANVASES; canvas++)
        if (found->live_id != live_id && (canvas->live_id == live_id || canvas->used_at < found->used_at))
            found = canvas;
    found->live_id = live_id;
    found->used_at = ++clock;
    return found;
}

static bool same_plane(const struct plane *a, const struct plane *b) {
    bool same = a->width == b->width && a->height == b->height && a->radius == b->radius;
    for (int i = 0; i < 3; i++)
        same &= a->corner[i] == b->corner[i] && a->across[i] == b->across[i] && a->down[i] == b->down[i];
    return same;
}

/* Returns how many there are, or -1 if a frame on the canvas is no longer kept, and so cannot be taken off.
 */
static int list_changes(struct canvas *canvas, int places, const int64_t *numbers, struct ray *rays) {
    int count = 0;
    for (int place = 0; place < places; place++) {
        struct stroke *stroke = &canvas->strokes[place];
        const float before = stroke->ray.weight, after = wanted[place].weight;
        if (before > 0 && stroke->number != numbers[place])
            return -1;
        if (fabsf(after - before) <= SAME_WEIGHT * after)
            continue;
        canvas->taken_off += after == 0;
        rays[count] = after > 0 ? wanted[place] : stroke->ray;
        rays[count++].weight = after - before;
        *stroke = (struct stroke){numbers[place], wanted[place]};
    }
    return count;
}

void canvas_plan(struct drawing *drawing, const struct order *order, const struct views *views,
                 const int64_t *numbers, struct ray *rays) {
    const int places = (int)order->recipe.scan.frames;
    memset(wanted, 0, (size_t)places * sizeof *wanted);
    for (const struct view *view = views->list; view < views->list + views->count; view++)
        wanted[view->frame] = (struct ray){(float)view->cos, (float)view->sin,
                                           (float)(view->weight * views->weight_rad), view->frame};

    struct canvas *canvas = find_canvas(order->id);
    const bool same = canvas->frames_id == order->picture.frames_id &&
                      canvas->axis_bin == drawing->axis_bin && same_plane(&canvas->plane, &drawing->plane);
    drawing->canvas = (int)(canvas - canvases);
    drawing->ray_count = same ? list_changes(canvas, places, numbers, rays) : -1;
    /* A frame that is taken off leaves its rounding behind, which is large if it had a wild pixel. */
    drawing->adds =
        drawing->ray_count >= 0 && drawing->ray_count < views->count && canvas->taken_off < views->count;
    if (drawing->adds)
        return;
    canvas->frames_id = order->picture.frames_id;
    canvas->taken_off = 0;
    canvas->plane = drawing->plane;
    canvas->axis_bin = drawing->axis_bin;
    memset(canvas->strokes, 0, (size_t)places * sizeof *canvas->strokes);
    drawing->ray_count = list_changes(canvas, places, numbers, rays);
}

void canvases_forget(void) {
    for (int i = 0; i < CANVASES; i++)
        canvases[i].frames_id = 0;
}
