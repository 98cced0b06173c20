/* Sequences of requests against the daemon's real loop, with a device that answers at once.
 *
 * Each line is a header. A `>` before it sends it on a second connection, and `|N` after it adds a frame of N
 * bytes. A line `!` stops the daemon gently. Every request must be answered, and all memory must come back.
 */
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/jobs/job.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"
#include "tests/fuzz/fuzz.h"

#define MOST_TURNS 1000
#define MOST_PIXEL_BYTES 65536

static struct server server;
static void *connections[2];
static int device;
static struct pollfd awake; /* always readable, so that a turn need not wait */

static void play_device(void) {
    struct order order;
    while (recv(device, &order, sizeof order, MSG_DONTWAIT) == sizeof order) {
        struct report report = {.kind = order.kind == ORDER_OFFER ? REPORT_OFFER : REPORT_DONE,
                                .id = order.id};
        if (order.kind == ORDER_OFFER)
            report.offer = (struct offer){.step = 1,
                                          .most = 2,
                                          .slice_s = 1e-6,
                                          .solves_whole = order.recipe.domain.is_whole &&
                                                          order.recipe.method != METHOD_CALL};
        if (order.kind == ORDER_CENTER)
            report.center = (struct center){.column = (double)(order.recipe.scan.columns - 1) / 2};
        if (order.kind != ORDER_CANCEL && order.kind != ORDER_FORGET)
            send(device, &report, sizeof report, 0);
    }
}

/* Returns how many replies and errors came. */
static int turn(bool may_wait) {
    int answers = 0;
    server_turn(&server, &awake, may_wait ? 0 : 1);
    play_device();
    assert(server.failure.status == STATUS_OK);
    for (size_t i = 0; i < COUNT_OF(connections); i++) {
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        for (bool is_header = true; zmq_msg_recv(&frame, connections[i], ZMQ_DONTWAIT) >= 0;
             is_header = !zmq_msg_more(&frame)) {
            json_t *header =
                is_header ? json_loadb(zmq_msg_data(&frame), zmq_msg_size(&frame), 0, NULL) : NULL;
            assert(!is_header || message_text(header, "type")[0]);
            assert(!message_is(header, "error") || message_text(header, "message")[0]);
            answers += message_is(header, "reply") || message_is(header, "error");
            json_decref(header);
        }
        zmq_msg_close(&frame);
    }
    return answers;
}

static void set_up(void) {
    static const struct report ready = {
        .kind = REPORT_READY,
        .card = {.info.depth = 2, .rate_gups = 1, .most_slices = 2, .kernels = {"none"}}};
    struct error error;
    int ends[2];
    json_t *flags = json_pack("{ss si si si}", "memory", "4MiB", "max_scans", 4, "io_threads", 1,
                              "worker_timeout_s", 86400);
    /* No endpoint but the one within this process is bound. */
    bool ok = config_load(&server.config, "", flags, &error) && copier_start(&server.copier, 1, &error) &&
              pool_open(&server.pool, &server.config, -1, -1, &error) &&
              door_open(&server.door, &server.config, &error) &&
              zmq_bind(server.door.socket, "inproc://door") == 0 &&
              socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(connections); i++)
        ok = (connections[i] = zmq_socket(server.door.context, ZMQ_DEALER)) &&
             zmq_connect(connections[i], "inproc://door") == 0;
    assert(ok);
    json_decref(flags);
    log_set_level(LOG_CRIT);
    awake = (struct pollfd){eventfd(1, 0), POLLIN, 0};
    device = ends[1];
    /* No process has this id, should the daemon ever give up on its worker. */
    server.workers[server.worker_count++] = (struct worker){
        .name = "host", .state = WORKER_HEATING, .pid = INT32_MAX, .channel = ends[0], .heard_at = now_s()};
    send(device, &ready, sizeof ready, 0);
    turn(false);
}

static void ask(const char *line) {
    static const char pixels[MOST_PIXEL_BYTES];
    void *connection = connections[*line == '>'];
    line += *line == '>';
    const char *bar = strrchr(line, '|');
    zmq_send(connection, line, bar ? (size_t)(bar - line) : strlen(line), bar ? ZMQ_SNDMORE : 0);
    if (bar)
        zmq_send(connection, pixels, strtoul(bar + 1, NULL, 10) % MOST_PIXEL_BYTES, 0);
    int answers = 0;
    for (int i = 0; answers == 0 && i < MOST_TURNS; i++)
        answers = turn(i > 0);
    /* Two more, for a job's offer and its slab. */
    for (int i = 0; i < 2 && server.jobs; i++)
        answers += turn(false);
    assert(answers == 1);
}

static void start_afresh(void) {
    for (struct client *client = server.clients; client; client = client->next)
        client_drop(&server, client, &(struct error){STATUS_DISCONNECTED, "the input is over"});
    for (struct scan *scan = server.scans; scan; scan = scan->next)
        scan_delete(scan);
    for (int i = 0; server.clients || server.scans || server.jobs || server.workers[0].owes_offer; i++) {
        assert(i < MOST_TURNS);
        turn(false);
    }
    sources_free(&server);
    while (server.watchers)
        watcher_free(&server, server.watchers);
    assert(server.pool.scans.free_bytes == server.pool.scans.size);
    assert(server.pool.slices.free_bytes == server.pool.slices.size);
    server.last_scan_id = server.last_job_id = 0;
    server.drain.begun = false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (server.worker_count == 0)
        set_up();
    ask("{\"type\":\"hello\",\"version\":1}");
    char *text = as_text(data, size), *rest;
    for (const char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strcmp(line, "!") == 0)
            drain_begin(&server);
        else
            ask(line);
        drain_is_over(&server);
    }
    free(text);
    start_afresh();
    return 0;
}
