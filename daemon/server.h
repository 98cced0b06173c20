/* The daemon's state, and its loop. One thread owns all of it.
 *
 * Requests and reports only change the state. Each turn of the loop then calls every part's *_advance,
 * which does whatever the state now allows, and frees what nothing uses any more. */
#pragma once

#include <poll.h>

#include "daemon/clients/listen.h"
#include "daemon/devices/worker.h"
#include "daemon/log.h"
#include "daemon/scans/spool.h"
#include "daemon/service/drain.h"
#include "daemon/state/state.h"

struct server {
    struct config config;
    double now, started_at;
    double stalled_s;                     /* for which it did not run, and which `now` leaves out */
    char epoch[SESSION_TOKEN_LENGTH + 1]; /* a scan's id means the same scan for as long as this lasts */
    struct error failure;                 /* why it must stop, if not STATUS_OK */
    struct drain drain;

    struct door door;
    struct listeners listeners;
    struct pool pool;
    struct copier copier;
    struct spool spool;
    struct state state;
    struct scheduler scheduler;
    struct worker workers[MAX_DEVICES];
    int worker_count;

    /* Lists, oldest first. */
    struct client *clients;
    struct ring *rings;
    struct scan *scans;
    struct source *sources;
    struct watcher *watchers;
    struct job *jobs;
    struct projector *projectors;
    int64_t last_client_id, last_ring_id, last_scan_id, last_job_id; /* projectors count as jobs */
    int64_t scans_evicted, scans_lost;                               /* the second, to watchers */
    bool sources_changed, watchers_changed;                          /* since they were stored */

    struct live_view *live_views; /* in the order of their next turns */
    int64_t last_live_id, last_frame_set_id;
    int64_t live_being_drawn; /* 0 if the device is free; -1 while it frees its frames */
    int64_t suspect_pictures; /* left of the round of live views that follows a death during a picture */
    double live_ordered_at, picture_heard_at;
    int live_device;
    bool holds_live_frames;
    double last_center; /* the latest automatic one, of a scan with that many columns */
    int64_t last_center_columns;
};

/* Takes over server->config and the workers' names. Call server_close even after a failure. */
bool server_open(struct server *server, struct error *error);
void server_close(struct server *server);

/* Waits for news, for a short time at most, and deals with it. Also wakes for the `watched` descriptors,
 * and sets their revents. */
void server_turn(struct server *server, struct pollfd *watched, int watched_count);

/* Appends to one of the lists. */
#define LIST_APPEND(head, item)                                                                              \
    do {                                                                                                     \
        __typeof__(item) *last = &(head);                                                                    \
        while (*last)                                                                                        \
            last = &(*last)->next;                                                                           \
        *last = (item);                                                                                      \
    } while (0)
