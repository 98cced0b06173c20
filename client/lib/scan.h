/* A handle on one of the daemon's scans. */
#pragma once

#include "client/lib/client.h"

#define SCAN_IS_LOST "the scan is lost: the daemon has restarted, and did not keep its state"

struct tomod_scan {
    struct tomod_scan *next;
    tomod_client *client;
    int64_t id, epoch_number;
    char name[MAX_NAME_BYTES + 1];
    json_t *description; /* from when the handle was made */
    bool is_rolling;
    bool is_fed_here; /* this client is its producer, which it says again in each new session */
    bool watched;     /* the daemon keeps it until the handle is closed */
    bool is_put_off;  /* or even after that */
    tomod_scan_shape shape;
    int64_t window_rows;
    int64_t end_row; /* rows from here on must wait; only the scan's opener hears the window move */
    int64_t parcels_sent;
    struct error failure; /* the first refusal of a chunk, or why the scan was aborted */
};

/* Adds an array to a request. Fails if a number is not finite. */
bool add_numbers(json_t *request, const char *name, const double *numbers, int64_t count,
                 struct error *error);

/* Takes over the request. Leaves *out as it is if the reply names no scan. */
bool scan_make_handle(tomod_scan **out, tomod_client *client, json_t *request, const double *poses,
                      struct error *error);
/* Has the daemon forget a watcher whose name the library made up. */
void watch_end(tomod_client *client);

/* These need the client's mutex. */
void scan_free_handle(tomod_scan *scan);
void watch_reopen(tomod_client *client, bool is_new_epoch);
bool scan_is_sound(const tomod_scan *scan, struct error *error);
void scans_take_event(tomod_client *client, const json_t *event);
/* In a new session. */
void scans_reopen(tomod_client *client);
