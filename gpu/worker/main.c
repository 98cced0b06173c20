/* The worker program: carries out the daemon's orders on one device. It ends when the daemon does, or
 * when the device is lost. `--list` prints the devices of its kind instead. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gpu/live/live.h"
#include "gpu/live/store.h"
#include "gpu/worker/offer.h"
#include "gpu/worker/staging.h"
#include "gpu/worker/tasks.h"
#include "proto/segment.h"

#define CHANNEL STDIN_FILENO
#define ALIVE_EVERY_MS 100
#define BUSY_POLL_NS 100000

struct mapping {
    struct mapping *next;
    int64_t id;
    struct segment segment;
    bool is_on_gpu; /* then it has no descriptor, and only the device can reach it */
};

struct picture_task {
    struct order order;
    char *out; /* NULL if its ring could not be mapped */
};

static struct {
    struct heat heat;
    struct mapping *mappings;

    struct device_config config;
    char *pool;
    int picture_orders[2]; /* a socket pair to the thread that draws */
    /* A picture's place may next hold a slice, or be unmapped. The daemon waits for the picture's report
     * first, and this count carries that order from the drawing thread to the main one. */
    _Atomic int64_t pictures_drawn;
} worker;

void send_report(const struct report *report) {
    if (packet_send(CHANNEL, report, sizeof *report, -1) < 0)
        _exit(EXIT_FAILURE);
}

/* Skips the libraries' exit handlers, which may hang on a lost device. */
_Noreturn void give_up(const struct error *error) {
    send_report(&(struct report){.kind = REPORT_LOST, .error = *error});
    _exit(EXIT_FAILURE);
}

static void report_if_due(enum report_kind kind, _Atomic int64_t *last_tick) {
    const int64_t tick = (int64_t)(now_s() * 1000 / ALIVE_EVERY_MS);
    if (*last_tick != tick && atomic_exchange(last_tick, tick) != tick)
        send_report(&(struct report){.kind = kind});
}

void report_progress(void) {
    static _Atomic int64_t last_tick;
    report_if_due(REPORT_ALIVE, &last_tick);
}

void report_drawing(void) {
    static _Atomic int64_t last_tick;
    report_if_due(REPORT_DRAWING, &last_tick);
}

/* `setup` is NULL unless it is the pool. */
static bool map(int64_t id, int fd, const struct worker_setup *setup, struct error *error) {
    struct segment segment;
    if (setup ? !segment_map_file(&segment, fd, setup->spool_bytes, error)
              : !segment_map(&segment, fd, error))
        return false;
    const bool pins = device_stages.pin && !(setup && setup->pool_is_on_disk);
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        error_set(error, STATUS_NO_MEMORY, "no memory to map a segment");
    if (!mapping || (pins && !device_stages.pin(segment.base, segment.bytes, error))) {
        free(mapping);
        segment_close(&segment);
        return false;
    }
    *mapping = (struct mapping){worker.mappings, id, segment, false};
    worker.mappings = mapping;
    return true;
}

static bool map_from_gpu(int64_t id, int fd, int64_t bytes, struct error *error) {
    struct mapping *mapping = malloc(sizeof *mapping);
    char *base = NULL;
    const bool ok = mapping ? device_stages.import(fd, bytes, &base, error)
                            : fail(error, STATUS_NO_MEMORY, "no memory to map a segment");
    close(fd);
    if (!ok) {
        free(mapping);
        return false;
    }
    *mapping = (struct mapping){worker.mappings, id, {.base = base, .bytes = bytes}, true};
    worker.mappings = mapping;
    return true;
}

static struct mapping **find_mapping(int64_t id) {
    struct mapping **at = &worker.mappings;
    while (*at && (*at)->id != id)
        at = &(*at)->next;
    return at;
}

static void unmap(int64_t id) {
    struct mapping **at = find_mapping(id), *mapping = *at;
    if (!mapping)
        return;
    *at = mapping->next;
    (void)atomic_load(&worker.pictures_drawn);
    if (mapping->is_on_gpu) {
        device_stages.release(mapping->segment.base, mapping->segment.bytes);
    } else {
        if (device_stages.unpin)
            device_stages.unpin(mapping->segment.base);
        segment_close(&mapping->segment);
    }
    free(mapping);
}

static void *draw_pictures(void *unused) {
    bool begun = false;
    for (struct picture_task task; recv(worker.picture_orders[1], &task, sizeof task, 0) == sizeof task;) {
        struct report report = {.kind = REPORT_PICTURE, .id = task.order.id};
        /* Only now, so that a device without live views spends nothing on them. */
        begun = begun || store_thread_begin(&worker.config, &report.error);
        if (!task.out)
            error_set(&report.error, STATUS_NO_MEMORY, "the device could not map the reader's ring");
        else if (begun)
            live_draw(&task.order, worker.pool, (float *)task.out, &report.picture, &report.error);
        if (report.error.status == STATUS_DEVICE)
            give_up(&report.error);
        atomic_fetch_add(&worker.pictures_drawn, 1);
        send_report(&report);
    }
    return unused;
}

