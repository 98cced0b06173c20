#include "client/feed/endpoints.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#define AT(member) offsetof(struct endpoint_options, member)
const struct field endpoint_fields[] = {
    {"connect", FIELD_ARRAY, AT(connect), "none", .help = "Connect to tcp://HOST:PORT or ipc://PATH"},
    {"bind", FIELD_ARRAY, AT(bind), "none", .help = "Listen there instead. Both may be repeated"},
    {0},
};

bool endpoints_check(const struct endpoint_options *options, struct error *error) {
    const size_t count = json_array_size(options->connect) + json_array_size(options->bind);
    return (count >= 1 && count <= MAX_ENDPOINTS) ||
           fail(error, STATUS_INVALID, "give from 1 to %d endpoints, with --connect or --bind",
                MAX_ENDPOINTS);
}

void socket_set(void *socket, int option, int value) {
    zmq_setsockopt(socket, option, &value, sizeof value);
}

bool endpoints_make(struct endpoints *endpoints, const struct endpoint_options *options, int type,
                    struct error *error) {
    const size_t connects = json_array_size(options->connect),
                 count = connects + json_array_size(options->bind);
    *endpoints = (struct endpoints){.context = zmq_ctx_new()};
    zmq_ctx_set(endpoints->context, ZMQ_IO_THREADS, (int)count);
    for (size_t i = 0; i < count; i++) {
        struct endpoint *endpoint = &endpoints->list[i];
        const uint64_t io_thread = UINT64_C(1) << i;
        if (!(endpoint->socket = zmq_socket(endpoints->context, type)))
            return fail(error, STATUS_SYSTEM, "cannot make a socket: %s", zmq_strerror(errno));
        endpoints->count++;
        endpoint->binds = i >= connects;
        snprintf(endpoint->address, sizeof endpoint->address, "%s",
                 json_string_value(endpoint->binds ? json_array_get(options->bind, i - connects)
                                                   : json_array_get(options->connect, i)));
        zmq_setsockopt(endpoint->socket, ZMQ_AFFINITY, &io_thread, sizeof io_thread);
        socket_set(endpoint->socket, ZMQ_LINGER, 0);
        /* A detector that was switched off says nothing, so only probes find that it has gone. */
        socket_set(endpoint->socket, ZMQ_TCP_KEEPALIVE, 1);
        socket_set(endpoint->socket, ZMQ_TCP_KEEPALIVE_IDLE, 10);
        socket_set(endpoint->socket, ZMQ_TCP_KEEPALIVE_INTVL, 5);
    }
    return true;
}

/* ZeroMQ would remove whatever is there. */
static bool path_is_free(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    const int fd = S_ISSOCK(status.st_mode) ? socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0) : -1;
    const bool abandoned = fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) != 0 &&
                           errno == ECONNREFUSED;
    if (fd >= 0)
        close(fd);
    return abandoned;
}

bool endpoint_attach(struct endpoint *endpoint, struct error *error) {
    char *address = endpoint->address;
    const bool local = strncmp(address, "ipc://", strlen("ipc://")) == 0;
    size_t size = sizeof endpoint->address;
    if (!local && strncmp(address, "tcp://", strlen("tcp://")) != 0)
        return fail(error, STATUS_INVALID, "an endpoint must be tcp://HOST:PORT or ipc://PATH, not '%s'",
                    address);
    if (local && endpoint->binds && !path_is_free(address + strlen("ipc://")))
        return fail(error, STATUS_INVALID,
                    "cannot listen on %s: a file, or another program's socket, is there", address);
    socket_set(endpoint->socket, ZMQ_IPV6, strchr(address, '[') != NULL);
    if ((endpoint->binds ? zmq_bind : zmq_connect)(endpoint->socket, address) != 0)
        return fail(error, STATUS_INVALID, "cannot %s %s: %s", endpoint->binds ? "listen on" : "connect to",
                    address, zmq_strerror(errno));
    if (endpoint->binds)
        zmq_getsockopt(endpoint->socket, ZMQ_LAST_ENDPOINT, address, &size);
    return true;
}

void endpoints_close(struct endpoints *endpoints) {
    for (int i = 0; i < endpoints->count; i++)
        zmq_close(endpoints->list[i].socket);
    while (endpoints->context && zmq_ctx_term(endpoints->context) != 0 && errno == EINTR)
        continue;
    endpoints->context = NULL;
    endpoints->count = 0;
}
