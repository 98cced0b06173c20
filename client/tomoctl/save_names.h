/* Where `tomoctl save` writes a scan. */
#pragma once

#include "client/formats/sink.h"
#include "proto/limits.h"

struct saved_scan {
    int64_t id;
    char name[MAX_NAME_BYTES + 1], token[SESSION_TOKEN_LENGTH + 1];
    int64_t window; /* of a ring's series; else -1 */
};

struct output_pattern {
    char text[PATH_MAX];
    struct sink_options sink;
};

/* The first path for the scan that is free, or may be replaced. */
bool pattern_choose_path(const struct output_pattern *pattern, const struct saved_scan *scan,
                         char path[PATH_MAX], struct error *error);
/* If the scan has an output already, as when a save died just after it had written one: its record, as a new
 * object. */
json_t *pattern_find_output(const struct output_pattern *pattern, const struct saved_scan *scan,
                            char path[PATH_MAX]);
/* What the daemon knows a save by: the same for every way to spell the pattern's folder. A new string, or
 * NULL. */
char *pattern_watcher_name(const struct output_pattern *pattern);
