/* What a job reads besides its scan: a projection's angles, a mask, or the shifts that are found for it. */
#pragma once

#include "daemon/scans/scan.h"

/* Starts zeroed. */
struct job_inputs {
    struct scan *mask;
    struct range angles, shifts; /* their bytes in the pool. The shifts are as a miniature's */
    bool has_shifts;             /* once they are found, they replace the scan's */
};

/* Makes the recipe for what the scan holds. */
bool job_inputs_plan(struct recipe *recipe, const struct open_job_request *request, const struct scan *scan,
                     const struct settings *settings, struct error *error);
/* After a failure it holds nothing. */
bool job_inputs_take(struct job_inputs *inputs, struct server *server, const struct open_job_request *request,
                     const struct recipe *recipe, struct error *error);
/* A slice's size is known only after recipe_finish. */
bool job_inputs_check_mask(const struct job_inputs *inputs, const struct recipe *recipe, struct error *error);
/* After scan_place_order. */
void job_inputs_place_order(const struct job_inputs *inputs, struct order *order);
void job_inputs_release(struct job_inputs *inputs, struct server *server);
