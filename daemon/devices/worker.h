/* The worker processes, one for each device: starting them, watching them, and replacing them. */
#pragma once

#include <sys/types.h>

#include "daemon/config.h"
#include "daemon/devices/scheduler.h"

struct server;

enum worker_state { WORKER_DOWN, WORKER_HEATING, WORKER_READY, WORKER_DYING };

struct worker {
    char name[32]; /* such as cuda:0 */
    char kind[16], uuid[64];
    int index; /* among the devices of its kind */

    enum worker_state state;
    pid_t pid;
    int channel; /* -1 without a live process */
    double since, heard_at, backoff_s;
    bool was_ready, owes_offer;
    struct worker_card card;
    struct error last_fault;
    int64_t slabs_done, restarts;
};

/* False if the worker cannot take the order now. */
bool worker_send(struct worker *worker, const struct order *order, int fd);
/* False if there is no report. Deals with the reports that concern the worker itself. */
bool worker_receive(struct server *server, struct worker *worker, struct report *report);
/* Ends the process. Its slabs go to others once it is gone, and a new one starts after a pause. */
void worker_kill(struct server *server, struct worker *worker, const struct error *fault);

void workers_advance(struct server *server);
void workers_stop(struct server *server);

bool workers_are_ready(const struct server *server);
bool workers_are_dying(const struct server *server);
/* The slices in one full slab for each device, added up. */
int64_t workers_slab_slices(const struct server *server);
