/* The slabs, calls and centres that a worker has in hand. They are reported in the order in which they came.
 * An iterative slab leaves the hand when it pauses, and comes back with the order for its next turn. */
#pragma once

#include "gpu/channel.h"

bool tasks_init(struct error *error);
bool tasks_are_in_hand(void);
/* Where an order's segments are mapped. The last two are NULL if they could not be. */
struct task_memory {
    const char *pool, *in;
    char *out;
    bool is_on_gpu; /* the output */
};
void tasks_take(const struct order *order, const struct task_memory *memory);
/* For the job's paused slab. */
void tasks_resume(int64_t job);
void tasks_cancel(int64_t job);
/* Starts what can start, and reports what is over. It takes an iteration only if no order may be waiting. */
void tasks_advance(bool may_have_orders);

/* Provided by the program. */
void send_report(const struct report *report);
_Noreturn void give_up(const struct error *error);
