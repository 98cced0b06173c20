/* Reaching a daemon, and calling libtomod. */
#pragma once

#include <limits.h>
#include <stdlib.h>
#include <tomod.h>

#include "proto/fields.h"

/* The flags that say how to reach the daemon. */
struct server_options {
    char server[512], key_file[PATH_MAX], server_key[256];
    int64_t connections;
    double timeout_s;
};
extern const struct field server_fields[];

/* `options` may be NULL; it gets the flags' values. */
bool server_connect(tomod_client **out, const struct server_options *server, tomod_options *options,
                    struct error *error);

/* These are libtomod's, but no part of its API. */
const char *tomodx_endpoint(const tomod_client *client);
int tomodx_is_private(const tomod_client *client);

/* Copies flags that were typed, or other JSON of texts and numbers, into the library's options. */
bool options_add(tomod_options *options, json_t *values, struct error *error);

/* Makes a library call in a function that has an `error`: LIBRARY(tomod_scan_end, scan, 1000). */
#define LIBRARY(function, ...) library_ok(function(__VA_ARGS__, library_error()), error)
tomod_error *library_error(void);
bool library_ok(tomod_status status, struct error *error);

/* `values` are settings, as for options_add. NULL on failure. */
tomod_job *library_open_job(tomod_scan *scan, json_t *values, struct error *error);

/* New objects, or NULL. */
json_t *library_report(tomod_job *job, struct error *error);
json_t *library_description(const tomod_scan *scan, struct error *error);
json_t *library_status(tomod_client *client, struct error *error);
