/* Keeps other sites' pages from reading or driving this one. */
#pragma once

#include <jansson.h>

#include "proto/error.h"

/* What a request says about where it comes from. An absent header is NULL. */
struct visit {
    const char *host, *origin, *fetch_site;
    bool opens_page; /* a link from anywhere may lead to the page itself */
};

/* `names` is an array of further host names that are this server's, or NULL. */
bool guard_admits(const struct visit *visit, const json_t *names, struct error *error);
