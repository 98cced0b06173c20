#include "daemon/clients/ring.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ATTACH_WITHIN_S 5.0

struct attach {
    char session[SESSION_TOKEN_LENGTH + 1];
    int use;
    char gpu[sizeof((struct ring *)0)->gpu];
    int64_t bytes;
};

static const char *const use_names[] = {"input", "output", "gpu", NULL};

static const struct field attach_fields[] = {
    {"session", FIELD_TEXT, offsetof(struct attach, session), NULL, .max = SESSION_TOKEN_LENGTH},
    {"use", FIELD_CHOICE, offsetof(struct attach, use), NULL, .choices = use_names},
    {"gpu", FIELD_TEXT, offsetof(struct attach, gpu), "", .max = sizeof((struct ring *)0)->gpu - 1},
    {"bytes", FIELD_INTEGER, offsetof(struct attach, bytes), "none", .min = 1, .max = MAX_ID},
    {0},
};

struct ring *ring_find(struct server *server, const struct client *client, int64_t id, int use,
                       struct error *error) {
    for (struct ring *ring = server->rings; ring; ring = ring->next)
        if (ring->id == id && ring->client == client && ring->use == use && ring->answered)
            return ring;
    error_set(error, STATUS_NOT_FOUND, "the client has no %s ring %" PRId64, use_names[use], id);
    return NULL;
}

/* UUIDs begin with GPU- or MIG-. */
bool ring_reaches(const struct ring *ring, const struct worker *worker) {
    const char *own = strchr(ring->gpu, '-'), *theirs = strchr(worker->uuid, '-');
    return ring->use != RING_GPU ||
           (strcmp(worker->kind, "cuda") == 0 && own && theirs && strcasecmp(own, theirs) == 0);
}

void ring_close(struct ring *ring) {
    if (ring->connection >= 0)
        close(ring->connection);
    ring->connection = -1;
    ring->client = NULL;
}

static void answer(struct ring *ring, json_t *message) {
    char text[1024];
    packet_send(ring->connection, text, json_dumpb(message, text, sizeof text, JSON_COMPACT), -1);
    json_decref(message);
    ring->answered = true;
}

static void refuse(struct ring *ring, const struct error *error) {
    answer(ring, message_from_error("error", error));
    ring_close(ring);
}

void ring_confirm(struct server *server, int64_t id, int worker, const struct error *outcome) {
    for (struct ring *ring = server->rings; ring; ring = ring->next)
        if (ring->id == id) {
            ring->pinning &= ~(UINT64_C(1) << worker);
            if (outcome->status != STATUS_OK && !ring->answered)
                refuse(ring, outcome);
        }
}

/* Its size is the client's word, which the workers' driver checks. */
static bool take_gpu_memory(const struct server *server, struct ring *ring, const struct attach *fields,
                            int fd, struct error *error) {
    memcpy(ring->gpu, fields->gpu, sizeof ring->gpu);
    ring->segment = (struct segment){.fd = fd, .bytes = max64(0, fields->bytes)};
    if (fields->bytes < 0)
        return fail(error, STATUS_INVALID, "a GPU ring needs bytes");
    for (int i = 0; i < server->worker_count; i++)
        if (ring_reaches(ring, &server->workers[i]))
            return true;
    return fail(error, STATUS_UNSUPPORTED, "the daemon does not use the GPU '%s'", ring->gpu);
}

/* Takes over `fd`. */
static bool attach(struct server *server, struct ring *ring, json_t *message, int fd, struct error *error) {
    struct attach fields;
    if (!message || !fields_parse(attach_fields, &fields, message, "field", error)) {
        close(fd);
        return false;
    }
    ring->use = fields.use;
    const bool is_on_gpu = ring->use == RING_GPU;
    if (!(is_on_gpu ? take_gpu_memory(server, ring, &fields, fd, error)
                    : segment_map(&ring->segment, fd, error)))
        return false;
    struct client *client = client_by_token(server, fields.session);
    if (!client)
        return fail(error, STATUS_DISCONNECTED, "session names no live session");
    int64_t count = 1, bytes = ring->segment.bytes;
    for (const struct ring *other = server->rings; other; other = other->next)
        if (other->client == client && (other->use == RING_GPU) == is_on_gpu) {
            count++;
            bytes += other->segment.bytes;
        }
    if (count > MAX_CLIENT_RINGS || (!is_on_gpu && bytes > server->config.ring_limit))
        return fail(error, STATUS_LIMIT,
                    "a client may attach %d rings of %s together (ring_limit), not %" PRId64 " of %s",
                    MAX_CLIENT_RINGS, bytes_text(server->config.ring_limit).text, count,
                    bytes_text(bytes).text);
    ring->client = client;
    return true;
}

