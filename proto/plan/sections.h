/* A long helix is made in sections, each by a job of its own. These give it one report. */
#pragma once

#include "proto/plan/recipe.h"

/* What no section's report can say of the whole volume, as a new object. It has warnings. */
json_t *sections_describe_whole(const struct recipe *recipe);
/* Makes a section's report the whole's so far. `earlier` is the last that was made so, or NULL. */
void sections_join(json_t *report, const json_t *earlier, json_t *whole);
