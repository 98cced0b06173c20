#include "daemon/scans/stack.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "proto/bulk_copy.h"

static int64_t row_words(const struct stack_shape *shape) {
    return divide_up(shape->frames, 64);
}

double *stack_array(const struct stack *stack, int array) {
    return (double *)((char *)stack->angles_rad + frame_array_offset(stack->shape.frames, array));
}

void stack_blank_array(struct stack *stack, int array) {
    double *numbers = stack_array(stack, array);
    for (int64_t i = 0; i < stack->shape.frames * frame_arrays[array].width; i++)
        numbers[i] = frame_arrays[array].blank;
}

void stack_point(struct stack *stack, const struct pool *pool) {
    const struct stack_shape *shape = &stack->shape;
    const struct stack_parts *parts = &stack->parts;
    const int64_t offset = stack->extent.first;
    stack->place = (struct stack_place){offset,
                                        offset + parts->stored,
                                        shape->frames,
                                        shape->window_rows,
                                        shape->columns * pixel_bytes(shape->pixel_type),
                                        shape->frames_before,
                                        shape->frames_after};
    stack->is_spooled = pool_area_of(pool, offset) == AREA_SPOOL;
    stack->states_offset = offset + parts->states;
    stack->angles_offset = range_count(stack->annex) > 0 ? stack->annex.first : offset + parts->angles;
    stack->pixels = pool->segment.base + offset;
    stack->claimed = (uint64_t *)(stack->pixels + parts->claimed);
    stack->stored = (uint64_t *)(stack->pixels + parts->stored);
    stack->tallies = (struct row_tally *)(stack->pixels + parts->tallies);
    stack->states = (struct frame_state *)(stack->pixels + parts->states);
    stack->angles_rad = (double *)(pool->segment.base + stack->angles_offset);
    stack->shifts = stack_array(stack, FRAME_SHIFT);
    stack->row_shifts = stack_array(stack, FRAME_ROW_SHIFT);
    stack->poses = shape->has_poses ? stack_array(stack, FRAME_POSE) : NULL;
}

struct stack *stack_create(struct pool *pool, enum area area, const struct stack_shape *shape,
                           bool long_lived, struct error *error) {
    const int64_t offset = pool_take(pool, area, stack_bytes(shape), long_lived, error);
    if (offset < 0)
        return NULL;
    struct stack *stack = allocate(sizeof *stack);
    *stack = (struct stack){.users = 1,
                            .shape = *shape,
                            .extent = {offset, offset + stack_bytes(shape)},
                            .parts = stack_parts_of(shape)};
    stack_point(stack, pool);
    memset(stack->claimed, 0, (size_t)(stack->parts.angles - stack->parts.claimed));
    for (int i = 0; i < frame_array_count(shape); i++)
        stack_blank_array(stack, i);
    for (int64_t frame = 0; frame < shape->frames; frame++)
        stack->states[frame] = (struct frame_state){shape->is_rolling ? -1 : frame, 0, 0};
    return stack;
}

void stack_release(struct pool *pool, struct stack *stack) {
    if (!stack || --stack->users > 0)
        return;
    pool_give(pool, stack->extent);
    pool_give(pool, stack->annex);
    free(stack);
}

void stack_recount(struct stack *stack) {
    const struct stack_shape *shape = &stack->shape;
    memcpy(stack->claimed, stack->stored, 8 * (size_t)(shape->window_rows * row_words(shape)));
    /* Rows that the window has left behind still count. */
    for (int64_t place = 0; place < shape->frames; place++)
        stack->states[place].stored_rows = (int32_t)stack->first_row;
    stack->stored_lines = stack->first_row * shape->frames;
    for (int64_t row = 0; row < shape->window_rows; row++) {
        int32_t count = 0;
        for (int64_t place = 0; place < shape->frames; place++) {
            const bool is_stored = bit_is_set(stack->stored + row * row_words(shape), place);
            stack->states[place].stored_rows += is_stored;
            count += is_stored;
        }
        stack->tallies[row] = (struct row_tally){count, count};
        stack->stored_lines += count;
    }
    stack->claimed_lines = stack->stored_lines;
    for (struct frame_state *state = stack->states; state < stack->states + shape->frames; state++) {
        state->claimed_rows = state->stored_rows;
        stack->whole_frames += state->stored_rows == shape->rows;
        stack->end_frame = max64(stack->end_frame, shape->is_rolling ? state->number + 1 : 0);
    }
}

