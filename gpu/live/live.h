/* Draws live views' pictures, keeping the scans' filtered frames from one to the next. */
#pragma once

#include "gpu/channel.h"

/* Carries out an ORDER_PICTURE. All calls come from one thread, after its store_thread_begin. */
bool live_draw(const struct order *order, const char *pool, float *out, struct picture_result *result,
               struct error *error);
