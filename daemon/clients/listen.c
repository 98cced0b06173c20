#include "daemon/clients/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/clients/access.h"
#include "daemon/log.h"
#include "daemon/service/activation.h"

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

/* Each once, and systemd's first. */
static json_t *list_endpoints(const struct config *config, const struct activation *activation) {
    json_t *endpoints = json_array();
    for (int i = 0; i < activation->count; i++)
        if (!activation->sockets[i].for_rings)
            json_array_append_new(endpoints, json_string_nocheck(activation->sockets[i].endpoint));
    for (size_t i = 0; i < json_array_size(config->listen); i++)
        if (!activation_get(activation, json_string_value(json_array_get(config->listen, i)), false))
            json_array_append(endpoints, json_array_get(config->listen, i));
    const char *folder = getenv("RUNTIME_DIRECTORY");
    char fallback[MAX_PATH_BYTES + 32] = "ipc://" DEFAULT_SOCKET;
    if (folder)
        snprintf(fallback, sizeof fallback, "ipc://%s/tomod.sock", folder);
    if (json_array_size(endpoints) == 0)
        json_array_append_new(endpoints, json_string_nocheck(fallback));
    return endpoints;
}

/* ZeroMQ would wrap a larger port round. Two texts without a comma between them reach here as one. */
static bool ends_with_port(const char *address) {
    const char *colon = strrchr(address, ':');
    if (!colon || strchr(address, '/'))
        return false;
    char *rest;
    const unsigned long port = strtoul(colon + 1, &rest, 10);
    return strcmp(colon, ":*") == 0 || (rest > colon + 1 && !*rest && port <= UINT16_MAX);
}

static bool check_endpoint(const struct config *config, const char *endpoint, int *unix_count,
                           struct error *error) {
    const size_t longest_path = sizeof(((struct unix_endpoint *)0)->path) - 1;
    const bool local = has_prefix(endpoint, "ipc://");
    if (!local && !has_prefix(endpoint, "tcp://"))
        return fail(error, STATUS_INVALID, "listen must be ipc://PATH or tcp://ADDRESS:PORT, not '%s'",
                    endpoint);
    const char *address = endpoint + SCHEME_LENGTH;
    if (!local && !ends_with_port(address))
        return fail(error, STATUS_INVALID, "listen needs one ADDRESS:PORT, with a port up to %d, not '%s'",
                    UINT16_MAX, endpoint);
    /* Anyone may reach an abstract socket. */
    if (local && (strchr("@*", address[0]) || strlen(address) > longest_path))
        return fail(error, STATUS_INVALID, "listen needs a file's path of at most %zu bytes, not '%s'",
                    longest_path, address);
    if (local && ++*unix_count > MAX_UNIX_ENDPOINTS)
        return fail(error, STATUS_INVALID, "listen may have at most %d Unix sockets", MAX_UNIX_ENDPOINTS);
    return local || is_loopback(address) || config->key_file[0] || config->insecure ||
           fail(error, STATUS_INVALID,
                "%s is open to other machines: make keys with `tomoctl keygen` and set key_file and "
                "client_keys, "
                "or listen on tcp://127.0.0.1:PORT, or set insecure = true if the network is trusted",
                endpoint);
}

bool listen_check(const struct config *config, struct error *error) {
    struct activation activation;
    if (!activation_find(&activation, error))
        return false;
    json_t *endpoints = list_endpoints(config, &activation);
    int unix_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(endpoints); i++)
        ok = check_endpoint(config, json_string_value(json_array_get(endpoints, i)), &unix_count, error);
    json_decref(endpoints);
    return ok;
}

static struct sockaddr_un address_of(const struct unix_endpoint *endpoint, const char *suffix) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s%s", endpoint->path, suffix);
    return address;
}

