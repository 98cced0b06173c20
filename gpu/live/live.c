/* Nothing holds a scan for a live view, and a rolling scan moves on, so the pool may change under this code.
 * It checks what it takes from there, and the daemon drops the picture of a scan that has gone. */
#include "gpu/live/live.h"

#include <assert.h>
#include <stdlib.h>

#include "gpu/live/canvas.h"
#include "proto/plan/flip.h"

/* Filtering stops for a picture after this long, or after as long as two drawings, so that pictures keep
 * coming. */
#define LEAST_FILTERING_S 0.006
/* But not before this many pixels, so that a small scan's first picture is whole on a busy machine too. */
#define LEAST_PIXELS (1 << 20)

/* A set of filtered frames. */
struct kept {
    struct kept *next; /* used less recently */
    int64_t id, bytes;
    struct slab slab;
    struct store *store;
    int64_t *numbers;          /* of the frame in each place, or -1 */
    double drawing_s, frame_s; /* the last drawing's time, and that of filtering a frame */
};

struct arrived {
    int64_t number;
    double angle_rad;
    int place;
};

static struct kept *sets;
/* That of the last set to go. Live views wait for a new set, and fresh memory for its flats is slow to come.
 */
static struct flat_fields {
    float *values;
    int64_t floats;
} spare_calibration;
static struct arrived arrived[MAX_JOB_FRAMES]; /* newest first */
static struct ray rays[MAX_JOB_FRAMES];
static struct quick_sight sights[MAX_JOB_FRAMES];

static void swap_calibration(struct slab *slab) {
    const struct flat_fields own = {slab->calibration, slab->calibration_floats};
    slab->calibration = spare_calibration.values;
    slab->calibration_floats = spare_calibration.floats;
    spare_calibration = own;
}

/* Frees the sets that were used least recently until the rest fit. */
static void keep_within(int64_t bytes, int count) {
    struct kept **at = &sets;
    while (*at && count-- > 0 && (bytes -= (*at)->bytes) >= 0)
        at = &(*at)->next;
    for (struct kept *kept; (kept = *at); free(kept)) {
        *at = kept->next;
        store_close(kept->store);
        swap_calibration(&kept->slab);
        slab_destroy(&kept->slab);
        free(kept->numbers);
    }
}

static bool make_set(struct kept *kept, const struct order *order, const char *pool, struct error *error) {
    struct slab *slab = &kept->slab;
    if (!slab_init(slab, error))
        return false;
    swap_calibration(slab);
    order_place_slab(order, pool, slab);
    slab->slices = recipe_sinograms_for(&slab->recipe, slab->recipe.slices);
    kept->numbers = malloc((size_t)slab->recipe.scan.frames * sizeof *kept->numbers);
    if (!kept->numbers)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    memset(kept->numbers, 0xff, (size_t)slab->recipe.scan.frames * sizeof *kept->numbers);
    slab->rows = recipe_rows_for(&slab->recipe, slab->recipe.slices);
    return slab_calibrate(slab, error) && store_open(&kept->store, slab, error);
}

/* Moves the order's set to the front of the list, making it if need be. */
static struct kept *find_set(const struct order *order, const char *pool, struct error *error) {
    struct kept **at = &sets;
    while (*at && (*at)->id != order->picture.frames_id)
        at = &(*at)->next;
    struct kept *kept = *at;
    if (kept) {
        *at = kept->next;
    } else {
        keep_within(order->picture.room_bytes - kept_bytes(&order->recipe), order->picture.most_sets - 1);
        if (!(kept = calloc(1, sizeof *kept))) {
            error_set(error, STATUS_NO_MEMORY, "out of memory");
            return NULL;
        }
        kept->bytes = kept_bytes(&order->recipe);
        kept->id = make_set(kept, order, pool, error) ? order->picture.frames_id : 0;
    }
    kept->next = sets;
    sets = kept;
    if (kept->id == 0)
        keep_within(0, 0);
    return sets;
}

