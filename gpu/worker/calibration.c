#include "gpu/worker/calibration.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/device.h"
#include "proto/plan/flats.h"

struct filling {
    const struct slab *slab;
    struct miniature miniature;
};

static bool goes_on(const void *context, struct error *error) {
    (void)context, (void)error;
    report_progress();
    return true;
}

/* Those of its rows that have arrived. */
static void add_frame(const struct filling *filling, int index, int64_t frame, int slot) {
    const struct scan_shape *scan = &filling->slab->recipe.scan;
    const struct stack_data *stack = &filling->slab->stacks[index];
    for (int64_t first = 0, end; first < scan->rows; first = end + 1) {
        for (end = first; end < scan->rows && bit_is_set(stack_row_bits(stack, end), frame);)
            end++;
        if (first < end)
            miniature_add(&filling->miniature, slot, (struct range){first, end},
                          stack_line(stack, first, frame), stack_row_bytes(stack),
                          index == STACK_PROJECTIONS ? scan->pixel_type : PIXEL_FLOAT32);
    }
    report_progress();
}

static void fill_slot(void *job, int slot) {
    const struct filling *filling = job;
    const struct miniature *miniature = &filling->miniature;
    const struct recipe *recipe = &filling->slab->recipe;
    if (slot < miniature->count)
        add_frame(filling, STACK_PROJECTIONS, miniature->views[slot].frame, slot);
    const bool has_two = flats_series(&recipe->settings, recipe->scan.flats) == 2;
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
        for (int64_t frame = 0;
             recipe_uses_stack(recipe, stack) && frame < filling->slab->stacks[stack].frames; frame++)
            if (slot ==
                miniature_slot_of(miniature, stack, has_two && frame >= recipe->settings.flats_before))
                add_frame(filling, stack, frame, slot);
}

/* A frame that lacks rows which another has is left out. */
static void take_angles(const struct slab *slab, double *angles_rad) {
    const struct range frames = slab->recipe.settings.frames;
    double most = 1;
    for (int64_t row = 0; row < slab->recipe.scan.rows; row++) {
        const uint64_t *bits = stack_row_bits(&slab->stacks[STACK_PROJECTIONS], row);
        for (int64_t frame = frames.first; frame < frames.end; frame++)
            most = fmax(most, angles_rad[frame] += bit_is_set(bits, frame));
    }
    for (int64_t frame = frames.first; frame < frames.end; frame++)
        angles_rad[frame] = angles_rad[frame] == most ? slab->angles_rad[frame] : NAN;
}

bool scan_calibrate(const struct slab *slab, struct calibration *calibration, double *shifts,
                    struct error *error) {
    const size_t frames = (size_t)slab->recipe.scan.frames;
    struct team team = {goes_on, .context = NULL};
    struct filling filling = {.slab = slab};
    double *angles_rad = team_allocate(&team, frames, sizeof(double));
    if (angles_rad)
        take_angles(slab, angles_rad);
    bool ok = team_is_well(&team, error) && miniature_init(&filling.miniature, &slab->recipe, angles_rad,
                                                           slab->shifts, slab->row_shifts, error);
    if (ok)
        team_run(&team, miniature_slot_of(&filling.miniature, STACK_FLATS, 1) + 1, fill_slot, &filling);
    ok = ok && calibrate(calibration, &filling.miniature, &team, error);
    if (ok && calibration->of[FOUND_SHIFTS].is_found)
        memcpy(shifts, filling.miniature.shifts, 2 * frames * sizeof(double));
    miniature_free(&filling.miniature);
    free(angles_rad);
    return ok;
}
