/* What a device has found in the whole of a held scan: its look, and its calibration. The scan keeps the
 * latest of each, for the jobs that would find the same. */
#pragma once

#include "daemon/jobs/job.h"

void job_share_look(const struct job *job, const struct look *look);
void job_share_calibration(struct server *server, const struct job *job,
                           const struct calibration *calibration);

/* False unless the scan's suits the job. Otherwise they plan it anew, which may fail it. */
bool job_adopt_look(struct job *job);
bool job_adopt_calibration(struct server *server, struct job *job);
