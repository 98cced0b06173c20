/* Stacks, scans, sources and watchers as JSON, and back. Everything is stored by its name, and a field that a
 * record lacks has its default. So a release that adds a field, a setting or an array reads earlier records.
 */
#pragma once

#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"

/* The stacks that have been read so far, which later records may share. */
struct restoration {
    struct server *server;
    int64_t file_bytes[2]; /* that each area had when the daemon started */
    struct restored_stack {
        struct restored_stack *next;
        struct stack *stack; /* of which it is a user */
        json_t *arrays;      /* as they were stored, if that is not as they are kept today */
    } * stacks;
};

/* Each member of the object is a stack's name. */
json_t *stacks_to_record(struct pool *pool, struct stack *const stacks[STACK_COUNT]);
/* After a failure, the caller still releases `stacks`. With STATUS_NO_MEMORY, one lies beyond a pool that has
 * shrunk. */
bool stacks_from_record(struct restoration *restoration, json_t *record, struct stack *stacks[STACK_COUNT],
                        struct error *error);
/* Once all stacks have their places: gives those of an earlier release today's arrays. One that finds no room
 * for them is left with no frames. */
void stacks_upgrade(struct restoration *restoration);
void stacks_finish(struct restoration *restoration);

json_t *scan_to_record(struct pool *pool, const struct scan *scan);
json_t *source_to_record(struct pool *pool, const struct source *source);
json_t *watcher_to_record(const struct server *server, const struct watcher *watcher);

/* Each adds it to the server. Scans go first, by rising id. */
bool scan_from_record(struct restoration *restoration, json_t *record, struct error *error);
bool source_from_record(struct restoration *restoration, json_t *record, struct error *error);
/* `cause` is why any of its scans that are not there are lost. */
bool watcher_from_record(struct server *server, json_t *record, const char *cause, struct error *error);
