#include "client/lib/link.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/job.h"

/* Silence is counted in ticks, not read off a clock, so that a program that was suspended does not blame
 * the daemon. A ping goes out on every tick. */
#define LEAST_TICKS 8
#define LONGEST_TICK_S 0.25
#define QUEUED_MESSAGES 64
#define MESSAGES_PER_TURN 64
#define HANDSHAKE_FAILURES                                                                                   \
    (ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |                            \
     ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

struct letter {
    struct letter *next;
    char *header;
    const void *pixels;
    int64_t bytes;
    bool is_copy; /* the pixels follow the letter */
};

static int index_of(const struct link *link) {
    return (int)(link - link->client->links);
}

static void enqueue(struct link *link, const json_t *header, const void *pixels, int64_t bytes, bool copies) {
    struct letter *letter = malloc(sizeof *letter + (copies ? (size_t)bytes : 0));
    char *text = letter ? json_dumps(header, JSON_COMPACT) : NULL;
    if (!text) {
        free(letter);
        client_fail(link->client, &(struct error){STATUS_NO_MEMORY, "out of memory"});
        return;
    }
    *letter = (struct letter){
        NULL, text, copies && pixels ? memcpy(letter + 1, pixels, (size_t)bytes) : pixels, bytes, copies};
    if (!link->first)
        eventfd_write(link->wake_fd, 1);
    *(link->first ? &link->last->next : &link->first) = letter;
    link->last = letter;
}

void link_post(struct link *link, const json_t *header, const void *pixels, int64_t bytes) {
    if (link->joined)
        enqueue(link, header, pixels, bytes, false);
}

void link_post_call(struct link *link, const struct call *call) {
    if (link->joined)
        enqueue(link, call->request, call->numbers, call->numbers ? call->bytes : 0, true);
}

static void remove_first(struct link *link) {
    struct letter *letter = link->first;
    link->first = letter->next;
    free(letter->header);
    free(letter);
}

static void send_letters(struct link *link) {
    for (const struct letter *letter; (letter = link->first); remove_first(link)) {
        const int more = letter->pixels ? ZMQ_SNDMORE : 0;
        if (zmq_send(link->socket, letter->header, strlen(letter->header), ZMQ_DONTWAIT | more) < 0)
            return;
        zmq_msg_t frame;
        if (more && letter->is_copy)
            zmq_send(link->socket, letter->pixels, (size_t)letter->bytes, ZMQ_DONTWAIT);
        else if (more &&
                 zmq_msg_init_data(&frame, (void *)letter->pixels, (size_t)letter->bytes, NULL, NULL) == 0 &&
                 zmq_msg_send(&frame, link->socket, ZMQ_DONTWAIT) < 0)
            zmq_msg_close(&frame);
    }
}

static void close_socket(struct link *link) {
    if (link->socket) {
        zmq_socket_monitor(link->socket, NULL, 0);
        zmq_close(link->socket);
    }
    if (link->monitor)
        zmq_close(link->monitor);
    link->socket = link->monitor = NULL;
    link->joined = false;
    while (link->first)
        remove_first(link);
    held_slices_free(link->assembling);
    link->assembling = NULL;
}

static bool set_option(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool set_keys(void *socket, const tomod_client *client) {
    return !client->keys.secret[0] ||
           (zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, client->options.server_key, KEY_LENGTH + 1) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, client->keys.public, KEY_LENGTH + 1) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, client->keys.secret, KEY_LENGTH + 1) == 0);
}

