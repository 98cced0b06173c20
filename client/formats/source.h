/* A scan in files, whatever their format. */
#ifndef CLIENT_FORMATS_SOURCE_H
#define CLIENT_FORMATS_SOURCE_H

#include <limits.h>

#include "proto/message.h"

/* What the user says of the input. */
struct source_options {
    char angles[PATH_MAX];
    bool angles_inclusive;
};
extern const struct field source_fields[];

struct source_stack {
    int64_t frames; /* 0 if there are none */
    int pixel_type, order;
    /* Whether reading any row of a frame costs as much as reading all of it, as when it is compressed. */
    bool whole_frames;
};

struct source {
    int64_t rows, columns;
    struct source_stack stacks[STACK_COUNT];
    double *angles_rad; /* one for each projection; NULL, until source_open is done, if the files have none */
    json_t *settings;   /* what the files say, such as pixel_size; flags override it */

    /* Fills `out` with touching lines, in the stack's order. Several threads may call it at once. */
    bool (*read)(struct source *source, int stack, struct range frames, struct range rows, void *out,
                 struct error *error);
    void (*close)(void *state);
    void *state;
};

/* Call source_close even after a failure. */
bool source_open(struct source *source, const char *path, const struct source_options *options,
                 struct error *error);
void source_close(struct source *source);

#endif