static int64_t place_of(const struct stack *stack, int64_t row) {
    return row % stack->shape.window_rows;
}

static uint64_t *bits_of(const struct stack *stack, uint64_t *bits, int64_t row) {
    return bits + place_of(stack, row) * row_words(&stack->shape);
}

struct range stack_window(const struct stack *stack) {
    return (struct range){stack->first_row, stack->first_row + stack->shape.window_rows};
}

struct range stack_kept_frames(const struct stack *stack) {
    return (struct range){stack->shape.frames_before, stack->shape.frames - stack->shape.frames_after};
}

void stack_move_window(struct stack *stack, int64_t first_row) {
    first_row = min64(first_row, stack->shape.rows - stack->shape.window_rows);
    if (stack->claimed_lines == 0)
        stack->first_row = first_row;
    for (; stack->first_row < first_row; stack->first_row++) {
        struct row_tally *tally = &stack->tallies[place_of(stack, stack->first_row)];
        if (tally->claimed != tally->stored)
            return;
        *tally = (struct row_tally){0, 0};
        memset(bits_of(stack, stack->claimed, stack->first_row), 0, 8 * (size_t)row_words(&stack->shape));
        memset(bits_of(stack, stack->stored, stack->first_row), 0, 8 * (size_t)row_words(&stack->shape));
    }
}

static int64_t line_index(const struct block *block, int64_t row, int64_t frame) {
    return (row - block->rows.first) * range_count(block->frames) + frame - block->frames.first;
}

static int64_t frame_place(const struct stack *stack, int64_t frame) {
    return stack->shape.is_rolling ? frame % stack->shape.frames : frame;
}

struct range stack_rolling_frames(const struct stack *stack) {
    return (struct range){max64(0, stack->end_frame - stack->shape.frames), stack->end_frame};
}

static void empty_place(struct stack *stack, int64_t place) {
    const uint64_t bit = UINT64_C(1) << place % 64;
    for (int64_t row = 0; row < stack->shape.rows && stack->states[place].stored_rows > 0; row++)
        if (bit_is_set(bits_of(stack, stack->stored, row), place)) {
            bits_of(stack, stack->claimed, row)[place / 64] &= ~bit;
            bits_of(stack, stack->stored, row)[place / 64] &= ~bit;
            stack->tallies[row].claimed--;
            stack->tallies[row].stored--;
            stack->claimed_lines--;
            stack->stored_lines--;
        }
    stack->angles_rad[place] = NAN;
}

bool stack_roll(struct stack *stack, struct range frames) {
    stack->end_frame = max64(stack->end_frame, frames.end);
    for (int64_t frame = max64(frames.first, stack_rolling_frames(stack).first); frame < frames.end;
         frame++) {
        struct frame_state *state = &stack->states[frame_place(stack, frame)];
        if (state->number == frame)
            continue;
        if (state->claimed_rows != state->stored_rows)
            return false;
        empty_place(stack, frame_place(stack, frame));
        *state = (struct frame_state){frame, 0, 0};
    }
    return true;
}

bool stack_has_place(const struct stack *stack, int64_t frame) {
    return stack->states[frame_place(stack, frame)].number == frame;
}

bool stack_has_whole(const struct stack *stack, int64_t frame) {
    return stack_has_place(stack, frame) &&
           stack->states[frame_place(stack, frame)].stored_rows == stack->shape.rows;
}

void block_drop_frame(struct block *block, int64_t frame) {
    for (int64_t row = block->rows.first; row < block->rows.end; row++) {
        const int64_t line = line_index(block, row, frame);
        block->fresh_lines -= bit_is_set(block->fresh, line);
        block->fresh[line / 64] &= ~(UINT64_C(1) << line % 64);
    }
}

