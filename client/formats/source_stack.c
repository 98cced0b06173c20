/* A source's stacks, each made of runs of frames from reels. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/source_beam.h"
#include "client/formats/source_parts.h"
#include "proto/plan/flats.h"
#include "proto/plan/frame_list.h"

struct reel *source_keep(struct source *source, struct reel *reel) {
    if (reel) {
        reel->next = source->reels;
        source->reels = reel;
    }
    return reel;
}

/* Flats and darks that do not state their order have that of the projections, if their shape allows it. */
static int order_for(const struct source *source, const struct reel *reel) {
    const bool by_rows = source->stacks[STACK_PROJECTIONS].order == ORDER_SINOGRAM;
    return reel->order != ORDER_UNSTATED               ? reel->order
           : by_rows && reel->shape[0] == source->rows ? ORDER_SINOGRAM
                                                       : ORDER_PROJECTION;
}

static bool add_run(struct source_stack *stack, const struct reel *reel, struct range frames,
                    struct error *error) {
    struct reel_run *last = stack->run_count > 0 ? &stack->runs[stack->run_count - 1] : NULL;
    stack->frames += range_count(frames);
    if (last && last->reel == reel && last->frames.end == frames.first) {
        last->frames.end = frames.end;
        return true;
    }
    struct reel_run *runs = realloc(stack->runs, (size_t)(stack->run_count + 1) * sizeof *runs);
    if (!runs)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    runs[stack->run_count++] = (struct reel_run){reel, frames};
    stack->runs = runs;
    return true;
}

static bool add_keyed_runs(struct source_stack *stack, int key, const struct reel *reel, int64_t frames,
                           const struct numbers *keys, struct error *error) {
    if (keys->count != frames)
        return fail(error, STATUS_INVALID,
                    "the image key has %" PRId64 " entries, but %s has %" PRId64 " frames", keys->count,
                    reel->name, frames);
    for (int64_t i = 0; i < frames; i++) {
        const double value = keys->values[i];
        if (!(value >= KEY_ALIGNMENT && value <= KEY_INVALID && value == floor(value)))
            return fail(error, STATUS_INVALID,
                        "the image key of frame %" PRId64 " is %g, not -1, 0, 1, 2 or 3", i, value);
        if (value == key && !add_run(stack, reel, (struct range){i, i + 1}, error))
            return false;
    }
    return true;
}

bool source_add(struct source *source, int index, struct reel *reel, const struct numbers *keys,
                struct error *error) {
    struct source_stack *stack = &source->stacks[index];
    const int order = order_for(source, reel), by_rows = order == ORDER_SINOGRAM;
    const int64_t frames = reel->shape[by_rows], rows = reel->shape[!by_rows], columns = reel->shape[2];
    if (frames < 1 || frames > MAX_FRAMES || rows < 1 || columns < 1)
        return fail(error, STATUS_INVALID, "%s must have from 1 to %d frames, and not be empty", reel->name,
                    MAX_FRAMES);
    if (reel->is_unwritten)
        return fail(error, STATUS_INVALID, "%s has a shape, but its pixels were never written", reel->name);
    if (index == STACK_PROJECTIONS) {
        source->rows = rows;
        source->columns = columns;
    }
    if (rows != source->rows || columns != source->columns)
        return fail(error, STATUS_INVALID,
                    "%s has frames of %" PRId64 " x %" PRId64 ", but the projections are %" PRId64
                    " x %" PRId64,
                    reel->name, rows, columns, source->rows, source->columns);
    if (stack->frames > 0 && (stack->pixel_type != reel->pixel_type || stack->order != order))
        return fail(error, STATUS_INVALID, "%s and %s differ in their type or order",
                    stack->runs[0].reel->name, reel->name);
    stack->pixel_type = reel->pixel_type;
    stack->order = order;
    stack->whole_frames |= reel->block[!by_rows] > 1;
    stack->block_rows = max64(stack->block_rows, reel->block[!by_rows]);
    stack->block_frames = max64(stack->block_frames, reel->block[by_rows]);
    return keys && keys->values ? add_keyed_runs(stack, index, reel, frames, keys, error)
                                : add_run(stack, reel, (struct range){0, frames}, error);
}

