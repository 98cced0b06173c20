/* The daemon's configuration. Each key of the file is also a flag, and the flag wins. */
#ifndef DAEMON_CONFIG_H
#define DAEMON_CONFIG_H

#include "gpu/channel.h"

#define MAX_PATH_BYTES 4095

struct config {
    json_t *listen; /* never empty */
    bool insecure;
    char devices[2048];
    int64_t memory, slice_memory, gpu_memory, ring_limit;
    json_t *heat_shapes;
    int64_t host_threads, copy_threads, io_threads;
    double client_timeout_s, worker_timeout_s, scan_idle_s;
    int64_t max_clients, max_scans, max_jobs;
    char worker_directory[MAX_PATH_BYTES + 1];

    struct worker_setup setup; /* with heat_shapes parsed */
    json_t *values;            /* owns the arrays above */
};

extern const struct field config_fields[];

/* Reads the file, unless `path` is empty, applies the flags that were typed, and settles what is auto.
 * Call config_free even after a failure. */
bool config_load(struct config *config, const char *path, json_t *flags, struct error *error);
void config_free(struct config *config);

#endif