static void read_connection(struct server *server, struct ring *ring) {
    char text[512];
    int fd;
    struct error error;
    const ssize_t size = packet_receive(ring->connection, text, sizeof text, &fd);
    if (size > 0 && !ring->client) {
        error_set(&error, STATUS_INVALID, "the ring's descriptor must come with the message");
        json_t *message = fd >= 0 ? message_decode(text, (size_t)size, &error) : NULL;
        if (fd < 0 || !attach(server, ring, message, fd, &error))
            refuse(ring, &error);
        json_decref(message);
        return;
    }
    if (fd >= 0)
        close(fd);
    /* Any further packet detaches the ring. Without one, the end of the connection is the client's death. */
    if (size <= 0 && ring->client) {
        log_line(LOG_WARNING, "client %" PRId64 " '%s' died", ring->client->id, ring->client->name);
        client_drop(server, ring->client,
                    &(struct error){STATUS_DISCONNECTED, "a ring's connection was closed"});
    }
    ring_close(ring);
}

int rings_fd_count(const struct server *server) {
    int count = server->listeners.unix_count;
    for (const struct ring *ring = server->rings; ring; ring = ring->next)
        count++;
    return count;
}

void rings_list_fds(const struct server *server, struct pollfd *fds) {
    const bool has_room = rings_fd_count(server) < (MAX_CLIENT_RINGS + 1) * server->config.max_clients;
    for (int i = 0; i < server->listeners.unix_count; i++)
        *fds++ = (struct pollfd){has_room ? server->listeners.unix_endpoints[i].ring_fd : -1, POLLIN, 0};
    for (const struct ring *ring = server->rings; ring; ring = ring->next)
        *fds++ = (struct pollfd){ring->connection, POLLIN, 0};
}

void rings_serve(struct server *server, const struct pollfd *fds) {
    const struct pollfd *fd = fds + server->listeners.unix_count;
    for (struct ring *ring = server->rings; ring; ring = ring->next, fd++)
        if (fd->revents && ring->connection >= 0)
            read_connection(server, ring);
    for (int i = 0; i < server->listeners.unix_count; i++) {
        const int connection =
            fds[i].revents ? accept4(fds[i].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
        if (connection < 0)
            continue;
        struct ring *ring = allocate(sizeof *ring);
        *ring = (struct ring){
            .id = ++server->last_ring_id, .connection = connection, .connected_at = server->now};
        LIST_APPEND(server->rings, ring);
    }
}

/* Has every ready worker map the ring, or unmap it. True when that is all done. */
static bool tell_workers(struct server *server, struct ring *ring, bool is_for_workers) {
    bool done = true;
    for (int i = 0; i < server->worker_count; i++) {
        struct worker *worker = &server->workers[i];
        const uint64_t bit = UINT64_C(1) << i;
        const bool wanted = is_for_workers && ring_reaches(ring, worker);
        if (worker->state == WORKER_READY && wanted != !!(ring->mapped & bit) &&
            worker_send(worker,
                        &(struct order){.kind = wanted ? ORDER_MAP : ORDER_UNMAP,
                                        .id = ring->id,
                                        .gpu_bytes = ring->use == RING_GPU ? ring->segment.bytes : 0},
                        wanted ? ring->segment.fd : -1)) {
            ring->mapped ^= bit;
            /* A worker that takes one slab at a time may be long about it, and has nothing to pin. */
            ring->pinning |= wanted && worker->card.info.depth > 1 ? bit : 0;
        }
        if (worker->state != WORKER_READY) {
            ring->mapped &= ~bit;
            ring->pinning &= ~bit;
        } else if (wanted != !!(ring->mapped & bit) || (wanted && ring->pinning & bit)) {
            done = false;
        }
    }
    return done;
}

void rings_advance(struct server *server) {
    for (struct ring **at = &server->rings, *ring; (ring = *at);) {
        if (!ring->client && server->now - ring->connected_at > ATTACH_WITHIN_S)
            ring_close(ring);
        const bool in_use = ring->connection >= 0 || ring->users > 0;
        const bool settled = tell_workers(server, ring, in_use && ring->use != RING_INPUT);
        if (ring->client && !ring->answered && settled)
            answer(ring, json_pack("{ss sI}", "type", "reply", "ring", (json_int_t)ring->id));
        if (in_use || !settled) {
            at = &ring->next;
            continue;
        }
        *at = ring->next;
        if (ring->use == RING_GPU)
            close(ring->segment.fd);
        else
            segment_close(&ring->segment);
        free(ring);
    }
}
