/* The main function of a benchmark that takes its own options and any settings. */
#pragma once

#include <stdlib.h>

#include "proto/flags.h"
#include "proto/settings.h"

/* `changes` has the settings that were typed. */
typedef bool benchmark(void *options, json_t *changes, struct error *error);

static inline int bench_main(benchmark *measure, const struct field *fields, void *options, int argc,
                             char **argv) {
    struct settings settings;
    struct flag_group groups[] = {
        {"Options:", fields, options, NULL}, {"Settings:", settings_table, &settings, NULL}, {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    bool ok = flags_parse(&line, argc, argv, &error);
    if (ok && line.wants_help)
        flags_print_help(&line, stdout);
    else
        ok = ok && measure(options, groups[1].given, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.text);
    flags_free(&line);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
