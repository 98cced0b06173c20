/* Turns frames level and moves them by their shifts, in two passes: along the columns, and then along the
 * rows. It comes after the ring removal, which needs each pixel's stripe in one place. */
#pragma once

#include "gpu/shift.h"
#include "gpu/steps/step.h"

struct turning_frames {
    struct sinograms stored, level; /* the first has the rows about the second's */
    float *between;                 /* like the second's values */
    unsigned sinogram_floats;
    float per_bin;
};

/* Its factors have 32 bits, which a GPU multiplies in one step. */
EVERYWHERE int64_t line_start(const struct turning_frames *job, int slice, int view) {
    return (int64_t)((uint64_t)(unsigned)slice * job->sinogram_floats +
                     (unsigned)(view * job->level.plan.pitch));
}

STEP(move_along_columns, struct turning_frames) {
    const struct sinograms *stored = &job->stored;
    const struct frame_turn *turn = &stored->plan.turn;
    const struct view_shift moved = job->level.shifts[y];
    const float height = (float)(job->level.first_slice + z) - turn->row;
    const struct shift shift = shift_by(moved.rows * job->per_bin + turn->stretch * height -
                                        turn->dip * ((float)x - turn->column - moved.columns * job->per_bin));
    const int first = job->level.first_slice + z - stored->first_slice + shift.whole - (SHIFT_TAPS / 2 - 1);
    const float *column = stored->values + line_start(job, 0, y) + x;
    float sum = 0;
    UNROLL
    for (int i = 0; i < SHIFT_TAPS; i++)
        sum += shift.weights[i] * column[line_start(job, clamp_index(first + i, stored->slices), 0)];
    job->between[line_start(job, z, y) + x] = sum;
}

STEP(move_along_rows, struct turning_frames) {
    const struct corrections *plan = &job->level.plan;
    const struct frame_turn *turn = &plan->turn;
    const float height = (float)(job->level.first_slice + z) - turn->row;
    const struct shift shift = shift_by(job->level.shifts[y].columns * job->per_bin + turn->lean * height -
                                        turn->squeeze * ((float)x - turn->column));
    job->level.values[line_start(job, z, y) + x] =
        shifted_value(job->between + line_start(job, z, y), plan->columns, turn->zero_padding, &shift, x);
}

static inline int64_t sinogram_bytes(const struct sinograms *of) {
    return 4 * (int64_t)of->view_count * of->plan.pitch;
}

/* The sinograms that `level` is made from, whose values come from the arena. */
static inline struct sinograms turn_lay_out(const struct sinograms *level, struct arena *arena) {
    struct sinograms stored = *level;
    const int reach = level->plan.turn.reach, all = (int)divide_up(level->plan.scan_rows, level->plan.bin);
    stored.plan.halo -= reach;
    stored.first_slice = (int)max64(0, level->first_slice - reach);
    stored.slices = (int)min64(all, level->first_slice + level->slices + reach) - stored.first_slice;
    stored.values = (float *)arena_take(arena, stored.slices * sinogram_bytes(level));
    return stored;
}

/* The scratch memory holds one sinogram at least. More than fit a GPU's cache would be slower. */
static inline void turn_frames(const struct sinograms *stored, const struct sinograms *level, char *scratch,
                               int64_t bytes) {
    const int most = (int)max64(1, min64(bytes, 32 * MIB) / sinogram_bytes(level));
    struct turning_frames job = {*stored, *level, (float *)scratch, (unsigned)(sinogram_bytes(level) / 4),
                                 1 / (float)level->plan.bin};
    for (int first = 0; first < level->slices; first += most) {
        const int slices = (int)min64(most, level->slices - first);
        job.level.first_slice = level->first_slice + first;
        job.level.values = sinogram_line(level, first, 0);
        move_along_columns(&job, level->plan.columns, level->view_count, slices);
        move_along_rows(&job, level->plan.columns, level->view_count, slices);
    }
}
