/* The slabs and centres that a worker has in hand. They are reported in the order in which they came.
 * An iterative slab leaves the hand when it pauses, and comes back with the order for its next turn. */
#pragma once

#include "gpu/channel.h"

bool tasks_init(struct error *error);
bool tasks_are_in_hand(void);
/* `out` is where the order's output segment is mapped, or NULL if it could not be. */
void tasks_take(const struct order *order, const char *pool, char *out);
/* For the job's paused slab. */
void tasks_resume(int64_t job);
void tasks_cancel(int64_t job);
/* Starts what can start, and reports what is over. It takes an iteration only if no order may be waiting. */
void tasks_advance(bool may_have_orders);

/* Provided by the program. */
void send_report(const struct report *report);
_Noreturn void give_up(const struct error *error);
