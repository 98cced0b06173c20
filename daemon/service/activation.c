#include "daemon/service/activation.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

static bool describe(struct handed_socket *handed, int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address = {.room = {0}};
    socklen_t size = sizeof address;
    char host[64], port[8];
    *handed = (struct handed_socket){fd, sd_is_socket(fd, AF_UNIX, SOCK_SEQPACKET, -1) > 0, ""};
    if ((!handed->for_rings && sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, -1) <= 0) ||
        getsockname(fd, &address.any, &size) != 0)
        return false;
    if (address.any.sa_family == AF_UNIX) {
        if (!address.local.sun_path[0])
            address.local.sun_path[0] = '@';
        snprintf(handed->endpoint, sizeof handed->endpoint, "ipc://%.*s", (int)sizeof address.local.sun_path,
                 address.local.sun_path);
        return true;
    }
    if (getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return false;
    snprintf(handed->endpoint, sizeof handed->endpoint,
             address.any.sa_family == AF_INET6 ? "tcp://[%s]:%s" : "tcp://%s:%s", host, port);
    return true;
}

bool activation_find(struct activation *activation, struct error *error) {
    activation->count = sd_listen_fds(0);
    if (activation->count < 0)
        return fail(error, STATUS_SYSTEM, "cannot take systemd's sockets: %s", strerror(-activation->count));
    if (activation->count > MAX_HANDED_SOCKETS)
        return fail(error, STATUS_LIMIT, "the socket unit may have at most %d sockets", MAX_HANDED_SOCKETS);
    for (int i = 0; i < activation->count; i++)
        if (!describe(&activation->sockets[i], SD_LISTEN_FDS_START + i))
            return fail(error, STATUS_INVALID,
                        "socket %d of the socket unit is neither a ListenStream nor a ListenSequentialPacket",
                        i + 1);
    return true;
}

const struct handed_socket *activation_get(const struct activation *activation, const char *endpoint,
                                           bool for_rings) {
    for (const struct handed_socket *at = activation->sockets; at < activation->sockets + activation->count;
         at++)
        if (at->for_rings == for_rings && strcmp(at->endpoint, endpoint) == 0)
            return at;
    return NULL;
}

bool activation_prepare(const struct handed_socket *handed, struct error *error) {
    if (sd_is_socket(handed->fd, AF_UNSPEC, 0, 1) <= 0)
        return fail(error, STATUS_INVALID, "%s does not listen: the socket unit needs Accept=no",
                    handed->endpoint);
    return fcntl(handed->fd, F_SETFL, O_NONBLOCK) == 0 ||
           fail(error, STATUS_SYSTEM, "cannot use %s: %m", handed->endpoint);
}