bool source_leave_out(struct source *source, int index, const char *list, struct error *error) {
    struct source_stack *stack = &source->stacks[index];
    const struct source_stack whole = *stack;
    stack->frames = stack->run_count = 0;
    stack->runs = NULL;
    bool ok = true;
    for (int64_t i = 0, number = 0; i < whole.run_count; i++)
        for (int64_t frame = whole.runs[i].frames.first; ok && frame < whole.runs[i].frames.end; frame++)
            ok = frame_list_has(list, number++) ||
                 add_run(stack, whole.runs[i].reel, (struct range){frame, frame + 1}, error);
    free(whole.runs);
    return ok;
}

static bool read_stored(const struct source_stack *stack, struct range frames, struct range rows, void *out,
                        struct error *error) {
    const int64_t line_bytes = stack->runs[0].reel->shape[2] * pixel_bytes(stack->runs[0].reel->pixel_type);
    bool ok = true;
    for (int64_t i = 0, first = 0; ok && i < stack->run_count;
         first += range_count(stack->runs[i++].frames)) {
        const struct reel_run *run = &stack->runs[i];
        const struct reel *reel = run->reel;
        const int64_t from = max64(frames.first, first),
                      to = min64(frames.end, first + range_count(run->frames));
        const struct range part = {run->frames.first + from - first, run->frames.first + to - first};
        if (from >= to)
            continue;
        if (stack->order == ORDER_PROJECTION)
            ok = reel->read(reel, part, rows,
                            (char *)out + (from - frames.first) * range_count(rows) * line_bytes, error);
        else if (to - from == range_count(frames))
            ok = reel->read(reel, rows, part, out, error);
        else
            for (int64_t row = rows.first; ok && row < rows.end; row++) {
                const int64_t line = (row - rows.first) * range_count(frames) + from - frames.first;
                ok = reel->read(reel, (struct range){row, row + 1}, part, (char *)out + line * line_bytes,
                                error);
            }
    }
    return ok;
}

bool source_read_upright(struct source *source, int index, struct range frames, struct range rows, void *out,
                         struct error *error) {
    const struct source_stack *stack = &source->stacks[index];
    if (!source->is_transposed)
        return read_stored(stack, frames, rows, out, error);
    const int64_t bytes = pixel_bytes(stack->runs[0].reel->pixel_type);
    char *stored = malloc((size_t)(source->rows * source->columns * bytes)), *to = out;
    bool ok = stored || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t frame = frames.first; ok && frame < frames.end; frame++) {
        ok = read_stored(stack, (struct range){frame, frame + 1}, (struct range){0, source->columns}, stored,
                         error);
        for (int64_t row = rows.first; ok && row < rows.end; row++)
            for (int64_t k = 0; k < source->columns; k++, to += bytes)
                memcpy(to, stored + (k * source->rows + row) * bytes, (size_t)bytes);
    }
    free(stored);
    return ok;
}

bool source_read(struct source *source, int stack, struct range frames, struct range rows, void *out,
                 struct error *error) {
    return stack == STACK_PROJECTIONS && source->beam
               ? beam_read(source, frames, rows, out, error)
               : source_read_upright(source, stack, frames, rows, out, error);
}

static bool apply_pixel_mask(const struct source *source, struct range rows, float *flat,
                             struct error *error) {
    const struct reel *mask = source->pixel_mask;
    const int64_t count = range_count(rows) * source->columns, bytes = pixel_bytes(mask->pixel_type);
    char *marks = malloc((size_t)(count * bytes));
    const bool ok = (marks || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    mask->read(mask, (struct range){0, 1}, rows, marks, error);
    for (int64_t i = 0; ok && i < count * bytes; i++)
        flat[i / bytes] = marks[i] ? NAN : flat[i / bytes];
    free(marks);
    return ok;
}

bool source_read_mean(struct source *source, int stack, struct range frames, struct range rows,
                      float zinger_ratio, float *out, struct error *error) {
    const int64_t count = range_count(rows) * source->columns;
    struct flat_sums *sums = flats_new(count);
    bool ok = sums || fail(error, STATUS_NO_MEMORY, "out of memory");
    /* No type of pixel is larger than the mean's. */
    for (int64_t frame = frames.first; ok && frame < frames.end; frame++)
        if ((ok = source_read(source, stack, (struct range){frame, frame + 1}, rows, out, error)))
            flats_add(sums, out, source->stacks[stack].pixel_type, count, (float)source->no_data);
    if (ok)
        flats_mean(sums, count, zinger_ratio, out);
    free(sums);
    return ok && (stack != STACK_FLATS || !source->pixel_mask || apply_pixel_mask(source, rows, out, error));
}
