/* What the Python package asks of the plan. */
#pragma once

#include "client/lib/client.h"
#include "proto/plan/needs.h"
#include "proto/warnings.h"

/* Returns the options, changed for the job that was asked about, as a new object; or NULL. */
json_t *plan_answer(const tomod_options *question, const tomod_options *options, const struct motion *motion,
                    struct needs *needs, struct error *error);
