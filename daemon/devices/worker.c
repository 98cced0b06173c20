#include "daemon/devices/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/devices/devices.h"
#include "daemon/devices/dispatch.h"

#define FIRST_BACKOFF_S 0.1
#define LONGEST_BACKOFF_S 30.0
/* A worker that lasted this long starts again with the shortest pause. */
#define STEADY_S 60.0
/* Pinning a large pool is one long call. */
#define HEATING_SILENCE_S 300.0
/* A process stuck in its driver may never die; its slabs do not wait for ever. */
#define LONGEST_DEATH_S 10.0
#define SLAB_SLICES_UNTIL_KNOWN 32

static int index_of(const struct server *server, const struct worker *worker) {
    return (int)(worker - server->workers);
}

static void enter(struct server *server, struct worker *worker, enum worker_state state) {
    worker->state = state;
    worker->since = worker->heard_at = server->now;
}

bool worker_send(struct worker *worker, const struct order *order, int fd) {
    return packet_send(worker->channel, order, sizeof *order, fd) == sizeof *order;
}

void worker_kill(struct server *server, struct worker *worker, const struct error *fault) {
    if (worker->state == WORKER_DOWN || worker->state == WORKER_DYING)
        return;
    const bool steady = worker->state == WORKER_READY && server->now - worker->since > STEADY_S;
    worker->backoff_s =
        steady ? FIRST_BACKOFF_S : fmin(LONGEST_BACKOFF_S, fmax(FIRST_BACKOFF_S, 2 * worker->backoff_s));
    worker->last_fault = *fault;
    kill(worker->pid, SIGKILL);
    close(worker->channel);
    worker->channel = -1;
    enter(server, worker, WORKER_DYING);
}

static void report_fault(struct server *server, struct worker *worker) {
    if (worker->was_ready)
        log_line(LOG_ERR, "%s: %s; it restarts in %g s", worker->name, worker->last_fault.text,
                 worker->backoff_s);
    else
        error_set(&server->failure, STATUS_DEVICE, "%s cannot start: %s", worker->name,
                  worker->last_fault.text);
}

static void start(struct server *server, struct worker *worker) {
    int ends[2] = {-1, -1};
    struct order order = {.kind = ORDER_SETUP, .setup = server->config.setup};
    order.setup.device.index = worker->index;
    order.setup.pool_is_on_disk = server->pool.is_on_disk;
    order.setup.spool_bytes = server->pool.segment.room_bytes;
    worker->restarts += worker->was_ready;
    worker->owes_offer = false;
    const bool ok = (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ||
                     fail(&worker->last_fault, STATUS_SYSTEM, "cannot make its channel: %m")) &&
                    devices_spawn(&server->config, worker->kind, worker->uuid, NULL, ends[1], STDIN_FILENO,
                                  &worker->pid, &worker->last_fault);
    close(ends[1]);
    if (!ok) {
        close(ends[0]);
        worker->backoff_s = LONGEST_BACKOFF_S;
        enter(server, worker, WORKER_DOWN);
        report_fault(server, worker);
        return;
    }
    worker->channel = ends[0];
    fcntl(worker->channel, F_SETFL, O_NONBLOCK);
    worker_send(worker, &order, server->pool.segment.fd);
    if (order.setup.spool_bytes > 0)
        worker_send(worker, &(struct order){.kind = ORDER_SPOOL}, server->pool.spool_fd);
    enter(server, worker, WORKER_HEATING);
}

static void become_ready(struct server *server, struct worker *worker, const struct worker_card *card) {
    log_line(LOG_INFO, "%s is ready after %.1f s: %s, %.3g GUPS", worker->name, server->now - worker->since,
             card->info.model, card->rate_gups);
    if (card->info.pci_address[0])
        log_line(LOG_INFO, "%s is %s, at PCI address %s", worker->name, worker->uuid, card->info.pci_address);
    worker->card = *card;
    worker->was_ready = true;
    enter(server, worker, WORKER_READY);
    scheduler_device_up(&server->scheduler, index_of(server, worker), card->info.depth, card->rate_gups);
}

