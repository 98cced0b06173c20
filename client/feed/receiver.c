/* The lanes' sockets. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/feed/lane.h"

/* A DECTRIS start message may hold several masks and flat fields. */
#define MAX_PART_BYTES (4 * MAX_FRAME_BYTES)
#define MOST_QUEUED_FRAMES 16384
#define LEAST_QUEUED_FRAMES 8
#define POLL_MS 100
/* While frames are held, another lane may settle them at any time. */
#define HOLDING_POLL_MS 2

static bool open_lane(struct lane *lane, int index, struct error *error) {
    const struct feed *feed = lane->feed;
    void *socket = lane->endpoint->socket;
    const int64_t largest = MAX_PART_BYTES;
    char name[32];
    snprintf(name, sizeof name, "inproc://monitor-%d", index);
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    socket_set(socket, ZMQ_RCVHWM, lane->queue_frames = MOST_QUEUED_FRAMES);
    if (feed->options.socket == SOCKET_SUB)
        zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_socket_monitor(socket, name, ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED) != 0 ||
        !(lane->monitor = zmq_socket(feed->endpoints.context, ZMQ_PAIR)) ||
        zmq_connect(lane->monitor, name) != 0)
        return fail(error, STATUS_SYSTEM, "cannot watch a socket: %s", zmq_strerror(errno));
    if (!endpoint_attach(lane->endpoint, error))
        return false;
    if (!feed->options.quiet)
        feed->journal.say("%s %s", lane->endpoint->binds ? "listening on" : "connecting to",
                          lane->endpoint->address);
    return true;
}

bool lanes_open(struct feed *feed, struct error *error) {
    if (!endpoints_make(&feed->endpoints, &feed->options.endpoints,
                        feed->options.socket == SOCKET_SUB ? ZMQ_SUB : ZMQ_PULL, error))
        return false;
    if (!(feed->lanes = calloc((size_t)feed->endpoints.count, sizeof *feed->lanes)))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int i = 0; i < feed->endpoints.count; i++) {
        feed->lanes[feed->lane_count++] =
            (struct lane){.feed = feed, .index = i, .endpoint = &feed->endpoints.list[i]};
        if (!open_lane(&feed->lanes[i], i, error))
            return false;
    }
    return true;
}

void message_free(struct message *message) {
    frame_free(&message->frame);
    zmq_msg_close(&message->parts[0]);
    zmq_msg_close(&message->parts[1]);
    free(message);
}

/* NULL if none waits. Parts beyond the second are only counted. */
static struct message *receive(void *socket, int *parts) {
    struct message *message = calloc(1, sizeof *message);
    if (!message)
        return NULL;
    zmq_msg_init(&message->parts[0]);
    zmq_msg_init(&message->parts[1]);
    *parts = 0;
    for (zmq_msg_t *part = message->parts; zmq_msg_recv(part, socket, ZMQ_DONTWAIT) >= 0;
         part = &message->parts[1]) {
        ++*parts;
        if (!zmq_msg_more(part))
            return message;
    }
    message_free(message);
    return NULL;
}

/* ZeroMQ counts messages, not bytes. The mark only ever falls: raising it could leave the sender waiting for
 * room that is never announced. */
static void size_queue(struct lane *lane, const struct frame *frame) {
    const struct feed *feed = lane->feed;
    const int64_t frames = max64(LEAST_QUEUED_FRAMES,
                                 feed->options.queue / feed->lane_count / (int64_t)(frame->payload.size + 1));
    if (frames < lane->queue_frames)
        socket_set(lane->endpoint->socket, ZMQ_RCVHWM, lane->queue_frames = (int)frames);
}

/* ZeroMQ tries again after any cut but one for a message that is too large. A sender that leaves after
 * sending has simply finished, as far as can be told: what it still owed shows as missing. */
