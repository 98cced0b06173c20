/* A volume that several jobs make, one after another: a helix's sections, or a series' windows. */
#pragma once

#include "client/recon/download.h"

struct joined {
    struct listener
        listener; /* first, so that it is this. It shows a job's progress as a part of the whole's */
    const struct listener *users;
    struct sink *sink;
    json_t *whole;  /* what no job's report can say, as for sections_join */
    json_t *report; /* of the jobs so far */
    int64_t done;
    double started_at;
};

/* Takes over `whole`. */
struct joined joined_begin(json_t *whole, struct sink *sink, const struct listener *users);
/* Writes the job's slices, with `shift` added to their numbers. Finishes the crew, which has
 * joined->listener. */
bool joined_add(struct joined *joined, tomod_job *job, int64_t shift, struct crew *crew, struct error *error);
/* Publishes the output if all went well. */
bool joined_end(struct joined *joined, bool went_well, struct error *error);