bool worker_receive(struct server *server, struct worker *worker, struct report *report) {
    while (worker->channel >= 0) {
        const ssize_t size = recv(worker->channel, report, sizeof *report, 0);
        if (size < 0 && errno == EAGAIN)
            return false;
        /* A GPU may go on drawing and answering while a slab hangs on it. */
        if (size == sizeof *report && (report->kind == REPORT_ALIVE || report->kind == REPORT_ITERATION ||
                                       report->kind == REPORT_PAUSED || report->kind == REPORT_DONE))
            worker->heard_at = server->now;
        if (size != sizeof *report)
            worker_kill(server, worker, &(struct error){STATUS_OK, ""});
        else if (report->kind == REPORT_LOST)
            worker_kill(server, worker, &report->error);
        else if (report->kind == REPORT_READY)
            become_ready(server, worker, &report->card);
        else if (report->kind != REPORT_ALIVE)
            return true;
    }
    return false;
}

/* Until the process is gone it may still write to its slabs' slots. */
static void bury(struct server *server, struct worker *worker, bool wait) {
    int status = 0;
    if (waitpid(worker->pid, &status, wait ? 0 : WNOHANG) == 0 &&
        server->now - worker->since < LONGEST_DEATH_S)
        return;
    if (worker->last_fault.status == STATUS_OK && WIFSIGNALED(status))
        error_set(&worker->last_fault, STATUS_DEVICE, "its worker died: %s", strsignal(WTERMSIG(status)));
    else if (worker->last_fault.status == STATUS_OK)
        error_set(&worker->last_fault, STATUS_DEVICE, "its worker exited with status %d",
                  WEXITSTATUS(status));
    worker->pid = 0;
    enter(server, worker, WORKER_DOWN);
    dispatch_device_lost(server, index_of(server, worker));
}

void workers_advance(struct server *server) {
    for (struct worker *worker = server->workers; worker < server->workers + server->worker_count; worker++) {
        const double limit_s =
            fmax(server->config.worker_timeout_s, worker->state == WORKER_HEATING ? HEATING_SILENCE_S : 0);
        if (server->now - worker->heard_at > limit_s) {
            struct error fault;
            error_set(&fault, STATUS_DEVICE, "its worker made no progress for %g s", limit_s);
            worker_kill(server, worker, &fault);
        }
        if (worker->state == WORKER_DYING) {
            bury(server, worker, false);
            if (worker->state == WORKER_DOWN)
                report_fault(server, worker);
        } else if (worker->state == WORKER_DOWN && server->now - worker->since >= worker->backoff_s) {
            start(server, worker);
        }
    }
}

void workers_stop(struct server *server) {
    for (int i = 0; i < server->worker_count; i++)
        worker_kill(server, &server->workers[i], &(struct error){STATUS_DEVICE, "the daemon is stopping"});
    for (int i = 0; i < server->worker_count; i++)
        if (server->workers[i].state == WORKER_DYING)
            bury(server, &server->workers[i], true);
}

static int count_in(const struct server *server, enum worker_state state) {
    int count = 0;
    for (int i = 0; i < server->worker_count; i++)
        count += server->workers[i].state == state;
    return count;
}

bool workers_are_ready(const struct server *server) {
    return count_in(server, WORKER_READY) == server->worker_count;
}

bool workers_are_dying(const struct server *server) {
    return count_in(server, WORKER_DYING) > 0;
}

int64_t workers_slab_slices(const struct server *server) {
    int64_t slices = 0;
    for (int i = 0; i < server->worker_count; i++)
        slices +=
            server->workers[i].was_ready ? server->workers[i].card.most_slices : SLAB_SLICES_UNTIL_KNOWN;
    return slices;
}