static void watch_connection(struct lane *lane) {
    struct journal *journal = &lane->feed->journal;
    const bool was_cut = lane->was_cut;
    struct error error;
    int parts;
    for (struct message *event; (event = receive(lane->monitor, &parts)); message_free(event)) {
        uint16_t kind;
        memcpy(&kind, zmq_msg_data(&event->parts[0]), sizeof kind);
        lane->was_cut = kind == ZMQ_EVENT_DISCONNECTED;
        journal_note(journal, TROUBLE_SENDER_CUTS, lane->was_cut && lane->endpoint->binds && !lane->has_heard,
                     "%s: it left without a frame (see --socket), or sent more than %s at once",
                     lane->endpoint->address, bytes_text(MAX_PART_BYTES).text);
        lane->has_heard &= !lane->was_cut;
    }
    if (!was_cut || !lane->was_cut || lane->endpoint->binds)
        return;
    journal_note(journal, TROUBLE_SENDER_CUTS, 1,
                 "%s: it is not a ZeroMQ %s socket (see --socket), or sent more than %s at once",
                 lane->endpoint->address, lane->feed->options.socket == SOCKET_SUB ? "PUB" : "PUSH",
                 bytes_text(MAX_PART_BYTES).text);
    zmq_disconnect(lane->endpoint->socket, lane->endpoint->address);
    lane->was_cut = !endpoint_attach(lane->endpoint, &error);
}

static void take(struct lane *lane, struct message *message, int count) {
    struct feed *feed = lane->feed;
    const struct bytes parts[] = {{zmq_msg_data(&message->parts[0]), zmq_msg_size(&message->parts[0])},
                                  {zmq_msg_data(&message->parts[1]), zmq_msg_size(&message->parts[1])}};
    struct error error;
    if (!frame_parse(&message->frame, parts, count, &feed->options.frame, &error)) {
        journal_note(&feed->journal, TROUBLE_BAD, 1, "%s", error.text);
        message_free(message);
        return;
    }
    size_queue(lane, &message->frame);
    pthread_mutex_lock(&feed->mutex);
    lane_take(lane, message);
    while (lane_settle(lane) == MAX_HELD && !feed_is_done(feed))
        feed_wait(feed, &feed->lane_moved);
    pthread_mutex_unlock(&feed->mutex);
}

/* Returns how many messages the lane holds. */
static int rest(struct lane *lane) {
    struct feed *feed = lane->feed;
    pthread_mutex_lock(&feed->mutex);
    cutter_rest(&feed->cutter, lane->index, now_s());
    const int held = lane_settle(lane);
    pthread_mutex_unlock(&feed->mutex);
    return held;
}

void feed_receive(struct feed *feed, int index) {
    struct lane *lane = &feed->lanes[index];
    int parts;
    struct message *message = receive(lane->endpoint->socket, &parts);
    if (message) {
        lane->has_heard = true;
        take(lane, message, parts);
        return;
    }
    const int wait_ms = rest(lane) > 0 ? HOLDING_POLL_MS : POLL_MS;
    if (zmq_poll(&(zmq_pollitem_t){lane->endpoint->socket, 0, ZMQ_POLLIN, 0}, 1, wait_ms) == 0 &&
        wait_ms == POLL_MS)
        watch_connection(lane);
}

void lanes_close(struct feed *feed) {
    feed->cutter.is_hurried = true;
    for (int i = 0; i < feed->lane_count; i++) {
        struct lane *lane = &feed->lanes[i];
        pthread_mutex_lock(&feed->mutex);
        lane_settle(lane);
        pthread_mutex_unlock(&feed->mutex);
        int unread = 0, parts;
        struct message *message;
        for (; unread < lane->queue_frames && (message = receive(lane->endpoint->socket, &parts)); unread++)
            message_free(message);
        journal_note(&feed->journal, TROUBLE_NOT_STORED, feed->options.count < 0 ? unread : 0,
                     "they were still in the queue when the feed stopped");
        zmq_socket_monitor(lane->endpoint->socket, NULL, 0);
        if (lane->monitor)
            zmq_close(lane->monitor);
    }
    free(feed->lanes);
    feed->lanes = NULL;
    feed->lane_count = 0;
}
