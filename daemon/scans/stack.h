/* A scan's projections, flats or darks in the pool, and the record of which of their lines have arrived.
 * A line is one row of one frame. It is first claimed, by the first chunk that brings it, and is stored
 * once a copy thread has put it in place. */
#pragma once

#include "daemon/scans/pool.h"
#include "proto/plan/needs.h"

struct stack {
    int users;    /* scans: flats and darks can be borrowed, and kept by sources */
    int leaving;  /* of those, in a plan that is being made */
    bool settled; /* nothing more will come */
    bool is_spooled;
    struct stack_shape shape;
    struct range extent;
    struct stack_parts
        parts;          /* from the extent's start. Those of a stack from an earlier release may differ */
    struct range annex; /* holds the frames' arrays of such a stack, if it had no room for today's */
    int64_t checksum;   /* for the state; 0 until it is known */
    struct stack_place place;
    char *pixels;
    uint64_t *claimed, *stored;
    struct row_tally *tallies;
    double *angles_rad, *shifts, *row_shifts; /* one of each for every frame, side by side */
    double *poses;                            /* after them, or NULL */
    struct frame_state *states;               /* for each place */
    int64_t angles_offset, states_offset;
    int64_t whole_frames; /* how many have ever had all their rows */
    int64_t end_frame;    /* of a rolling scan: one past the newest */
    int64_t first_row;    /* of the window */
    int64_t claimed_lines, stored_lines;
};

/* The lines of a chunk. */
struct block {
    struct range frames, rows;
    uint64_t *fresh; /* a bit for each line, by rows, that this chunk claimed */
    int64_t fresh_lines;
};

struct stack *stack_create(struct pool *pool, enum area area, const struct stack_shape *shape,
                           bool long_lived, struct error *error);
void stack_release(struct pool *pool, struct stack *stack);
/* Points the stack at its extent and annex. */
void stack_point(struct stack *stack, const struct pool *pool);
double *stack_array(const struct stack *stack, int array);
void stack_blank_array(struct stack *stack, int array);
/* Works all counts out from the record of stored lines, and forgets lines that were only claimed. */
void stack_recount(struct stack *stack);

struct range stack_window(const struct stack *stack);
/* Those that it has room for. */
struct range stack_kept_frames(const struct stack *stack);
/* Moves the window towards `first_row`: only forward once lines have come, and not past a copy in flight. */
void stack_move_window(struct stack *stack, int64_t first_row);

/* The numbers of the frames that a rolling scan has places for. */
struct range stack_rolling_frames(const struct stack *stack);
/* Gives a rolling scan's places to these frames, if they are newer. False if a copy into one is still in
 * flight. */
bool stack_roll(struct stack *stack, struct range frames);
bool stack_has_place(const struct stack *stack, int64_t frame);
bool stack_has_whole(const struct stack *stack, int64_t frame);
/* Leaves a frame of a claimed block missing. */
void block_drop_frame(struct block *block, int64_t frame);

/* Claims the block's unclaimed lines. Rows that the window has left behind count as claimed. */
void stack_claim(struct stack *stack, struct block *block);
/* Puts the fresh lines in place. This alone may run on another thread. In sinogram order, rows may lie
 * `row_bytes` apart; 0 means that they touch. */
void stack_copy(const struct stack *stack, const struct block *block, const char *pixels, int pixel_type,
                int order, int64_t row_bytes);
/* Marks the fresh lines as stored, and frees block->fresh. */
void stack_commit(struct stack *stack, struct block *block);

int64_t stack_row_lacks(const struct stack *stack, int64_t row);
bool stack_row_has(const struct stack *stack, int64_t row, struct range frames);
bool stack_rows_have_the_same(const struct stack *stack, int64_t row, int64_t other_row);
