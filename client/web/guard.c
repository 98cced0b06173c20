#include "client/web/guard.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_HOST 255

/* A site can point a name of its own at this machine, and so become the same origin. It cannot do that with
 * an address, or with our names. The port is left aside, because tunnels change it. */
static bool is_our_host(const char *host, const json_t *names) {
    char name[MAX_HOST + 1], own[HOST_NAME_MAX + 1];
    struct in6_addr address;
    const bool bracketed = host[0] == '[';
    const size_t length = strcspn(host + bracketed, bracketed ? "]" : ":");
    const char *port = host + bracketed + length;
    if (length > MAX_HOST || (bracketed && *port++ != ']') ||
        (port[0] && (port[0] != ':' || port[1 + strspn(port + 1, "0123456789")])))
        return false;
    snprintf(name, sizeof name, "%.*s", (int)length, host + bracketed);
    if (inet_pton(bracketed ? AF_INET6 : AF_INET, name, &address) == 1 || strcasecmp(name, "localhost") == 0)
        return true;
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcasecmp(name, json_string_value(json_array_get(names, i))) == 0)
            return true;
    return gethostname(own, sizeof own) == 0 && strcasecmp(name, own) == 0;
}

static bool is_origin_of(const char *origin, const char *scheme, const char *host) {
    return strncmp(origin, scheme, strlen(scheme)) == 0 && strcasecmp(origin + strlen(scheme), host) == 0;
}

bool guard_admits(const struct visit *visit, const json_t *names, struct error *error) {
    if (!visit->host || !is_our_host(visit->host, names))
        return fail(
            error, STATUS_DENIED,
            "this server does not go by that name: use its address, or start it with --allow-host NAME");
    const bool foreign_origin = visit->origin && !is_origin_of(visit->origin, "http://", visit->host) &&
                                !is_origin_of(visit->origin, "https://", visit->host);
    /* Images and scripts are fetched with no Origin. */
    const bool foreign_site = visit->fetch_site && strcmp(visit->fetch_site, "same-origin") != 0 &&
                              strcmp(visit->fetch_site, "none") != 0;
    if (foreign_origin || (foreign_site && !visit->opens_page))
        return fail(error, STATUS_DENIED, "requests from other sites' pages are refused");
    return true;
}
