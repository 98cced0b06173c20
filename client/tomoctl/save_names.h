/* Where `tomoctl save` writes a scan. */
#pragma once

#include "client/formats/sink.h"

/* The member of an output's record that has its scan's token. */
#define TOKEN_IN_RECORD "scan_token"

struct output_pattern {
    char text[PATH_MAX];
    struct sink_options sink;
};

/* The first path for the scan that is free, or may be replaced. */
bool pattern_choose_path(const struct output_pattern *pattern, const char *name, int64_t id,
                         char path[PATH_MAX], struct error *error);
/* Whether the scan has an output already, as when a save died just after it had written one. */
bool pattern_find_output(const struct output_pattern *pattern, const char *name, int64_t id,
                         const char *token, char path[PATH_MAX]);
/* What the daemon knows a save by: the same for every way to spell the pattern's folder. A new string, or
 * NULL. */
char *pattern_watcher_name(const struct output_pattern *pattern);
