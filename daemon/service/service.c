#include "daemon/service/service.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/devices/devices.h"
#include "daemon/jobs/job.h"

#define STATUS_EVERY_S 1.0
/* For the workers to die and the pool to be given back. */
#define CLOSING_S 30.0

struct service {
    struct server *server;
    const struct service_options *options;
    bool ready, over;
    double working_at; /* when a device was last ready */
    double watchdog_s, ping_at, status_at;
    char status[sizeof((struct error){0}).text + 128];
    struct error reload_failure;
};

bool service_configure(struct config *config, const struct service_options *options, struct error *error) {
    return config_load(config, options->config_path, options->flags, error) && listen_check(config, error) &&
           devices_check(config, error);
}

static int catch_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on files then reads like a full disk */
    signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int count_ready_devices(const struct server *server) {
    int count = 0;
    for (int i = 0; i < server->worker_count; i++)
        count += server->workers[i].state == WORKER_READY;
    return count;
}

static void tell_status(struct service *service) {
    const struct server *server = service->server;
    int clients = 0, scans = 0, jobs = 0;
    for (const struct client *client = server->clients; client; client = client->next)
        clients += !client->dropped;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        scans += !scan->deleted;
    for (const struct job *job = server->jobs; job; job = job->next)
        jobs += job->reader != NULL;
    const char *const refused = service->reload_failure.text;
    char status[sizeof service->status];
    snprintf(status, sizeof status,
             "STATUS=%s; devices ready: %d of %d, clients: %d, scans: %d, jobs: %d%s%s",
             server->drain.begun ? "Stopping"
             : service->ready    ? "Serving"
                                 : "Heating",
             count_ready_devices(server), server->worker_count, clients, scans, jobs,
             refused[0] ? "; not reloaded: " : "", refused);
    if (strcmp(status, service->status) != 0)
        sd_notify(0, status);
    memcpy(service->status, status, sizeof status);
    service->status_at = server->now + STATUS_EVERY_S;
}

static void reload(struct service *service) {
    struct server *server = service->server;
    struct config fresh;
    /* Before heat-up is over, the READY that ends a reload would be taken for that. */
    const bool tell = service->ready && !server->drain.begun;
    if (tell)
        sd_notify(0, "RELOADING=1");
    struct error error;
    if (service_configure(&fresh, service->options, &error)) {
        config_adopt(&server->config, &fresh);
        clients_review_rights(server);
        service->reload_failure = (struct error){0};
        log_line(LOG_INFO, "reloaded the configuration");
    } else {
        service->reload_failure = error;
        log_line(LOG_ERR, "not reloaded, so nothing has changed: %s", error.text);
    }
    config_free(&fresh);
    tell_status(service);
    if (tell)
        sd_notify(0, "READY=1");
}

static void take_signal(struct service *service, int fd) {
    struct server *server = service->server;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP) {
        reload(service);
    } else if (server->drain.begun) {
        service->over = true;
    } else {
        drain_begin(server);
        sd_notifyf(0, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%.0f",
                   1e6 * (server->config.stop_timeout_s + CLOSING_S));
        tell_status(service);
    }
}

static void announce(struct service *service) {
    service->ready = true;
    log_line(LOG_INFO, "ready");
    if (service->options->private)
        dprintf(STDIN_FILENO, "ready");
    tell_status(service);
    sd_notify(0, "READY=1");
}

/* The turn before this has replaced any worker that made no progress. If that brings no device back, it is
 * better to fail where it is seen than to keep every job waiting. */
static void watch_progress(struct service *service) {
    struct server *server = service->server;
    if (!service->ready || count_ready_devices(server) > 0)
        service->working_at = server->now;
    if (server->now - service->working_at > server->config.outage_timeout_s) {
        error_set(&server->failure, STATUS_DEVICE, "no device has worked for %g s; %s: %s",
                  server->config.outage_timeout_s, server->workers[0].name,
                  server->workers[0].last_fault.text);
    } else if (service->watchdog_s > 0 && server->now >= service->ping_at) {
        sd_notify(0, "WATCHDOG=1");
        service->ping_at = server->now + service->watchdog_s / 4;
    }
}

static void serve(struct service *service, int signal_fd) {
    struct server *server = service->server;
    struct pollfd watched[] = {{signal_fd, POLLIN, 0},
                               {service->options->private ? STDIN_FILENO : -1, POLLIN, 0}};
    while (server->failure.status == STATUS_OK && !service->over && !drain_is_over(server)) {
        server_turn(server, watched, (int)COUNT_OF(watched));
        service->over = watched[1].revents;
        if (watched[0].revents)
            take_signal(service, signal_fd);
        if (!service->ready && !server->drain.begun && workers_are_ready(server))
            announce(service);
        if (server->now >= service->status_at)
            tell_status(service);
        watch_progress(service);
    }
}

void service_run(struct server *server, const struct service_options *options) {
    struct service service = {.server = server, .options = options};
    const int signal_fd = catch_signals();
    uint64_t watchdog_us;
    if (options->private)
        unsetenv("NOTIFY_SOCKET");
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        service.watchdog_s = 1e-6 * (double)watchdog_us;
    sd_notify(0, "STATUS=Finding the devices and reserving memory");
    if (!devices_find(&server->config, server->workers, &server->worker_count, &server->failure))
        return;
    server->failure.status = STATUS_OK;
    if (server_open(server, &server->failure))
        serve(&service, signal_fd);
    server_close(server);
}