void stack_claim(struct stack *stack, struct block *block) {
    block->fresh = allocate(8 * (size_t)divide_up(range_count(block->rows) * range_count(block->frames), 64));
    block->fresh_lines = 0;
    for (int64_t row = max64(block->rows.first, stack->first_row); row < block->rows.end; row++) {
        uint64_t *claimed = bits_of(stack, stack->claimed, row);
        int32_t fresh = 0;
        for (int64_t frame = block->frames.first; frame < block->frames.end; frame++)
            if (stack_has_place(stack, frame) && !bit_is_set(claimed, frame_place(stack, frame))) {
                bit_set(claimed, frame_place(stack, frame));
                stack->states[frame_place(stack, frame)].claimed_rows++;
                bit_set(block->fresh, line_index(block, row, frame));
                fresh++;
            }
        stack->tallies[place_of(stack, row)].claimed += fresh;
        block->fresh_lines += fresh;
    }
    stack->claimed_lines += block->fresh_lines;
}

void stack_copy(const struct stack *stack, const struct block *block, const char *pixels, int pixel_type,
                int order, int64_t row_bytes) {
    const int64_t columns = stack->shape.columns, line_bytes = columns * pixel_bytes(pixel_type);
    const int64_t frames = range_count(block->frames), rows = range_count(block->rows);
    const struct range kept = stack_kept_frames(stack);
    for (int64_t line = 0; line < frames * rows; line++) {
        const char *from =
            pixels + (row_bytes ? line / frames * row_bytes + line % frames * line_bytes : line * line_bytes);
        const int64_t row = block->rows.first + (order == ORDER_SINOGRAM ? line / frames : line % rows);
        const int64_t frame = block->frames.first + (order == ORDER_SINOGRAM ? line % frames : line / rows);
        if (!bit_is_set(block->fresh, line_index(block, row, frame)))
            continue;
        char *to = stack->pixels +
                   (place_of(stack, row) * range_count(kept) + frame_place(stack, frame) - kept.first) *
                       stack->place.line_bytes;
        if (pixel_type == stack->shape.pixel_type)
            bulk_copy(to, from, line_bytes);
        else
            pixels_to_float((float *)to, from, pixel_type, columns);
    }
    bulk_copy_finish();
}

void stack_commit(struct stack *stack, struct block *block) {
    for (int64_t row = block->rows.first; row < block->rows.end; row++) {
        uint64_t *stored = bits_of(stack, stack->stored, row);
        int32_t fresh = 0;
        for (int64_t frame = block->frames.first; frame < block->frames.end; frame++)
            if (bit_is_set(block->fresh, line_index(block, row, frame))) {
                bit_set(stored, frame_place(stack, frame));
                stack->whole_frames +=
                    ++stack->states[frame_place(stack, frame)].stored_rows == stack->shape.rows;
                fresh++;
            }
        stack->tallies[place_of(stack, row)].stored += fresh;
    }
    stack->stored_lines += block->fresh_lines;
    free(block->fresh);
    block->fresh = NULL;
}

int64_t stack_row_lacks(const struct stack *stack, int64_t row) {
    return stack->shape.frames - stack->tallies[place_of(stack, row)].stored;
}

bool stack_row_has(const struct stack *stack, int64_t row, struct range frames) {
    const int64_t count = stack->tallies[place_of(stack, row)].stored;
    if (count < range_count(frames) || count == stack->shape.frames)
        return count == stack->shape.frames;
    const uint64_t *stored = bits_of(stack, stack->stored, row);
    for (int64_t frame = frames.end - 1; frame >= frames.first; frame--)
        if (!bit_is_set(stored, frame))
            return false;
    return true;
}

bool stack_rows_have_the_same(const struct stack *stack, int64_t row, int64_t other_row) {
    return memcmp(bits_of(stack, stack->stored, row), bits_of(stack, stack->stored, other_row),
                  8 * (size_t)row_words(&stack->shape)) == 0;
}
