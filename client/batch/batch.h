/* Many scans in files, each to a volume of its own. */
#pragma once

#include "client/batch/report.h"
#include "client/recon/upload.h"

#define USUAL_LANES 2
#define MOST_LANES 8

enum { STAGE_ALL, STAGE_LIST, STAGE_RANGES, STAGE_VOLUMES, STAGE_REPORT };

struct batch_options {
    char output[PATH_MAX], table[PATH_MAX], mask_from[PATH_MAX];
    struct sink_options sink; /* `force` has all the batch's own outputs made again */
    bool watch, one_range, quiet;
    int64_t lanes;
    double settle_s, reconnect_s;
    int stage;
    struct interval known_range; /* of one_range, for a scan that is made on its own; or NaN */
};

enum item_state {
    ITEM_NEW,     /* not yet examined */
    ITEM_PENDING, /* to be made */
    ITEM_DONE,
    ITEM_FAILED,
    ITEM_IGNORED /* it is no scan after all */
};

/* One scan. */
struct item {
    char *path, *name, *output;
    json_t *row; /* of the table, or NULL */
    enum item_state state;
    struct error *failure; /* NULL unless it has failed */
    bool is_told;          /* the failure is in the report */

    bool is_written;   /* by this run */
    bool is_in_ledger; /* its volume's entry is */
    bool is_retried;   /* after the daemon was lost */

    bool is_only_flats, takes_one_range;
    struct fingerprint fingerprint;
    uint64_t files;    /* a hash of their sizes and times, when it was examined */
    uint64_t settings; /* and one of its settings */
    double pixels;
    int64_t pool_bytes, slice_bytes;
    struct interval own_range; /* for one_range; NaN until it is known */

    /* For watching. */
    bool has_many_files, has_run;
    uint64_t glance;
    double looked_at;
};

struct batch {
    /* The caller sets these. */
    struct batch_options options;
    char **operands;
    int operand_count;
    const struct upload *flags; /* of the daemon, and settings_from */
    json_t *typed_options, *typed_settings;
    const struct listener *listener;
    void (*say)(const char *format, ...) __attribute__((format(printf, 1, 2)));

    json_t *rows, *known;
    json_t *used; /* an object named after the files and folders that scans use, besides their own */
    struct item *items;
    int64_t count;
    struct interval range; /* of one_range, or NaN */
    struct report report;
    bool report_is_stale;

    struct upload *connection; /* only its client, and the pool that was asked for; or NULL */
};

/* Ends with false if any scan failed. */
bool batch_run(struct batch *batch, struct error *error);
/* After the stage `list`: a new object with its scans, and the range so far. */
json_t *batch_describe(const struct batch *batch);
void batch_close(struct batch *batch);