/* Always a new socket: one that ZeroMQ reconnected would send its old queue ahead of the hello. */
static void open_socket(struct link *link) {
    tomod_client *client = link->client;
    const uint64_t io_thread = UINT64_C(1) << index_of(link);
    char monitor_name[64];
    snprintf(monitor_name, sizeof monitor_name, "inproc://monitor-%d-%d", index_of(link),
             link->sockets_made++);
    close_socket(link);
    link->session_number = client->session_number;
    void *socket = link->socket = zmq_socket(client->context, ZMQ_DEALER);
    link->monitor = zmq_socket(client->context, ZMQ_PAIR);
    if (!socket || !link->monitor || !set_option(socket, ZMQ_LINGER, 0) ||
        !set_option(link->monitor, ZMQ_LINGER, 0) || !set_option(socket, ZMQ_RCVHWM, QUEUED_MESSAGES) ||
        !set_option(socket, ZMQ_IPV6, strchr(client->endpoint, '[') != NULL) || !set_keys(socket, client) ||
        zmq_setsockopt(socket, ZMQ_AFFINITY, &io_thread, sizeof io_thread) != 0 ||
        zmq_socket_monitor(socket, monitor_name,
                           ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED | HANDSHAKE_FAILURES) != 0 ||
        zmq_connect(link->monitor, monitor_name) != 0 || zmq_connect(socket, client->endpoint) != 0) {
        struct error error;
        error_set(&error, errno == EINVAL ? STATUS_INVALID : STATUS_SYSTEM, "cannot connect to %s: %s",
                  client->endpoint, zmq_strerror(errno));
        client_fail(client, &error);
        return;
    }
    json_t *hello = json_pack("{ss si ss ss si}", "type", "hello", "version", PROTOCOL_VERSION, "name",
                              client->options.name[0] ? client->options.name : "libtomod", "session",
                              client->session, "link", index_of(link));
    enqueue(link, hello, NULL, 0, false);
    json_decref(hello);
}

/* The first message on a connection answers its hello. */
static void take_welcome(struct link *link, const json_t *answer) {
    tomod_client *client = link->client;
    struct error error;
    if (!message_is(answer, "reply")) {
        message_to_error(answer, &error);
        client_lose_session(client, &error);
        return;
    }
    const double daemon_timeout_s = json_number_value(json_object_get(answer, "timeout_s"));
    link->tick_s = fmin(link->tick_s, fmax(0.01, daemon_timeout_s / LEAST_TICKS));
    link->joined = link->was_joined = true;
    if (!client->session[0]) {
        client_begin_session(client, answer);
    } else if (link == client->links && client_is_reopening(client)) {
        client_lose_session(client, &(struct error){STATUS_DISCONNECTED, "the connection was cut again"});
        return;
    }
    link->session_number = client->session_number;
    client_resume(client, link);
}

/* Without the mutex, since it copies pixels. False if no message waits. */
static bool receive(struct link *link) {
    tomod_client *client = link->client;
    zmq_msg_t header, pixels;
    zmq_msg_init(&header);
    zmq_msg_init(&pixels);
    const bool got = zmq_msg_recv(&header, link->socket, ZMQ_DONTWAIT) >= 0;
    for (bool more = got && zmq_msg_more(&header); more;)
        more = zmq_msg_recv(&pixels, link->socket, ZMQ_DONTWAIT) >= 0 && zmq_msg_more(&pixels);
    struct error error;
    json_t *message = got ? json_loadb(zmq_msg_data(&header), zmq_msg_size(&header), 0, NULL) : NULL;
    const bool is_slice = message_is(message, "slice") || message_is(message, "picture");
    const bool ok =
        message ? !is_slice || slice_assemble(link, message, zmq_msg_data(&pixels),
                                              (int64_t)zmq_msg_size(&pixels), &error)
                : !got || fail(&error, STATUS_DISCONNECTED, "%s is no tomod daemon", client->endpoint);
    zmq_msg_close(&header);

    pthread_mutex_lock(&client->mutex);
    const bool is_news = message && link->session_number == client->session_number;
    if (is_news && message_is(message, "reply"))
        client_take_frame(client, message, zmq_msg_data(&pixels), (int64_t)zmq_msg_size(&pixels));
    if (!ok)
        client_fail(client, &error);
    else if (is_news && !link->joined)
        take_welcome(link, message);
    else if (is_news && !is_slice)
        client_take_message(client, message);
    json_decref(message); /* here, since the caller's threads may now share it */
    pthread_mutex_unlock(&client->mutex);
    zmq_msg_close(&pixels);
    if (got)
        link->silent_ticks = 0;
    return got;
}

/* A daemon says so if it does not know a key. Over any other mistake with keys it just hangs up, which once
 * a connection has worked is more likely the network's doing. */
static bool was_turned_away(const struct link *link, struct error *error) {
    const tomod_client *client = link->client;
    uint16_t event = 0;
    if (client->socket_path || zmq_recv(link->monitor, &event, sizeof event, ZMQ_DONTWAIT) < 0)
        return false;
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
        error_set(error, STATUS_DENIED, "the daemon on %s does not list this client's key, %s",
                  client->endpoint, client->keys.public);
    else if (link->was_joined || !(event & HANDSHAKE_FAILURES))
        return false;
    else
        error_set(error, STATUS_DENIED, "%s refused the handshake: %s", client->endpoint,
                  client->keys.secret[0]
                      ? "server_key is not its key, or it takes no keys"
                      : "if it is a daemon that asks for keys, set key_file and server_key");
    return true;
}

