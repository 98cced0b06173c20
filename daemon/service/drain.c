#include "daemon/service/drain.h"

#include "daemon/jobs/job.h"
#include "daemon/projectors/projector.h"
#include "daemon/scans/watch.h"

/* A scan that was fed this recently has someone feeding it, even if its producer has gone. */
#define FED_LATELY_S 1.0
/* After its last slice, a client still has a job to close and a scan to end. */
#define FAREWELL_S 1.0

static bool may_finish(const struct server *server, const struct job *job) {
    const struct scan *scan = job->scan;
    if (!job->reader || !scan || job->phase == JOB_FAILED || (scan->is_private && job->delivery.awaits_ring))
        return false;
    return job->phase == JOB_DONE || scan->state == SCAN_ENDED || scan->producer ||
           server->now - scan->fed_at < FED_LATELY_S ||
           scan_rows_are_ready(scan, &job->recipe, job_rows_needed(job));
}

static int count_unfinished(const struct server *server) {
    int count = 0;
    for (const struct job *job = server->jobs; job; job = job->next)
        count += may_finish(server, job);
    for (const struct projector *projector = server->projectors; projector; projector = projector->next)
        count += projector->client && projector->call.id;
    return count;
}

/* Scans that their watchers have yet to deal with. An open one counts only if it would be lost. */
static int count_awaited(const struct server *server) {
    int count = 0;
    for (const struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        for (const struct claim *claim = watcher->claims; claim && watcher->client; claim = claim->next)
            count += claim_is_firm(server, watcher, claim) &&
                     (claim->scan->state != SCAN_OPEN ||
                      (!server->state.is_kept && server->now - claim->scan->fed_at < FED_LATELY_S));
    return count;
}

void drain_tell(const struct server *server, struct client *client) {
    const double within_s = round(1e3 * fmax(0, server->drain.ends_at - server->now)) / 1e3;
    client_tell(client, json_pack("{ss sf}", "type", "stopping", "within_s", within_s));
}

void drain_begin(struct server *server) {
    const double limit_s = server->config.stop_timeout_s;
    server->drain = (struct drain){true, server->now + limit_s, -INFINITY};
    log_line(LOG_INFO, "stopping within %g s; jobs to finish: %d; scans to save: %d", limit_s,
             count_unfinished(server), count_awaited(server));
    for (struct client *client = server->clients; client; client = client->next)
        drain_tell(server, client);
    clients_flush(server);
}

bool drain_is_over(struct server *server) {
    struct drain *drain = &server->drain;
    if (!drain->begun)
        return false;
    const int unfinished = count_unfinished(server);
    const bool busy = unfinished + count_awaited(server) > 0;
    if (busy)
        drain->busy_at = server->now;
    if (server->now < drain->ends_at)
        return !busy && (!server->clients || server->now - drain->busy_at > FAREWELL_S);
    if (unfinished > 0)
        log_line(LOG_WARNING, "stop_timeout_s has passed; jobs left unfinished: %d", unfinished);
    return true;
}
