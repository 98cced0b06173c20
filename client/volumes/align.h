/* Finds where one part lies in another: by a search of their coarse blocks, and then in finer and finer ones.
 */
#pragma once

#include "client/volumes/fit.h"

struct link {
    struct fit fit;
    double confidence; /* from 0 to 1 */
    bool is_expected;
};

/* Sets the place and size of each part's coarse block. */
void align_plan_blocks(struct part *parts, int count);
/* `expected` has two offsets along z, or NaN. One near either is preferred. */
bool align_search(struct link *link, const struct part *first, const struct part *second,
                  const double expected[2], struct error *error);
bool align_refine(struct link *link, struct part *first, struct part *second, struct crew *crew,
                  struct error *error);
