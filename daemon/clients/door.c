#include "daemon/clients/door.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"

#define QUEUED_MESSAGES 16
/* ZeroMQ cuts the connection at a larger frame. Frames between the chunk limit and this get an error. */
#define LARGEST_FRAME (4 * MAX_CHUNK_BYTES)
#define LINGER_MS 500

struct letter {
    struct letter *next;
    char *header;
    const void *pixels;
    int64_t pixel_bytes;
    atomic_int *borrowers;
};

static bool set_option(struct door *door, int option, int value) {
    return zmq_setsockopt(door->socket, option, &value, sizeof value) == 0;
}

/* Without this socket, ZeroMQ would let in every key. */
static bool open_zap(struct door *door) {
    const int linger = 0;
    size_t size = sizeof door->zap_fd;
    return (door->zap = zmq_socket(door->context, ZMQ_REP)) &&
           zmq_setsockopt(door->zap, ZMQ_LINGER, &linger, sizeof linger) == 0 &&
           zmq_bind(door->zap, "inproc://zeromq.zap.01") == 0 &&
           zmq_getsockopt(door->zap, ZMQ_FD, &door->zap_fd, &size) == 0;
}

bool door_open(struct door *door, const struct config *config, struct error *error) {
    const int64_t largest = LARGEST_FRAME;
    size_t size = sizeof door->fd;
    door->context = zmq_ctx_new();
    /* No ZMQ_HEARTBEAT options: on a socket that can fill they lose messages or abort the process. */
    const bool ok =
        door->context && zmq_ctx_set(door->context, ZMQ_IO_THREADS, (int)config->io_threads) == 0 &&
        (door->socket = zmq_socket(door->context, ZMQ_ROUTER)) && set_option(door, ZMQ_ROUTER_MANDATORY, 1) &&
        set_option(door, ZMQ_SNDHWM, QUEUED_MESSAGES) && set_option(door, ZMQ_RCVHWM, QUEUED_MESSAGES) &&
        set_option(door, ZMQ_LINGER, LINGER_MS) && set_option(door, ZMQ_TCP_KEEPALIVE, 1) &&
        set_option(door, ZMQ_TCP_KEEPALIVE_IDLE, 60) &&
        zmq_setsockopt(door->socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest) == 0 &&
        zmq_getsockopt(door->socket, ZMQ_FD, &door->fd, &size) == 0 && open_zap(door);
    return ok || fail(error, STATUS_SYSTEM, "cannot set up ZeroMQ: %s", zmq_strerror(errno));
}

void door_close(struct door *door) {
    if (door->socket)
        zmq_close(door->socket);
    if (door->zap)
        zmq_close(door->zap);
    if (door->context)
        zmq_ctx_term(door->context);
    *door = (struct door){0};
}

static bool has_input(void *socket) {
    int events = 0;
    size_t size = sizeof events;
    zmq_getsockopt(socket, ZMQ_EVENTS, &events, &size);
    return events & ZMQ_POLLIN;
}

bool door_has_input(struct door *door) {
    return has_input(door->socket) || has_input(door->zap);
}

bool door_receive(struct door *door, struct incoming *incoming) {
    const int size =
        zmq_recv(door->socket, incoming->route.bytes, sizeof incoming->route.bytes, ZMQ_DONTWAIT);
    if (size < 0)
        return false;
    incoming->route.size = (size_t)min64(size, sizeof incoming->route.bytes);
    incoming->frames = 0;
    zmq_msg_t surplus;
    zmq_msg_t *frames[] = {&incoming->header, &incoming->pixels, &surplus};
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        zmq_msg_init(frames[i]);
    for (bool more = true; more; incoming->frames++) {
        zmq_msg_t *frame = incoming->frames == 0 ? frames[0] : incoming->frames == 1 ? frames[1] : &surplus;
        more =
            TEMP_FAILURE_RETRY(zmq_msg_recv(frame, door->socket, ZMQ_DONTWAIT)) >= 0 && zmq_msg_more(frame);
    }
    zmq_msg_close(&surplus);
    return true;
}

void incoming_close(struct incoming *incoming) {
    zmq_msg_close(&incoming->header);
    zmq_msg_close(&incoming->pixels);
}

bool route_equals(const struct route *route, const struct route *other) {
    return route->size == other->size && memcmp(route->bytes, other->bytes, route->size) == 0;
}

void link_post_pixels(struct link *link, json_t *header, const void *pixels, int64_t bytes,
                      atomic_int *borrowers) {
    char *text = link->route.size > 0 ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!text)
        return;
    struct letter *letter = allocate(sizeof *letter);
    *letter = (struct letter){NULL, text, pixels, bytes, borrowers};
    if (borrowers)
        ++*borrowers;
    *(link->first ? &link->last->next : &link->first) = letter;
    link->last = letter;
    link->header_bytes += (int64_t)strlen(text);
    link->pixel_bytes += bytes;
}

void link_post(struct link *link, json_t *header) {
    link_post_pixels(link, header, NULL, 0, NULL);
}

static void remove_first(struct link *link) {
    struct letter *letter = link->first;
    link->first = letter->next;
    link->header_bytes -= (int64_t)strlen(letter->header);
    link->pixel_bytes -= letter->pixel_bytes;
    free(letter->header);
    free(letter);
}

/* ZeroMQ calls this on any of its threads. */
static void give_back(void *pixels, void *borrowers) {
    (void)pixels;
    --*(atomic_int *)borrowers;
}

void link_reset(struct link *link) {
    while (link->first) {
        if (link->first->borrowers)
            give_back(NULL, link->first->borrowers);
        remove_first(link);
    }
    link->route.size = 0;
}

void door_flush(struct door *door, struct link *link) {
    while (link->first) {
        const struct letter *letter = link->first;
        /* Once the route's frame is taken, the rest of the message is too. */
        if (zmq_send(door->socket, link->route.bytes, link->route.size, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0) {
            if (errno == EHOSTUNREACH)
                link_reset(link);
            return;
        }
        zmq_send(door->socket, letter->header, strlen(letter->header), letter->pixels ? ZMQ_SNDMORE : 0);
        if (letter->pixels) {
            zmq_msg_t frame;
            zmq_msg_init_data(&frame, (void *)letter->pixels, (size_t)letter->pixel_bytes, give_back,
                              (void *)letter->borrowers);
            if (zmq_msg_send(&frame, door->socket, 0) < 0)
                zmq_msg_close(&frame);
        }
        remove_first(link);
    }
}

void door_send_unqueued(struct door *door, const struct route *route, json_t *header) {
    struct link link = {.route = *route};
    link_post(&link, header);
    door_flush(door, &link);
    link_reset(&link);
}
