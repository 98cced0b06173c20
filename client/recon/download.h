/* Writes a job's slices to a sink on several threads, each straight from where the library lends it. */
#pragma once

#include "client/formats/sink.h"
#include "client/recon/connection.h"
#include "client/recon/crew.h"

/* Joins the crew, which may be at work already, and finishes it. Publishes the output. */
bool download_job(tomod_job *job, struct sink *sink, struct crew *crew, struct error *error);

/* Likewise, with each slice given to `write`, on several threads at once. */
typedef bool slice_writer(void *context, const tomod_slice *slice, struct error *error);
bool download_slices(tomod_job *job, slice_writer *write, void *context, struct crew *crew,
                     struct error *error);

/* Reads the job to its end on this thread alone, while the crew goes on. With no `write`, drops the slices.
 */
bool download_here(tomod_job *job, slice_writer *write, void *context, struct crew *crew,
                   struct error *error);

/* Waits for the job to start, for as long as the crew goes on. */
bool download_wait_for_start(tomod_job *job, struct crew *crew, const tomod_job_info **info,
                             struct error *error);

typedef bool sink_step(struct sink *sink, const char *report, struct error *error);
/* To sink_begin or sink_finish. Without a report it fails, and leaves the error as it is. */
bool download_pass_report(const json_t *report, struct sink *sink, sink_step *step, struct error *error);