/* A Unix socket is only cut by the daemon's end. A network may come back. */
static void take_cut(struct link *link) {
    tomod_client *client = link->client;
    struct error error;
    if (was_turned_away(link, &error)) {
        client_fail(client, &error);
        return;
    }
    if ((link->was_joined && !client->socket_path) || client_reconnects(client)) {
        close_socket(link);
        return;
    }
    error_set(&error, STATUS_DISCONNECTED,
              link->was_joined ? "the daemon on %s has gone"
                               : "no daemon answers on %s: start tomod, or name another server",
              client->endpoint);
    client_fail(client, &error);
}

static void tick(struct link *link) {
    tomod_client *client = link->client;
    const double limit_s =
        client->options.timeout_s + (client_reconnects(client) ? client->options.reconnect_s : 0);
    const int64_t doubtful_ticks = (int64_t)ceil(client->options.timeout_s / link->tick_s) / 2;
    if ((double)++link->silent_ticks > ceil(limit_s / link->tick_s)) {
        struct error error;
        error_set(&error, STATUS_DISCONNECTED, "the daemon on %s has not answered for %g s%s",
                  client->endpoint, limit_s,
                  link->was_joined ? "" : ": if it is still starting, raise timeout_s");
        client_fail(client, &error);
    } else if (!link->socket || (link->silent_ticks % (2 * doubtful_ticks) == doubtful_ticks &&
                                 link->was_joined && !client->socket_path)) {
        if (link == client->links || client->session[0])
            open_socket(link);
    } else if (!link->first) {
        json_t *ping = json_pack("{ss}", "type", "ping");
        link_post(link, ping, NULL, 0);
        json_decref(ping);
    }
}

/* Without the mutex. True if the connection was cut. */
static bool wait_and_receive(struct link *link, bool has_letters, double until) {
    zmq_pollitem_t items[] = {{NULL, link->wake_fd, ZMQ_POLLIN, 0},
                              {link->socket, 0, (short)(ZMQ_POLLIN | (has_letters ? ZMQ_POLLOUT : 0)), 0},
                              {link->monitor, 0, ZMQ_POLLIN, 0}};
    eventfd_t ignored;
    zmq_poll(items, link->socket ? 3 : 1, (long)ceil(1000 * fmax(0, until - now_s())));
    if (items[0].revents)
        eventfd_read(link->wake_fd, &ignored);
    /* What came before a cut, such as the daemon's goodbye, is read first. */
    const bool cut = items[2].revents;
    for (int i = 0; link->socket && (cut || i < MESSAGES_PER_TURN) && receive(link); i++)
        continue;
    return cut;
}

static void *run(void *argument) {
    struct link *link = argument;
    tomod_client *client = link->client;
    pthread_mutex_lock(&client->mutex);
    open_socket(link);
    for (double next_tick = now_s() + link->tick_s; client->failure.status == STATUS_OK;) {
        send_letters(link);
        const bool has_letters = link->first;
        pthread_mutex_unlock(&client->mutex);
        const bool cut = wait_and_receive(link, has_letters, next_tick);
        pthread_mutex_lock(&client->mutex);
        if (cut)
            take_cut(link);
        if (link->session_number != client->session_number)
            close_socket(link);
        if (now_s() >= next_tick) {
            tick(link);
            next_tick = now_s() + link->tick_s;
        }
    }
    close_socket(link);
    pthread_mutex_unlock(&client->mutex);
    return NULL;
}

bool link_start(struct link *link, tomod_client *client, struct error *error) {
    *link = (struct link){.client = client,
                          .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .tick_s = fmin(LONGEST_TICK_S, client->options.timeout_s / LEAST_TICKS)};
    if (link->wake_fd < 0)
        return fail(error, STATUS_SYSTEM, "cannot make an eventfd: %m");
    /* The program's signals are for its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&link->thread, NULL, run, link);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        close(link->wake_fd);
    return !failure || fail(error, STATUS_SYSTEM, "cannot start a thread: %s", strerror(failure));
}

void link_stop(struct link *link) {
    eventfd_write(link->wake_fd, 1);
    pthread_join(link->thread, NULL);
    close(link->wake_fd);
}
