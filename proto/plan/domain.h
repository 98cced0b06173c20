/* What an iterative method solves for. Whatever the rays pass through must lie inside, or it would pile up
 * at the rim. So that is often more than the job's voxels, which are cut out at the end. */
#pragma once

#include "proto/plan/recipe.h"

/* Follows recipe_finish. `motion` is the scan's. */
void domain_plan(struct recipe *recipe, const struct motion *motion);
/* How far from the axis the outermost ray passes, in voxels. */
double domain_field_radius(const struct recipe *recipe);
/* The slices that are solved for together with these. */
struct range domain_slices_for(const struct recipe *recipe, struct range slices);