static bool start_drawing_thread(struct error *error) {
    pthread_t thread;
    worker.pool = worker.mappings->segment.base;
    return (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, worker.picture_orders) == 0 &&
            pthread_create(&thread, NULL, draw_pictures, NULL) == 0) ||
           fail(error, STATUS_SYSTEM, "cannot start the thread for views");
}

static void set_up(const struct worker_setup *setup, int pool_fd) {
    struct report report = {.kind = REPORT_READY};
    struct error error;
    bool ok = device_open(&setup->device, &report.card.info, &error) &&
              map(POOL_SEGMENT, pool_fd, setup, &error) && heat_up(&worker.heat, &report.card.info, &error);
    for (int i = 0; ok && i < setup->shape_count; i++)
        ok = heat_shape(&worker.heat, setup->shapes[i].columns, setup->shapes[i].frames, &error);

    worker.config = setup->device;
    if (!ok || !tasks_init(&error) || !start_drawing_thread(&error))
        give_up(&error);
    report.card.live_bytes = store_room();
    const struct kernel_info *kernels;
    for (int i = device_kernels(&kernels) - 1; i >= 0; i--)
        if (!kernels[i].missing) {
            snprintf(report.card.kernels[i], sizeof report.card.kernels[i], "%s", kernels[i].name);
            report.card.most_slices = max64(report.card.most_slices, kernels[i].most);
        }
    report.card.rate_gups = worker.heat.rate_gups;
    send_report(&report);
}

static void take_task(const struct order *order) {
    const struct mapping *out = *find_mapping(order->out_segment),
                         *in = *find_mapping(order->call.in_segment);
    (void)atomic_load(&worker.pictures_drawn);
    tasks_take(order, &(struct task_memory){worker.pool, in ? in->segment.base : NULL,
                                            out ? out->segment.base : NULL, out && out->is_on_gpu});
}

static void take_picture(const struct order *order) {
    const struct mapping *out = *find_mapping(order->out_segment);
    const struct picture_task task = {*order, out ? out->segment.base + order->out[0] : NULL};
    packet_send(worker.picture_orders[0], &task, sizeof task, -1);
}

static void obey(const struct order *order, int fd) {
    struct report report = {.id = order->id};
    switch (order->kind) {
    case ORDER_SETUP:
        set_up(&order->setup, fd);
        break;
    case ORDER_SPOOL:
        if (!segment_map_behind(&(*find_mapping(POOL_SEGMENT))->segment, fd, &report.error))
            give_up(&report.error);
        close(fd);
        break;
    case ORDER_MAP:
        report.kind = REPORT_MAPPED;
        if (!(order->gpu_bytes > 0 ? map_from_gpu(order->id, fd, order->gpu_bytes, &report.error)
                                   : map(order->id, fd, NULL, &report.error)) &&
            report.error.status == STATUS_DEVICE)
            give_up(&report.error);
        send_report(&report);
        break;
    case ORDER_UNMAP:
        unmap(order->id);
        break;
    case ORDER_OFFER:
        report.kind = REPORT_OFFER;
        if (offer_for(&worker.heat, &order->recipe, &report.offer, &report.error))
            report.error.status = STATUS_OK;

        send_report(&report);
        break;
    case ORDER_PICTURE:
        take_picture(order);
        break;
    case ORDER_FORGET:
        staging_forget(order->id);
        break;
    case ORDER_SLAB:
    case ORDER_CALL:
    case ORDER_CENTER:
        take_task(order);
        break;
    case ORDER_RESUME:
        tasks_resume(order->id);
        break;
    case ORDER_CANCEL:
        tasks_cancel(order->id);
        break;
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        struct error error;
        if (device_list(stdout, &error))
            return EXIT_SUCCESS;
        puts(error.text);
        return EXIT_FAILURE;
    }
    if (argc != 1 || isatty(CHANNEL)) {
        fprintf(stderr, "%s is started by tomod; --list prints its devices\n", argv[0]);
        return 2;
    }
    /* The daemon decides when its workers stop, also when the whole process group is signalled. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    for (;;) {
        struct pollfd channel = {CHANNEL, POLLIN, 0};
        const struct timespec wait = {0, tasks_are_in_hand() ? BUSY_POLL_NS : ALIVE_EVERY_MS * 1000000L};
        const bool has_order = ppoll(&channel, 1, &wait, NULL) > 0;
        if (has_order) {
            struct order order;
            int fd;
            if (packet_receive(CHANNEL, &order, sizeof order, &fd) != sizeof order)
                _exit(EXIT_SUCCESS);
            obey(&order, fd);
        }
        tasks_advance(has_order);
        if (!tasks_are_in_hand())
            report_progress();
    }
}
