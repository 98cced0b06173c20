#include "client/lib/ring.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/lib/client.h"

/* GPUs pin an output ring before the daemon answers. */
#define ATTACH_TIMEOUT_MS 60000
#define SMALLEST_OUTPUT_BYTES MIB

int unix_connect(const char *path, const char *suffix, int type) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s%s", path, suffix) >=
        (int)sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    const int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    const int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

static bool may_share(const tomod_client *client) {
    return client->socket_path && client->options.shared_memory;
}

bool ring_is_shared(const tomod_client *client, const struct ring *ring) {
    return ring->id && ring->session_number == client->session_number;
}

bool ring_attach(tomod_client *client, struct ring *ring, int own_fd, json_t *fields, struct error *error) {
    char text[1024];
    int fd = -1;
    pthread_mutex_lock(&client->mutex);
    const bool is_there = may_share(client) && client->links[0].joined;
    ring->session_number = is_there ? client->session_number : 0;
    json_object_set_new(fields, "session", json_string(client->session));
    pthread_mutex_unlock(&client->mutex);
    ssize_t size = (ssize_t)json_dumpb(fields, text, sizeof text, JSON_COMPACT);
    json_decref(fields);
    error_set(error, STATUS_UNSUPPORTED, "the daemon on %s shares no memory with this client",
              client->endpoint);
    ring->connection = is_there && size < (ssize_t)sizeof text
                           ? unix_connect(client->socket_path, RING_SOCKET_SUFFIX, SOCK_SEQPACKET)
                           : -1;
    if (ring->connection < 0)
        return false;
    struct pollfd answer = {ring->connection, POLLIN, 0};
    if (packet_send(ring->connection, text, (size_t)size, own_fd) == size &&
        TEMP_FAILURE_RETRY(poll(&answer, 1, ATTACH_TIMEOUT_MS)) == 1 &&
        (size = packet_receive(ring->connection, text, sizeof text, &fd)) > 0) {
        json_t *reply = json_loadb(text, (size_t)size, 0, NULL);
        ring->id = message_integer(reply, "ring");
        if (!ring->id)
            message_to_error(reply, error);
        json_decref(reply);
    }
    if (fd >= 0)
        close(fd);
    if (!ring->id) {
        packet_send(ring->connection, "{}", 2, -1);
        close(ring->connection);
    }
    return ring->id;
}

static void attach(tomod_client *client, struct ring *ring, const char *use) {
    struct error ignored;
    ring_attach(client, ring, ring->segment.fd, json_pack("{ss}", "use", use), &ignored);
}

static void detach(struct ring *ring) {
    if (ring->id) {
        /* Closing without a word would tell the daemon that this process died. */
        packet_send(ring->connection, "{}", 2, -1);
        close(ring->connection);
    }
    ring->id = 0;
}

static bool is_stale(tomod_client *client, const struct ring *ring) {
    pthread_mutex_lock(&client->mutex);
    const bool stale = ring->session_number != client->session_number;
    pthread_mutex_unlock(&client->mutex);
    return stale;
}

static void share_input(tomod_client *client) {
    struct ring ring = client->input;
    detach(&ring);
    attach(client, &ring, "input");
    pthread_mutex_lock(&client->mutex);
    client->input.id = ring.id;
    client->input.connection = ring.connection;
    client->input.session_number = ring.session_number;
    pthread_mutex_unlock(&client->mutex);
}

void ring_close(struct ring *ring) {
    detach(ring);
    segment_close(&ring->segment);
    *ring = (struct ring){0};
}

bool ring_prepare_input(tomod_client *client, struct error *error) {
    struct ring ring = {0};
    struct extents space;
    bool ok = true;
    pthread_mutex_lock(&client->input_mutex);
    if (!client->input.segment.base) {
        ok = segment_create(&ring.segment, "tomod-input", client->options.input_ring_bytes, error) &&
             (extents_init(&space, (struct range){0, ring.segment.bytes}, CREDIT_CHUNKS) ||
              fail(error, STATUS_NO_MEMORY, "out of memory"));
        pthread_mutex_lock(&client->mutex);
        if (ok) {
            client->input = ring;
            client->input_space = space;
        }
        pthread_mutex_unlock(&client->mutex);
    }
    if (ok && may_share(client) && is_stale(client, &client->input))
        share_input(client);
    pthread_mutex_unlock(&client->input_mutex);
    if (!ok)
        ring_close(&ring);
    return ok;
}

static bool make_output(tomod_client *client, struct ring *ring, int64_t bytes) {
    struct error ignored;
    if (segment_create(&ring->segment, "tomod-output", bytes, &ignored) &&
        segment_populate(&ring->segment, &ignored))
        attach(client, ring, "output");
    if (!ring->id)
        ring_close(ring);
    return ring->id;
}

void ring_prepare_pictures(tomod_client *client) {
    struct ring ring = {0};
    pthread_mutex_lock(&client->output_mutex);
    if (may_share(client) && !client->pictures.id && make_output(client, &ring, PICTURE_RING_BYTES)) {
        pthread_mutex_lock(&client->mutex);
        client->pictures = ring;
        extents_init(&client->picture_space, (struct range){0, PICTURE_RING_BYTES},
                     PICTURE_RING_BYTES / LEAST_SHARED_PICTURE_BYTES);
        pthread_mutex_unlock(&client->mutex);
    }
    pthread_mutex_unlock(&client->output_mutex);
}

static struct ring *find_or_make(tomod_client *client, int64_t bytes) {
    struct ring *const end = client->outputs + COUNT_OF(client->outputs), *unused = NULL;
    for (struct ring *ring = client->outputs; ring < end; ring++)
        if (!ring->borrowed && ring->segment.bytes >= bytes && !is_stale(client, ring))
            return ring;
    /* The idle ones are all too small, or an earlier session's, and the new one will serve in their place. */
    for (struct ring *ring = client->outputs; ring < end; ring++)
        if (!ring->borrowed) {
            ring_close(ring);
            unused = ring;
        }
    return unused && make_output(client, unused, max64(bytes, SMALLEST_OUTPUT_BYTES)) ? unused : NULL;
}

struct ring *ring_borrow(tomod_client *client, int64_t bytes) {
    pthread_mutex_lock(&client->output_mutex);
    struct ring *ring = may_share(client) ? find_or_make(client, bytes) : NULL;
    if (ring)
        ring->borrowed = true;
    pthread_mutex_unlock(&client->output_mutex);
    return ring;
}

void ring_return(tomod_client *client, struct ring *ring) {
    pthread_mutex_lock(&client->output_mutex);
    if (ring)
        ring->borrowed = false;
    pthread_mutex_unlock(&client->output_mutex);
}

void ring_discard(tomod_client *client, struct ring *ring) {
    pthread_mutex_lock(&client->output_mutex);
    if (ring)
        ring_close(ring);
    pthread_mutex_unlock(&client->output_mutex);
}
