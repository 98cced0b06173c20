/* What the report knows of each output: a small JSON file in a hidden folder beside it. Several programs may
 * keep one ledger at once. It is only for the report, so a lost entry costs no volume. */
#pragma once

#include "client/formats/sink.h"

#define LEDGER_VERSION 1
#define LEDGER_FOLDER ".tomod-report"

struct ledger {
    char folder[PATH_MAX]; /* of the report, with a slash after it */
};

/* What an entry is about. The input may be NULL. */
struct subject {
    const char *name, *input, *output;
};

/* For the outputs of this pattern. */
void ledger_init(struct ledger *ledger, const char *pattern);

/* `sink` is finished, and may be a probe. `seconds` may be NaN. */
bool ledger_note_volume(const struct ledger *ledger, struct subject subject, struct sink *sink,
                        double seconds, struct error *error);
bool ledger_note_failure(const struct ledger *ledger, struct subject subject, const char *reason,
                         struct error *error);

void ledger_forget_failure(const struct ledger *ledger, struct subject subject);

/* `kind` is LEDGER_ENTRY, or another suffix for a note of the caller's own. */
#define LEDGER_ENTRY ".json"
/* Takes over the note. */
bool ledger_store(const struct ledger *ledger, const char *output, const char *kind, json_t *note,
                  struct error *error);
/* These return a new object, or NULL. The second takes a name from ledger_list. */
json_t *ledger_find(const struct ledger *ledger, const char *output, const char *kind);
json_t *ledger_read(const struct ledger *ledger, const char *file);
json_t *ledger_find_failure(const struct ledger *ledger, struct subject subject);

/* A new array with the entries' files. */
json_t *ledger_list(const struct ledger *ledger);
/* Whether its volume is still there, or after a failure its input. */
bool ledger_entry_holds(const struct ledger *ledger, const json_t *entry);
