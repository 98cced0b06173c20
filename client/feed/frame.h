/* One message of a detector's stream, whatever its format. */
#pragma once

#include "client/formats/compression.h"
#include "proto/message.h"

#define MAX_FRAME_BYTES MAX_CHUNK_BYTES
#define MAX_FRAME_NUMBER (INT64_C(1) << 60)
#define MAX_KEY_BYTES 255

enum { FORMAT_JSON, FORMAT_DECTRIS };
enum { EVENT_IMAGE, EVENT_START, EVENT_END };
enum { STACK_UNKNOWN = -1, NO_SERIES = -1 };

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* How pixels travel, and the enum pixel_type that they are stored as. */
struct wire_type {
    const char *name;
    char family; /* unsigned, signed or float: u, i or f */
    int bytes, pixel_type;
};

struct frame_shape {
    int64_t rows, columns;
    int pixel_type;
};

struct frame {
    int event;
    json_t *header;
    int64_t series;

    /* The rest is of images only. */
    int64_t number;
    bool counts_from_zero; /* whether the format says where its numbers begin */
    int stack;
    bool is_mean; /* of a whole set of flats or darks, which it replaces. Its number means nothing */
    double angle_rad, no_data; /* NaN if the stream does not say */
    struct frame_shape shape;
    const struct wire_type *wire_type;
    bool big_endian;
    int compression;
    struct bytes payload; /* within the message */
};

/* What the user says of the stream. A key is a path into the header, such as ndattr.Angle. */
struct frame_options {
    int format;
    char kind_key[MAX_KEY_BYTES + 1], kind_values[MAX_KEY_BYTES + 1], angle_key[MAX_KEY_BYTES + 1];
    char channel[MAX_KEY_BYTES + 1];
};

/* `count` may exceed the two parts that are looked at. Call frame_free even after a failure. */
bool frame_parse(struct frame *frame, const struct bytes parts[2], int count,
                 const struct frame_options *options, struct error *error);
void frame_free(struct frame *frame);

/* Writes frame_bytes of pixels. Fails if compressed data is broken. */
bool frame_decode(const struct frame *frame, void *out, struct error *error);
int64_t frame_bytes(const struct frame_shape *shape);

static inline bool same_size(const struct frame_shape *a, const struct frame_shape *b) {
    return a->rows == b->rows && a->columns == b->columns;
}

/* NULL if the header has no such member. */
json_t *header_find(json_t *header, const char *key);

/* The same in every release, since a scan's metadata keeps them. */
uint64_t hash_text(uint64_t hash, const char *text);
/* Of all the header's texts. */
uint64_t header_hash_texts(json_t *header);

/* For the formats' parsers. */
bool frame_set_number(struct frame *frame, const char *name, struct error *error);
bool frame_set_shape(struct frame *frame, const json_t *rows, const json_t *columns, const char *type,
                     struct error *error);
/* `values` is what stands for a dark, a flat and a projection, as in "0,1,2". */
bool frame_set_stack(struct frame *frame, const char *key, const char *values, struct error *error);