/* A socket unit holds no lock. */
static bool is_listened_on(const struct unix_endpoint *endpoint) {
    const struct sockaddr_un address = address_of(endpoint, "");
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool answers =
        connect(fd, (const struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN;
    close(fd);
    return answers;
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
    if (flock(endpoint->lock_fd, LOCK_EX | LOCK_NB) == 0 && !is_listened_on(endpoint))
        return true;
    close(endpoint->lock_fd);
    return fail(error, STATUS_STATE, "another tomod already listens on %s", endpoint->path);
}

/* Whoever may open the endpoint may open its ring socket, and nobody else. */
static bool copy_permissions(const char *from, const char *to) {
    struct stat wanted;
    return stat(from, &wanted) == 0 &&
           chown(to, wanted.st_uid == 0 ? (uid_t)-1 : wanted.st_uid, wanted.st_gid) == 0 &&
           chmod(to, wanted.st_mode & ACCESSPERMS) == 0;
}

static bool listen_for_rings(struct unix_endpoint *endpoint, const struct activation *activation,
                             struct error *error) {
    const struct sockaddr_un address = address_of(endpoint, RING_SOCKET_SUFFIX);
    const bool is_systemds = endpoint->lock_fd < 0;
    char name[sizeof address.sun_path + SCHEME_LENGTH];
    snprintf(name, sizeof name, "ipc://%s", address.sun_path);
    const struct handed_socket *handed = activation_get(activation, name, true);
    if (handed) {
        endpoint->ring_fd = handed->fd;
        return activation_prepare(handed, error);
    }
    unlink(address.sun_path);
    endpoint->made_ring_socket = true;
    endpoint->ring_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return (bind(endpoint->ring_fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
            (!is_systemds || copy_permissions(endpoint->path, address.sun_path)) &&
            listen(endpoint->ring_fd, SOMAXCONN) == 0) ||
           fail(error, STATUS_SYSTEM, "cannot listen on %s: %m%s", address.sun_path,
                is_systemds ? "; add it to the socket unit as a ListenSequentialPacket" : "");
}

/* `fd` already listens there, unless it is -1. */
static bool bind_door(struct door *door, const char *endpoint, int fd, struct error *error) {
    char bound[512];
    size_t size = sizeof bound;
    const int ipv6 = has_prefix(endpoint, "tcp://[");
    /* ZeroMQ resolves no names when it binds. */
    if (has_prefix(endpoint, "tcp://localhost:"))
        snprintf(bound, sizeof bound, "tcp://127.0.0.1%s", strrchr(endpoint, ':'));
    else
        snprintf(bound, sizeof bound, "%s", endpoint);
    zmq_setsockopt(door->socket, ZMQ_IPV6, &ipv6, sizeof ipv6);
    zmq_setsockopt(door->socket, ZMQ_USE_FD, &fd, sizeof fd);
    if (zmq_bind(door->socket, bound) != 0)
        return fail(error, STATUS_SYSTEM, "cannot listen on %s: %s", endpoint, zmq_strerror(errno));
    zmq_getsockopt(door->socket, ZMQ_LAST_ENDPOINT, bound, &size);
    log_line(LOG_INFO, "listening on %s", bound);
    return true;
}

static bool add_unix_endpoint(struct listeners *listeners, const char *text,
                              const struct activation *activation, struct error *error) {
    struct unix_endpoint *endpoint = &listeners->unix_endpoints[listeners->unix_count];
    *endpoint = (struct unix_endpoint){.lock_fd = -1, .ring_fd = -1};
    snprintf(endpoint->path, sizeof endpoint->path, "%s", text + SCHEME_LENGTH);
    if (!activation_get(activation, text, false) && !claim_path(endpoint, error))
        return false;
    listeners->unix_count++;
    return listen_for_rings(endpoint, activation, error);
}

bool listen_open(struct listeners *listeners, struct door *door, const struct config *config,
                 struct error *error) {
    struct activation activation;
    if (!activation_find(&activation, error))
        return false;
    umask(S_IRWXO); /* the sockets are open to the owner and the group */
    json_t *endpoints = list_endpoints(config, &activation);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(endpoints); i++) {
        const char *text = json_string_value(json_array_get(endpoints, i));
        const struct handed_socket *handed = activation_get(&activation, text, false);
        const bool local = has_prefix(text, "ipc://");
        ok = (!handed || activation_prepare(handed, error)) &&
             (!local || add_unix_endpoint(listeners, text, &activation, error)) &&
             access_guard(door, config, !local && config->key_file[0], error) &&
             bind_door(door, text, handed ? handed->fd : -1, error);
    }
    json_decref(endpoints);
    if (ok && config->key_file[0])
        log_line(LOG_INFO, "TCP takes listed keys only; the daemon's public key is %s", config->keys.public);
    return ok;
}

void listen_close(struct listeners *listeners) {
    while (listeners->unix_count > 0) {
        const struct unix_endpoint *endpoint = &listeners->unix_endpoints[--listeners->unix_count];
        if (endpoint->made_ring_socket)
            unlink(address_of(endpoint, RING_SOCKET_SUFFIX).sun_path);
        close(endpoint->ring_fd);
        if (endpoint->lock_fd >= 0) {
            unlink(endpoint->path);
            unlink(address_of(endpoint, LOCK_SUFFIX).sun_path);
            close(endpoint->lock_fd);
        }
    }
}
