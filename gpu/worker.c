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
#include "proto/segment.h"

#define CHANNEL STDIN_FILENO
#define ALIVE_EVERY_MS 100
#define BUSY_POLL_NS 100000

struct mapping {
    struct mapping *next;
    int64_t id;
    struct segment segment;
};

enum task_state { TASK_WAITING, TASK_ON_DEVICE, TASK_SOLVING, TASK_OVER };

struct task {
    struct slab slab;
    struct report report;
    enum task_state state;
};

static struct {
    struct heat heat;
    struct mapping *mappings;
    struct task tasks[MAX_DEVICE_DEPTH];
    int oldest, in_hand;
    struct solver solver;

    struct device_config config;
    char *pool;
    int picture_orders[2]; /* a socket pair to the thread that draws */
    /* A picture's place in the pool may hold a slice next. The daemon waits for the picture's report first,
     * and this count carries that order from the drawing thread to the main one. */
    _Atomic int64_t pictures_drawn;
} worker;

static void send_report(const struct report *report) {
    if (packet_send(CHANNEL, report, sizeof *report, -1) < 0)
        _exit(EXIT_FAILURE);
}

/* Skips the libraries' exit handlers, which may hang on a lost device. */
static _Noreturn void give_up(const struct error *error) {
    send_report(&(struct report){.kind = REPORT_LOST, .error = *error});
    _exit(EXIT_FAILURE);
}

void report_progress(void) {
    static _Atomic int64_t last_tick;
    const int64_t tick = (int64_t)(now_s() * 1000 / ALIVE_EVERY_MS);
    if (last_tick != tick && atomic_exchange(&last_tick, tick) != tick)
        send_report(&(struct report){.kind = REPORT_ALIVE});
}

static bool map(int64_t id, int fd, struct error *error) {
    struct segment segment;
    if (!segment_map(&segment, fd, error))
        return false;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        error_set(error, STATUS_NO_MEMORY, "no memory to map a segment");
    if (!mapping || !device_pin(segment.base, segment.bytes, error)) {
        free(mapping);
        segment_close(&segment);
        return false;
    }
    *mapping = (struct mapping){worker.mappings, id, segment};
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
    device_unpin(mapping->segment.base);
    segment_close(&mapping->segment);
    free(mapping);
}

