#include "client/feed/journal.h"

#include <inttypes.h>
#include <stdarg.h>

#define QUIET_S 10

static const struct {
    const char *name, *label;
} troubles[TROUBLE_COUNT] = {
    [TROUBLE_BAD] = {"bad", "bad messages"},
    [TROUBLE_WRONG_SHAPE] = {"wrong_shape", "frames of the wrong shape"},
    [TROUBLE_REPEATED] = {"repeated", "repeated frames"},
    [TROUBLE_LATE] = {"late", "late frames"},
    [TROUBLE_STRAY] = {"stray", "stray frames"},
    [TROUBLE_MISSING] = {"missing", "missing frames"},
    [TROUBLE_NOT_STORED] = {"not_stored", "frames not stored"},
    [TROUBLE_WAITS] = {"waits", "waits for the daemon"},
    [TROUBLE_DAEMON_CUTS] = {"daemon_cuts", "cuts from the daemon"},
    [TROUBLE_SENDER_CUTS] = {"sender_cuts", "cuts from a sender"},
    [TROUBLE_NO_FLATS] = {"no_flats", "scans without flats or darks"},
    [TROUBLE_BAD_FLATS] = {"bad_flats", "scans with bad flats or darks"},
    [TROUBLE_DOUBTS] = {"doubts", "doubtful cuts"},
    [TROUBLE_BAD_SETTINGS] = {"bad_settings", "scans that the settings do not suit"},
};

static void tell(struct journal *journal, int trouble, bool at_once) {
    struct entry *entry = &journal->entries[trouble];
    if (entry->untold == 0 || (!at_once && now_s() < entry->quiet_until))
        return;
    if (entry->untold == entry->total)
        journal->say("%s: %" PRId64 ": %s", troubles[trouble].label, entry->total, entry->latest);
    else
        journal->say("%s: %" PRId64 " more, %" PRId64 " in all; the latest: %s", troubles[trouble].label,
                     entry->untold, entry->total, entry->latest);
    entry->untold = 0;
    entry->quiet_until = now_s() + QUIET_S;
}

void journal_note(struct journal *journal, enum trouble trouble, int64_t count, const char *format, ...) {
    struct entry *entry = &journal->entries[trouble];
    if (count <= 0)
        return;
    pthread_mutex_lock(&journal->mutex);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(entry->latest, sizeof entry->latest, format, arguments);
    va_end(arguments);
    /* A stream's numbers can claim any count. */
    entry->total += min64(count, INT64_MAX - entry->total);
    entry->untold += min64(count, INT64_MAX - entry->untold);
    tell(journal, (int)trouble, false);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_flush(struct journal *journal, bool everything) {
    pthread_mutex_lock(&journal->mutex);
    for (int i = 0; i < TROUBLE_COUNT; i++)
        tell(journal, i, everything);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_totals(struct journal *journal, json_t *totals) {
    pthread_mutex_lock(&journal->mutex);
    for (int i = 0; i < TROUBLE_COUNT; i++)
        json_object_set_new(totals, troubles[i].name, json_integer(journal->entries[i].total));
    pthread_mutex_unlock(&journal->mutex);
}