static int newer_first(const void *a, const void *b) {
    const int64_t first = ((const struct arrived *)a)->number, second = ((const struct arrived *)b)->number;
    return (first < second) - (first > second);
}

/* Lists the whole frames that the picture should show. */
static int list_frames(const struct slab *slab, const struct picture_order *picture, const char *pool) {
    const volatile struct frame_state *states = (const struct frame_state *)(pool + picture->frame_states);
    const struct recipe *recipe = &slab->recipe;

    int count = 0;
    for (int place = 0; place < recipe->scan.frames; place++) {
        arrived[count] = (struct arrived){states[place].number, slab_angle(slab, place), place};
        count += states[place].stored_rows == recipe->scan.rows &&
                 states[place].number == arrived[count].number && arrived[count].number >= 0 &&
                 fabs(arrived[count].angle_rad) <= LARGEST_ANGLE;
    }
    qsort(arrived, (size_t)count, sizeof *arrived, newer_first);
    const double period = recipe_period_rad(recipe);
    double turned = 0;
    for (int i = 1; i < count; i++) {
        turned += remainder(arrived[i - 1].angle_rad - arrived[i].angle_rad, 2 * M_PI);
        if (arrived[0].number - arrived[i].number >= recipe->scan.frames ||
            (picture->last_turn_only && fabs(turned) > period - 1e-6))
            return i;
    }
    return count;
}

static bool is_kept(const struct kept *kept, int index) {
    return kept->numbers[arrived[index].place] == arrived[index].number;
}

/* Counts the frames from arrived[index] on that await filtering, and lie in places one before the other. */
static int run_length(const struct kept *kept, int index, int count, int most) {
    int length = 0;
    while (index + length < count && length < most && !is_kept(kept, index + length) &&
           arrived[index + length].place == arrived[index].place - length)
        length++;
    return length;
}

static bool filter_run(struct kept *kept, int index, int length, struct error *error) {
    const double start = now_s();
    struct slab *slab = &kept->slab;
    const int first = arrived[index].place - length + 1;
    slab->recipe.settings.frames = (struct range){first, first + length};
    slab->corrects = slab->recipe.corrections.applied;
    views_clear(&slab->views);
    for (int i = 0; i < length; i++) {
        views_add(&slab->views, i, arrived[index + length - 1 - i].angle_rad);
        slab->views.list[i].weight = 1;
        slab->view_shifts[i] = slab_shift(slab, first + i);
        slab->corrects |= slab->view_shifts[i].columns != 0;
        kept->numbers[first + i] = arrived[index + length - 1 - i].number;
    }
    const bool ok = store_add(kept->store, slab, error);
    kept->frame_s = (now_s() - start) / length;
    return ok;
}

/* The newest first. Frames that came out of order wait until there are no whole groups left. */
static bool filter_for_a_while(struct kept *kept, int count, struct error *error) {
    const double until = now_s() + fmax(LEAST_FILTERING_S, 2 * kept->drawing_s);
    const int64_t frame_pixels = range_count(kept->slab.rows) * kept->slab.recipe.scan.columns;
    const int steps[] = {store_group(), 1};
    int64_t pixels = 0;
    for (const int *step = steps; step < steps + COUNT_OF(steps); step++)
        for (int i = 0; i < count && (pixels < LEAST_PIXELS || now_s() < until); i++) {
            const double fit = fmax(store_group(), (until - now_s()) / (kept->frame_s + 1e-9));
            const int length =
                run_length(kept, i, count, (int)fmin(store_batch(kept->store), fit)) / *step * *step;
            if (length > 0 && !filter_run(kept, i, length, error))
                return false;
            pixels += length * frame_pixels;
        }
    return true;
}