static void *draw_pictures(void *unused) {
    bool begun = false;
    for (struct order order; recv(worker.picture_orders[1], &order, sizeof order, 0) == sizeof order;) {
        struct report report = {.kind = REPORT_PICTURE, .id = order.id};
        /* Only now, so that a device without views spends nothing on them. */
        begun = begun || store_thread_begin(&worker.config, &report.error);
        if (begun)
            live_draw(&order, worker.pool, &report.picture, &report.error);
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
    bool ok = device_open(&setup->device, &report.card.info, &error) && map(POOL_SEGMENT, pool_fd, &error) &&
              heat_up(&worker.heat, &report.card.info, &error);
    for (int i = 0; ok && i < setup->shape_count; i++)
        ok = heat_shape(&worker.heat, setup->shapes[i].columns, setup->shapes[i].frames, &error);
    for (int i = 0; ok && i < MAX_DEVICE_DEPTH; i++)
        ok = slab_init(&worker.tasks[i].slab, &error);
    worker.config = setup->device;
    if (!ok || !start_drawing_thread(&error))
        give_up(&error);
    report.card.view_bytes = store_room();
    const struct kernel_info *kernels;
    for (int i = device_kernels(&kernels) - 1; i >= 0; i--)
        if (!kernels[i].missing) {
            snprintf(report.card.kernels[i], sizeof report.card.kernels[i], "%s", kernels[i].name);
            report.card.most_slices = max64(report.card.most_slices, kernels[i].most);
        }
    report.card.rate_gups = worker.heat.rate_gups;
    send_report(&report);
}

static bool fill_slab(struct slab *slab, const struct order *order, struct error *error) {
    const struct mapping *pool = *find_mapping(POOL_SEGMENT), *out = *find_mapping(order->out_segment);
    if (!pool || !out)
        return fail(error, STATUS_NO_MEMORY, "the device could not map the reader's ring");
    order_place_slab(order, pool->segment.base, slab);
    slab->kernel = order->kernel;
    slab->slices = order->slices;
    for (int64_t i = 0; i < range_count(order->slices); i++)
        slab->out[i] = out->segment.base + order->out[i];
    return slab_prepare(slab,
                        order->kind == ORDER_CENTER ? order->recipe.settings.center_rows
                                                    : recipe_rows_for(&order->recipe, order->slices),
                        error);
}

static struct task *task_at(int place) {
    return &worker.tasks[(worker.oldest + place) % MAX_DEVICE_DEPTH];
}

static void take_task(const struct order *order) {
    struct task *task = task_at(worker.in_hand++);
    struct slab *slab = &task->slab;
    struct report *report = &task->report;
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    task->state = TASK_OVER;
    (void)atomic_load(&worker.pictures_drawn);
    if (!fill_slab(slab, order, &report->error))
        return;
    if (order->kind == ORDER_CENTER) {
        center_find(slab, &report->center, &report->error);
        return;
    }
    report->slab.missing_frames = range_count(slab->recipe.settings.frames) - slab->views.count;
    report->slab.wedge_rad = slab->views.wedge_rad;
    if (slab->views.count > 0)
        task->state = TASK_WAITING;
    else
        for (int64_t i = 0; i < range_count(slab->slices); i++)
            memset(slab->out[i], 0, (size_t)recipe_slice_bytes(&slab->recipe));
}

/* The solver has the device to itself, so it waits for earlier slabs, and later ones wait for it. */
static void start_tasks(void) {
    for (int place = 0; place < worker.in_hand && task_at(place)->state != TASK_SOLVING; place++) {
        struct task *task = task_at(place);
        if (task->state != TASK_WAITING)
            continue;
        if (recipe_is_filtered(&task->slab.recipe)) {
            task->state = device_submit(&task->slab, &task->report.error) ? TASK_ON_DEVICE : TASK_OVER;
            continue;
        }
        if (place == 0)
            task->state =
                solver_begin(&worker.solver, &task->slab, &task->report.error) ? TASK_SOLVING : TASK_OVER;
        return;
    }
}

static void cancel_tasks(int64_t job) {
    for (int place = 0; place < worker.in_hand; place++) {
        struct task *task = task_at(place);
        if (task->report.id == job && (task->state == TASK_WAITING || task->state == TASK_SOLVING)) {
            error_set(&task->report.error, STATUS_ABORTED, "its job was cancelled");
            task->state = TASK_OVER;
        }
    }
}

/* Whether the task is over. Orders come before an iteration, which may be long. */
static bool advance(struct task *task, bool may_have_orders) {
    struct error *error = &task->report.error;
    bool done = task->state == TASK_OVER;
    if (task->state == TASK_ON_DEVICE && !device_poll(&task->slab, &done, error))
        return true;
    if (task->state == TASK_ON_DEVICE && done && task->slab.mask.pixels)
        slab_apply_mask(&task->slab);
    if (task->state == TASK_SOLVING && !worker.solver.done && !may_have_orders) {
        if (!solver_step(&worker.solver, error))
            return true;
        send_report(&(struct report){REPORT_ITERATION, task->report.id, .iteration = worker.solver.last});
    }
    done |= task->state == TASK_SOLVING && worker.solver.done;
    if (done && task->state != TASK_OVER)
        memcpy(task->report.slab.repaired, task->slab.repaired, sizeof task->slab.repaired);
    return done;
}

static void work_on_tasks(bool may_have_orders) {
    for (start_tasks(); worker.in_hand > 0 && advance(task_at(0), may_have_orders); start_tasks()) {
        const struct report *report = &task_at(0)->report;
        if (report->error.status == STATUS_DEVICE)
            give_up(&report->error);
        send_report(report);
        worker.oldest = (worker.oldest + 1) % MAX_DEVICE_DEPTH;
        worker.in_hand--;
    }
}

static void obey(const struct order *order, int fd) {
    struct report report = {.id = order->id};
    switch (order->kind) {
    case ORDER_SETUP:
        set_up(&order->setup, fd);
        break;
    case ORDER_MAP:
        report.kind = REPORT_MAPPED;
        if (!map(order->id, fd, &report.error) && report.error.status == STATUS_DEVICE)
            give_up(&report.error);
        send_report(&report);
        break;
    case ORDER_UNMAP:
        unmap(order->id);
        break;
    case ORDER_OFFER:
        report.kind = REPORT_OFFER;
        if (heat_offer(&worker.heat, &order->recipe, &report.offer, &report.error))
            report.error.status = STATUS_OK;
        /* Every slab pays for its neighbouring rows, so slabs are not to be cut thinner than they must be. */
        if (order->recipe.corrections.halo > 0 || order->recipe.settings.beam == BEAM_CONE)
            report.offer.step = report.offer.most;
        send_report(&report);
        break;
    case ORDER_PICTURE:
        packet_send(worker.picture_orders[0], order, sizeof *order, -1);
        break;
    case ORDER_SLAB:
    case ORDER_CENTER:
        take_task(order);
        break;
    case ORDER_CANCEL:
        cancel_tasks(order->id);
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
        const struct timespec wait = {0, worker.in_hand > 0 ? BUSY_POLL_NS : ALIVE_EVERY_MS * 1000000L};
        const bool has_order = ppoll(&channel, 1, &wait, NULL) > 0;
        if (has_order) {
            struct order order;
            int fd;
            if (packet_receive(CHANNEL, &order, sizeof order, &fd) != sizeof order)
                _exit(EXIT_SUCCESS);
            obey(&order, fd);
        }
        work_on_tasks(has_order);
        if (worker.in_hand == 0)
            report_progress();
    }
}
