#include "daemon/server.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/clients/access.h"
#include "daemon/devices/dispatch.h"
#include "daemon/jobs/job.h"
#include "daemon/live/live.h"
#include "daemon/projectors/projector.h"
#include "daemon/scans/ingest.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"

#define IDLE_WAIT_MS 100
#define BUSY_WAIT_MS 2
/* So that a flood of requests does not keep the devices waiting. */
#define REQUESTS_PER_TURN 64
#define LONGEST_TURN_S 0.4

bool server_open(struct server *server, struct error *error) {
    server->now = server->started_at = now_s();
    if (!copier_start(&server->copier, (int)server->config.copy_threads, error) ||
        !state_open(server, error) ||
        (server->pool.spool.size > 0 &&
         !copier_start(&server->spool.copier, (int)server->config.copy_threads, error)) ||
        !door_open(&server->door, &server->config, error) ||
        !listen_open(&server->listeners, &server->door, &server->config, error))
        return false;
    log_line(LOG_INFO, "memory: %s for scans and %s for slices", bytes_text(server->pool.scans.size).text,
             bytes_text(server->pool.slices.size).text);
    if (server->pool.spool.size > 0)
        log_line(LOG_INFO, "spool: up to %s in %s", bytes_text(server->pool.spool.size).text,
                 server->config.spool);
    return true;
}

static void advance(struct server *server) {
    clients_advance(server);
    workers_advance(server);
    watchers_advance(server);
    scans_advance(server);
    jobs_advance(server);
    projectors_advance(server);
    rings_advance(server);
    spool_advance(server);
    live_advance(server);
    dispatch_orders(server);
    state_commit(server);
    clients_flush(server);
}

/* What the state keeps is no loss. */
static void let_go_of_watchers(struct server *server, bool are_kept) {
    for (struct scan *scan = server->scans; scan && !are_kept; scan = scan->next)
        watchers_let_go(server, scan, "the daemon has stopped, and keeps no state");
    while (server->watchers)
        watcher_free(server, server->watchers);
}

void server_close(struct server *server) {
    const bool failed = server->failure.status != STATUS_OK;
    struct error reason;
    error_set(&reason, STATUS_DISCONNECTED, "the daemon has stopped%s%s", failed ? ": " : "",
              failed ? server->failure.text : "");
    copier_stop(&server->copier);
    if (server->spool.copier.thread_count > 0)
        copier_stop(&server->spool.copier);
    ingest_finish_copies(server);
    spool_close(server);
    const bool keeps_state = server->state.is_kept;
    state_close(server);
    let_go_of_watchers(server, keeps_state);
    for (struct client *client = server->clients; client; client = client->next)
        client_drop(server, client, &reason);
    workers_stop(server);
    door_close(&server->door);
    listen_close(&server->listeners);
    /* Only now, or their senders would hear that they were aborted. */
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        scan_delete(scan);
    live_advance(server);
    jobs_advance(server);
    projectors_advance(server);
    scans_advance(server);
    sources_free(server);
    rings_advance(server);
    clients_advance(server);
    if (!server->config.state[0])
        pool_trim(&server->pool, server->pool.spool.size);
    pool_close(&server->pool);
    config_free(&server->config);
}

/* Nothing wakes the loop when a full connection has room again, a slab's patience ends or a process dies. */
static int wait_ms(struct server *server) {
    const bool busy = clients_have_mail(server) || scheduler_has_ready_work(&server->scheduler) ||
                      jobs_await_the_door(server) || live_is_waiting(server) || workers_are_dying(server) ||
                      spool_is_busy(server);
    return door_has_input(&server->door) ? 0 : busy ? BUSY_WAIT_MS : IDLE_WAIT_MS;
}

/* A daemon that was suspended must not blame its clients and workers for the silence. */
static void read_clock(struct server *server) {
    const double now = now_s();
    server->stalled_s = fmax(server->stalled_s, now - server->now - LONGEST_TURN_S);
    server->now = now - server->stalled_s;
}

void server_turn(struct server *server, struct pollfd *watched, int watched_count) {
    const int fixed_count = watched_count + 4 + server->worker_count;
    struct pollfd *fds = allocate((size_t)(fixed_count + rings_fd_count(server)) * sizeof *fds);
    struct pollfd *worker_fds = fds + watched_count + 4, *ring_fds = fds + fixed_count;
    memcpy(fds, watched, (size_t)watched_count * sizeof *fds);
    fds[watched_count] = (struct pollfd){server->door.fd, POLLIN, 0};
    fds[watched_count + 1] = (struct pollfd){server->copier.finished_fd, POLLIN, 0};
    fds[watched_count + 2] = (struct pollfd){server->door.zap_fd, POLLIN, 0};
    fds[watched_count + 3] =
        (struct pollfd){server->pool.spool.size > 0 ? server->spool.copier.finished_fd : -1, POLLIN, 0};
    for (int i = 0; i < server->worker_count; i++)
        worker_fds[i] = (struct pollfd){server->workers[i].channel, POLLIN, 0};
    rings_list_fds(server, ring_fds);

    poll(fds, (nfds_t)fixed_count + (nfds_t)rings_fd_count(server), wait_ms(server));
    read_clock(server);
    memcpy(watched, fds, (size_t)watched_count * sizeof *fds);
    rings_serve(server, ring_fds);
    for (int i = 0; i < server->worker_count; i++)
        if (worker_fds[i].revents)
            dispatch_reports(server, &server->workers[i]);
    free(fds);

    ingest_finish_copies(server);
    access_answer(&server->door, &server->config);
    struct incoming incoming;
    for (int i = 0; i < REQUESTS_PER_TURN && door_receive(&server->door, &incoming); i++) {
        request_serve(server, &incoming);
        incoming_close(&incoming);
    }
    advance(server);
}