static struct drawing describe(const struct slab *slab, const struct picture_order *picture) {
    const struct recipe *recipe = &slab->recipe;
    struct plane plane = picture->plane;
    const float way = flip_turns_slices_over(recipe) ? -1 : 1;
    plane.corner[1] *= way;
    plane.across[1] *= way;
    plane.down[1] *= way;
    return (struct drawing){.plane = plane,
                            .slices = (int)range_count(recipe->slices),
                            .sinograms = (int)range_count(slab->slices),
                            .bins = recipe->row.bins,
                            .axis_bin = (float)picture->axis_bin,
                            .scale = (float)(picture->scale * recipe_output_scale(recipe)),
                            .has_sights = geometry_of(recipe)->sight,
                            .cone = recipe->cone,
                            .helix = recipe->path.helix,
                            .lens = lens_of(recipe, slab->slices, slab->slices),
                            .first_z = recipe->cone.z0 + (double)recipe->slices.first};
}

/* A ray that is taken off may have lost its place in a rolling scan, so it goes by its own angle. */
static void find_sights(const struct slab *slab, const struct drawing *drawing) {
    for (int i = 0; drawing->has_sights && i < drawing->ray_count; i++) {
        const double angle_rad = recipe_is_helical(&slab->recipe) ? slab_angle(slab, rays[i].place)
                                                                  : atan2f(rays[i].sin, rays[i].cos);
        const struct sight sight = slab_sight(slab, rays[i].place, angle_rad);
        sights[i] = quick_sight_of(&sight, drawing->first_z);
    }
}

static bool draw_plane(struct kept *kept, const struct order *order, int count, float *out,
                       struct picture_result *result, struct error *error) {
    if (!filter_for_a_while(kept, count, error))
        return false;
    struct slab *slab = &kept->slab;
    struct views *views = &slab->views;
    views_clear(views);
    for (int i = 0; i < count; i++)
        if (is_kept(kept, i)) {
            if (views->count == 0)
                result->last_frame = arrived[i].number;
            views_add(views, arrived[i].place, arrived[i].angle_rad);
            result->first_frame = arrived[i].number;
        }
    views_weigh(views, recipe_period_rad(&slab->recipe));
    result->frames = views->count;
    result->behind = views->count < count;
    struct drawing drawing = describe(slab, &order->picture);
    canvas_plan(&drawing, order, views, kept->numbers, rays);
    find_sights(slab, &drawing);
    const double start = now_s();
    const bool ok = store_draw(kept->store, &drawing, rays, sights, out, error);
    kept->drawing_s = now_s() - start;
    return ok;
}

static void draw_projection(struct slab *slab, const struct plane *plane, float *out) {
    slab->recipe.settings.frames = (struct range){arrived[0].place, arrived[0].place + 1};
    const struct raw_rows raw = slab_raw_rows(slab);
    assert(raw.dark || !raw.gain);
    unsigned repaired = 0;
    for (int row = 0; row < plane->height; row++) {
        const int64_t z = clamp64(lroundf(plane->corner[2] + (float)row * plane->down[2]), slab->rows.first,
                                  slab->rows.end - 1);
        const struct raw_line line = raw_line_at(&raw, (int)z, 0);
        for (int col = 0; col < plane->width; col++) {
            const int64_t column =
                lroundf(plane->corner[0] + (float)col * plane->across[0]) - raw.first_column;
            *out++ = line_attenuation(&line, (int)clamp64(column, 0, line.columns - 1), &repaired);
        }
    }
}

bool live_draw(const struct order *order, const char *pool, float *out, struct picture_result *result,
               struct error *error) {
    const struct picture_order *picture = &order->picture;
    *result = (struct picture_result){0};
    if (picture->frames_id == 0) {
        keep_within(0, 0);
        free(spare_calibration.values);
        spare_calibration = (struct flat_fields){0};
        store_free_spare();
        canvases_forget();
        store_free_canvases();
        return true;
    }
    struct kept *kept = find_set(order, pool, error);
    const int count = kept ? list_frames(&kept->slab, picture, pool) : 0;
    if (count == 0)
        return kept;
    *result = (struct picture_result){1, arrived[0].number, arrived[0].number, false};
    if (picture->is_projection) {
        draw_projection(&kept->slab, &picture->plane, out);
        return true;
    }
    if (draw_plane(kept, order, count, out, result, error))
        return true;
    keep_within(0, 0);
    canvases_forget();
    return false;
}
