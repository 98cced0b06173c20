/* Remembers which frames each of a device's canvases holds, and with what weight. A picture of a growing scan
 * then costs only its new frames and their neighbours, whose weights they change. */
#pragma once

#include "gpu/channel.h"
#include "gpu/live/store.h"

/* Picks the drawing's canvas, and lists the rays that bring it to these weighed views, whose `frame` is their
 * place. `numbers` has the frame that is kept in each place. If the drawing then fails, forget the canvases.
 */
void canvas_plan(struct drawing *drawing, const struct order *order, const struct views *views,
                 const int64_t *numbers, struct ray *rays);
void canvases_forget(void);
