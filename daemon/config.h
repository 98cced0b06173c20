/* The daemon's configuration. Each key of the file is also a flag, and the flag wins. */
#pragma once

#include "gpu/channel.h"
#include "proto/keys.h"

#define MAX_PATH_BYTES 4095

struct config {
    json_t *listen;
    char key_file[MAX_PATH_BYTES + 1];
    json_t *client_keys, *read_only_keys;
    bool insecure;
    char devices[2048];
    int64_t memory, slice_memory, gpu_memory, view_memory, ring_limit;
    char state[MAX_PATH_BYTES + 1], spool[MAX_PATH_BYTES + 1];
    int64_t spool_limit;
    json_t *heat_shapes;
    int64_t host_threads, copy_threads, io_threads;
    double client_timeout_s, worker_timeout_s, scan_idle_s, stop_timeout_s, outage_timeout_s;
    int64_t max_clients, max_scans, max_jobs;
    char worker_directory[MAX_PATH_BYTES + 1];

    struct worker_setup setup; /* with heat_shapes parsed */
    struct key_pair keys;      /* from key_file; empty without one */
    json_t *values;            /* owns the arrays above */
};

extern const struct field config_fields[];

/* Reads the file, unless `path` is empty, applies the flags that were typed, and settles what is auto.
 * Call config_free even after a failure. */
bool config_load(struct config *config, const char *path, json_t *flags, struct error *error);
/* Only the first step of that, from a file's text. `path` is for the messages. */
bool config_parse(struct config *config, const char *path, const char *text, struct error *error);
void config_free(struct config *config);

/* Takes from `fresh` what may change while the daemon runs, and logs the changes that need a restart. */
void config_adopt(struct config *config, const struct config *fresh);
/* Whether one of the arrays has the text. */
bool config_lists(const json_t *list, const char *text);
