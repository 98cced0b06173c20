/* Runs one function on several threads, for the benchmarks. A benchmark that fails just ends. */
#pragma once

#include <pthread.h>
#include <stdlib.h>

#include "proto/flags.h"

#define MOST_THREADS 128

static inline void require(bool ok, const char *why) {
    if (!ok) {
        fprintf(stderr, "%s\n", why);
        _Exit(EXIT_FAILURE);
    }
}

struct hand {
    void (*work)(void *context, int index, int count);
    void *context;
    int index, count;
    pthread_t thread;
};

static inline void *hand_run(void *argument) {
    const struct hand *hand = argument;
    hand->work(hand->context, hand->index, hand->count);
    return NULL;
}

/* Returns the seconds until the last thread is done. */
static inline double together(int64_t count, void (*work)(void *, int, int), void *context) {
    struct hand hands[MOST_THREADS];
    const double start = now_s();
    for (int i = 0; i < count; i++) {
        hands[i] = (struct hand){work, context, i, (int)count, 0};
        require(pthread_create(&hands[i].thread, NULL, hand_run, &hands[i]) == 0, "cannot start a thread");
    }
    for (int i = 0; i < count; i++)
        pthread_join(hands[i].thread, NULL);
    return now_s() - start;
}

static inline void parse_options(const struct field *table, void *options, int argc, char **argv) {
    static struct flag_group groups[2];
    struct command_line line = {.groups = groups};
    struct error error;
    groups[0] = (struct flag_group){"Options:", table, options, NULL};
    require(flags_parse(&line, argc, argv, &error), error.text);
    if (line.wants_help) {
        flags_print_help(&line, stdout);
        exit(EXIT_SUCCESS);
    }
}
