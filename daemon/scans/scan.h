/* Scans: their memory, their state, and what of them is ready. */
#pragma once

#include "daemon/clients/client.h"

enum scan_state { SCAN_OPEN, SCAN_ENDED, SCAN_ABORTED };

struct scan {
    struct scan *next;
    int64_t id;
    char name[MAX_NAME_BYTES + 1], source[MAX_NAME_BYTES + 1];
    char token[SESSION_TOKEN_LENGTH + 1]; /* random, or its opener's: a repeated open_scan finds it by that */
    int kind, content;
    bool is_private; /* only its opener has use for it, and it ends with that session */
    struct scan_shape shape;
    struct settings settings; /* its jobs' defaults */
    json_t *metadata;
    json_t *warnings;                  /* its sender's. Its jobs share them */
    struct stack *stacks[STACK_COUNT]; /* NULL where it has none */
    bool borrows[STACK_COUNT], has_angles;

    enum scan_state state;
    struct error abort_reason;
    bool deleted;     /* it is only waiting to be freed */
    bool was_deleted; /* by a client */
    bool settled;     /* it is no longer open, and its last chunk is stored */

    struct client *producer; /* who opened it; NULL once that client is gone */
    struct range told_window;
    double idle_s, fed_at;

    int copies; /* chunks being stored */
    int holds;  /* jobs and others that have not finished with it: it does not give way, nor is it freed */
    int claims; /* of watchers */
    bool had_job, was_claimed;
    uint64_t stored_signature; /* of its record in the state; 0 if it has none */
    bool is_copy;              /* of a rolling scan's frames, for one job */
    int64_t revision;          /* rises when its angles or shifts are replaced */

    struct center center;                    /* the automatic one; its column is NaN until it is found */
    struct range center_rows, center_frames; /* that it was found from */
    int64_t center_excluded;                 /* of those frames */
    int64_t center_key;                      /* of the settings that it was found with: see job.c */
    struct job *center_finder;

    struct look look;               /* the latest, for later jobs */
    json_t *look_key;               /* what it depends on; or NULL */
    struct calibration calibration; /* likewise */
    json_t *calibration_notes;      /* its key and its shifts; or NULL */
};

/* Makes room by letting ended scans give way, and adds their ids to `evicted`. */
struct scan *scan_create(struct server *server, const struct open_scan_request *request,
                         struct client *producer, json_t *evicted, struct error *error);
struct scan *scan_find(struct server *server, int64_t id, struct error *error);

/* Whether it is what views, watchers and a search for the newest scan are after. */
static inline bool scan_is_acquisition(const struct scan *scan) {
    return !scan->deleted && !scan->is_copy && !scan->is_private && scan->content == CONTENT_PROJECTIONS;
}

void scan_end(struct scan *scan);
void scan_abort(struct scan *scan, const struct error *reason);
/* Its jobs fail, and its memory comes back once they have stopped. */
void scan_delete(struct scan *scan);
bool scan_check_open(const struct scan *scan, struct error *error);

/* Its last chunk is stored: jobs, also on scans that borrow its flats, wait for no more. */
void scan_settle(struct server *server, struct scan *scan);
/* Tells the jobs that read this stack that these rows may have become ready. */
void scans_notice_rows(struct server *server, const struct stack *stack, struct range rows);
/* Whether all that the recipe reads of these rows is there, or will never come. */
bool scan_rows_are_ready(const struct scan *scan, const struct recipe *recipe, struct range rows);
/* Moves a streamed scan's window after its jobs, and tells the producer. */
void scan_follow_jobs(struct server *server, struct scan *scan);

/* Of the settings' frames whose angles are known, or only of those that have also begun to arrive and are
 * not excluded. */
struct arc scan_arc(const struct scan *scan, const struct settings *settings, bool arrived);
/* With its motion, which lasts until the scan changes. */
struct scan_shape scan_planned_shape(const struct scan *scan);
/* Rises with whatever makes its filtered frames stale. */
int64_t scan_revision(const struct scan *scan);
/* Says in an order where the scan lies in the pool. */
void scan_place_order(const struct scan *scan, struct order *order);

json_t *scan_describe(const struct scan *scan);
/* With its settings, its metadata, and which frames are whole. */
json_t *scan_describe_fully(const struct scan *scan);
/* Of one that is gone. */
json_t *scan_describe_lost(int64_t id, const char *name);
void scans_advance(struct server *server);
