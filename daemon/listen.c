#include "daemon/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"

#define LOCK_SUFFIX ".lock"
#define SCHEME_LENGTH 6 /* of "ipc://" and "tcp://" */

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_loopback(const char *address) {
    char host[64];
    struct in_addr numeric;
    snprintf(host, sizeof host, "%.*s", (int)strcspn(address, ":"), address);
    return has_prefix(address, "[::1]:") || strcmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &numeric) == 1 && ntohl(numeric.s_addr) >> 24 == IN_LOOPBACKNET);
}

bool listen_check(const struct config *config, struct error *error) {
    const size_t longest_path = sizeof(((struct unix_endpoint *)0)->path) - 1;
    int unix_count = 0;
    for (size_t i = 0; i < json_array_size(config->listen); i++) {
        const char *endpoint = json_string_value(json_array_get(config->listen, i));
        const bool local = has_prefix(endpoint, "ipc://");
        if (!local && !has_prefix(endpoint, "tcp://"))
            return fail(error, STATUS_INVALID, "listen must be ipc://PATH or tcp://ADDRESS:PORT, not '%s'",
                        endpoint);
        const char *address = endpoint + SCHEME_LENGTH;
        /* Anyone may reach an abstract socket. */
        if (local && (strchr("@*", address[0]) || strlen(address) > longest_path))
            return fail(error, STATUS_INVALID, "listen needs a file's path of at most %zu bytes, not '%s'",
                        longest_path, address);
        if (local && ++unix_count > MAX_UNIX_ENDPOINTS)
            return fail(error, STATUS_INVALID, "listen may have at most %d Unix sockets", MAX_UNIX_ENDPOINTS);
        if (!local && !is_loopback(address) && !config->insecure)
            return fail(
                error, STATUS_INVALID,
                "%s is open to other machines: listen on tcp://127.0.0.1:PORT, or set insecure = true "
                "if the network is trusted",
                endpoint);
    }
    return true;
}

static struct sockaddr_un address_of(const struct unix_endpoint *endpoint, const char *suffix) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s%s", endpoint->path, suffix);
    return address;
}

/* ZeroMQ would unlink whatever is at the path, be it a live daemon's socket or someone's file. */
static bool claim_path(struct unix_endpoint *endpoint, struct error *error) {
    struct stat file;
    if (lstat(endpoint->path, &file) == 0 && !S_ISSOCK(file.st_mode))
        return fail(error, STATUS_INVALID, "cannot listen on %s: it exists and is no socket", endpoint->path);
    mkdir(dirname(address_of(endpoint, "").sun_path), 0750);
    endpoint->lock_fd =
        open(address_of(endpoint, LOCK_SUFFIX).sun_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (endpoint->lock_fd < 0)
        return fail(error, STATUS_SYSTEM, "cannot listen on %s: %m; --listen names another place",
                    endpoint->path);
    if (flock(endpoint->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    close(endpoint->lock_fd);
    return fail(error, STATUS_STATE, "another tomod already listens on %s", endpoint->path);
}

static bool listen_for_rings(struct unix_endpoint *endpoint, struct error *error) {
    const struct sockaddr_un address = address_of(endpoint, RING_SOCKET_SUFFIX);
    unlink(address.sun_path);
    endpoint->ring_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return (bind(endpoint->ring_fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
            listen(endpoint->ring_fd, SOMAXCONN) == 0) ||
           fail(error, STATUS_SYSTEM, "cannot listen on %s: %m", address.sun_path);
}

static bool bind_door(struct door *door, const char *endpoint, struct error *error) {
    char bound[512];
    size_t size = sizeof bound;
    const int ipv6 = has_prefix(endpoint, "tcp://[");
    /* ZeroMQ resolves no names when it binds. */
    if (has_prefix(endpoint, "tcp://localhost:"))
        snprintf(bound, sizeof bound, "tcp://127.0.0.1%s", strrchr(endpoint, ':'));
    else
        snprintf(bound, sizeof bound, "%s", endpoint);
    zmq_setsockopt(door->socket, ZMQ_IPV6, &ipv6, sizeof ipv6);
    if (zmq_bind(door->socket, bound) != 0)
        return fail(error, STATUS_SYSTEM, "cannot listen on %s: %s", endpoint, zmq_strerror(errno));
    zmq_getsockopt(door->socket, ZMQ_LAST_ENDPOINT, bound, &size);
    log_line(LOG_INFO, "listening on %s", bound);
    return true;
}

bool listen_open(struct listeners *listeners, struct door *door, const struct config *config,
                 struct error *error) {
    umask(S_IRWXO); /* the sockets are open to the owner and the group */
    for (size_t i = 0; i < json_array_size(config->listen); i++) {
        const char *text = json_string_value(json_array_get(config->listen, i));
        if (has_prefix(text, "ipc://")) {
            struct unix_endpoint *endpoint = &listeners->unix_endpoints[listeners->unix_count];
            snprintf(endpoint->path, sizeof endpoint->path, "%s", text + SCHEME_LENGTH);
            if (!claim_path(endpoint, error))
                return false;
            listeners->unix_count++;
            if (!listen_for_rings(endpoint, error))
                return false;
        }
        if (!bind_door(door, text, error))
            return false;
    }
    return true;
}

void listen_close(struct listeners *listeners) {
    while (listeners->unix_count > 0) {
        const struct unix_endpoint *endpoint = &listeners->unix_endpoints[--listeners->unix_count];
        unlink(endpoint->path);
        unlink(address_of(endpoint, RING_SOCKET_SUFFIX).sun_path);
        unlink(address_of(endpoint, LOCK_SUFFIX).sun_path);
        close(endpoint->ring_fd);
        close(endpoint->lock_fd);
    }
}
