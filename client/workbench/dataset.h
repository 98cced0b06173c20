/* Something that is open in the workbench, and that pictures are drawn of. */
#pragma once

#include "client/recon/image.h"
#include "client/recon/tuner.h"
#include "client/workbench/address.h"
#include "client/workbench/choices.h"

/* The first four are the cuts. */
enum { VIEW_PROJECTION = CUT_VOLUME + 1, VIEW_SINOGRAM };

/* A request for a picture. */
struct wish {
    char path[PATH_MAX];
    bool is_volume;
    int64_t scan; /* in place of a path, the id of one that the daemon has; or -1 */
    json_t *settings, *options;
    int view;
    int64_t position, time, max_size;
    char channel[MAX_NAME_BYTES + 1]; /* a request cancels the earlier ones that name the same */
};
extern const struct field wish_fields[];

struct dataset {
    struct listener listener; /* first, so that it is this */
    const struct dataset_kind *kind;
    struct address *address;
    char path[PATH_MAX];
    int64_t scan;
    void *own; /* the kind's; starts zeroed */

    /* Any thread may read these. */
    _Atomic double progress,
        loaded; /* shares of the picture in hand, and of a scan on its way to the daemon */
    _Atomic int whole_state;

    /* The rest is datasets.c's. */
    struct dataset *next;
    pthread_mutex_t lock;
    const atomic_bool *is_cancelled; /* the request in hand */
    int users;
    double used_at_s;
    json_t *stamped_files;
    uint64_t stamp;
};

/* One thread at a time calls these. */
struct dataset_kind {
    size_t own_bytes;
    /* Returns what there is to say of the image, as a new object; or NULL. */
    json_t *(*draw)(struct dataset *dataset, const struct wish *wish, const struct choices *choices,
                    struct image *image, struct error *error);
    void (*tend)(struct dataset *dataset, double idle_s); /* now and then, between pictures; may be NULL */
    void (*close)(struct dataset *dataset);
    json_t *(*files)(
        const struct dataset *dataset); /* that it has open, lent; may be NULL, as may the list */
};
extern const struct dataset_kind scan_file_kind, volume_file_kind, live_scan_kind;

/* ---- For the kinds */

/* Gathers a job's slices in an image. */
struct painting {
    struct dataset *dataset;
    struct image *image;
    int64_t longest, first_slice, done;
};
struct cut_reader painting_reader(struct painting *painting, struct dataset *dataset, const struct wish *wish,
                                  struct image *image);
/* Sets the settings by which a job makes float32. */
void painting_choose_type(json_t *values);
/* Makes a cut's report say where the cut lies, and what the settings of the whole volume are. */
void painting_describe(json_t *report, const struct cut *cut, const struct extent *extent);

static inline int64_t wish_longest_side(const struct wish *wish) {
    return wish->view == CUT_VOLUME ? min64(wish->max_size, CUT_VOLUME_SIDE) : wish->max_size;
}
