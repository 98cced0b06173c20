/* What the feed tells of trouble: the first of each kind at once, then at most one line in ten seconds with
 * the count, so that a bad stream cannot flood the log. Any thread may call. */
#pragma once

#include <pthread.h>

#include "proto/fields.h"

enum trouble {
    /* These count frames. */
    TROUBLE_BAD,
    TROUBLE_WRONG_SHAPE,
    TROUBLE_REPEATED,
    TROUBLE_LATE,
    TROUBLE_STRAY,
    TROUBLE_MISSING,
    TROUBLE_NOT_STORED,
    /* These count events. */
    TROUBLE_WAITS,
    TROUBLE_DAEMON_CUTS,
    TROUBLE_SENDER_CUTS,
    TROUBLE_NO_FLATS,
    TROUBLE_BAD_FLATS,
    TROUBLE_DOUBTS,
    TROUBLE_BAD_SETTINGS,
    TROUBLE_COUNT
};

typedef void say_function(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct journal {
    say_function *say;
    pthread_mutex_t mutex;
    struct entry {
        int64_t total, untold;
        double quiet_until;
        char latest[640];
    } entries[TROUBLE_COUNT];
};

void journal_note(struct journal *journal, enum trouble trouble, int64_t count, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Tells what has waited long enough, or everything. */
void journal_flush(struct journal *journal, bool everything);
/* Adds each total to an object. */
void journal_totals(struct journal *journal, json_t *totals);
