/* Sources: senders that name themselves, so that they find their newest scan and their flats again after a
 * restart. A source outlasts its scans, and keeps its newest whole flats and darks in the pool. */
#pragma once

#include "daemon/scans/scan.h"

#define MOST_SOURCES 64

struct source {
    struct source *next;
    char name[MAX_NAME_BYTES + 1];
    int64_t newest_scan;
    json_t *last_seen;                 /* that scan's description, once it is gone */
    int64_t flats_scan;                /* the id by which they are borrowed; 0 without any */
    int64_t flats_seen;                /* the newest scan that has them */
    struct stack *stacks[STACK_COUNT]; /* never projections */
    json_t *tuning;                    /* settings that override those of its new scans; or NULL */
};

/* Forgets the one that has been quiet for longest, if there are too many. */
struct source *source_create(struct server *server, const char *name);
struct source *source_find(const struct server *server, const char *name);
/* The source whose flats and darks go by the id of this scan, or NULL. */
struct source *source_lending(const struct server *server, int64_t scan_id);

/* Each does nothing for a scan that has no source. */
void source_note_opened(struct server *server, const struct scan *scan);
void source_note_flats(struct server *server, const struct scan *scan);
void source_note_gone(struct server *server, const struct scan *scan);
void source_apply_tuning(const struct server *server, struct scan *scan);

/* Replaces its tuning. The settings may be NULL or empty. They must suit its newest scan, if that is there.
 */
bool source_tune(struct server *server, struct source *source, json_t *settings, struct error *error);
/* A new object with each tuning, under its source's name. */
json_t *sources_describe_tuning(const struct server *server);

/* What resume_scan says of the source's newest scan. */
json_t *source_describe(struct server *server, struct source *source);

void source_drop_flats(struct server *server, struct source *source);
void sources_free(struct server *server);
