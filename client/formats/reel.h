/* A reel is a three-dimensional array of pixels in files: an HDF5 dataset, or a sequence of TIFF images.
 * It does not know which of its first two dimensions counts frames, and which rows. */
#pragma once

#include "client/formats/place.h"
#include "proto/message.h"
#include "proto/warnings.h"

#define ORDER_UNSTATED (-1)

/* What the readers note on their way. */
struct findings {
    json_t *files;    /* the path of every file that is read, which need not be UTF-8 */
    json_t *warnings; /* from warnings_new */
};
void findings_add_file(struct findings *findings, const char *path);

/* It begins one allocation, with its format's own members after it. */
struct reel {
    char name[256];
    int64_t shape[3];
    int64_t block[2]; /* how much of the first two dimensions is decompressed at once */
    int pixel_type, order;
    bool is_unwritten; /* it has a shape, but no pixels were ever stored */

    /* Fills `out` with touching lines. Several threads may call it at once. */
    bool (*read)(const struct reel *reel, struct range outer, struct range inner, void *out,
                 struct error *error);
    void (*release)(struct reel *reel); /* all but the allocation itself; may be NULL */
    struct reel *next;
};

/* These return NULL on failure. A two-dimensional dataset is like a single image. */
struct reel *hdf5_reel_open(const struct place *place, struct findings *findings, struct error *error);
struct reel *hdf5_volume_reel_open(const struct place *place, struct findings *findings, struct error *error);
struct reel *tiff_reel_open(const json_t *paths, struct findings *findings, struct error *error);
struct reel *constant_reel_open(int64_t rows, int64_t columns, float value, struct error *error);
/* Closes those that follow it too. */
void reel_close(struct reel *reel);

/* Whether its first and last images hold nothing but zeros. */
bool reel_is_blank(const struct reel *reel, bool *blank, struct error *error);
