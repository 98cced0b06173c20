#include "client/feed/frame.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/feed/dectris.h"
#include "client/feed/json_header.h"
#include "proto/bulk_copy.h"
#include "proto/pixels.h"

static const struct wire_type wire_types[] = {
    {"uint8", 'u', 1, PIXEL_UINT8},     {"uint16", 'u', 2, PIXEL_UINT16},
    {"uint32", 'u', 4, PIXEL_UINT32},   {"uint64", 'u', 8, PIXEL_FLOAT32},
    {"int8", 'i', 1, PIXEL_FLOAT32},    {"int16", 'i', 2, PIXEL_FLOAT32},
    {"int32", 'i', 4, PIXEL_FLOAT32},   {"int64", 'i', 8, PIXEL_FLOAT32},
    {"float16", 'f', 2, PIXEL_FLOAT32}, {"float32", 'f', 4, PIXEL_FLOAT32},
    {"float64", 'f', 8, PIXEL_FLOAT32},
};

int64_t frame_bytes(const struct frame_shape *shape) {
    return shape->rows * shape->columns * pixel_bytes(shape->pixel_type);
}

json_t *header_find(json_t *header, const char *key) {
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        header = json_object_getn(header, key, (size_t)(dot - key));
    return json_object_get(header, key);
}

/* FNV-1a's step, over the text and its end. */
uint64_t hash_text(uint64_t hash, const char *text) {
    for (const char *at = text; *at; at++)
        hash = (hash ^ (uint8_t)*at) * UINT64_C(0x100000001b3);
    return (hash ^ UINT8_MAX) * UINT64_C(0x100000001b3);
}

// NOLINTNEXTLINE(misc-no-recursion): the decoders limit the depth
uint64_t header_hash_texts(json_t *header) {
    uint64_t hash = 0;
    const char *name;
    json_t *value;
    json_object_foreach(header, name, value) hash +=
        json_is_string(value) ? hash_text(hash_text(0, name), json_string_value(value))
                              : header_hash_texts(value);
    return hash;
}

bool frame_set_number(struct frame *frame, const char *name, struct error *error) {
    const json_t *number = json_object_get(frame->header, name);
    frame->number = json_is_integer(number) ? json_integer_value(number) : -1;
    return (frame->number >= 0 && frame->number <= MAX_FRAME_NUMBER) ||
           fail(error, STATUS_INVALID, "the header's '%s' is not a whole number from 0 to 2^60", name);
}

bool frame_set_shape(struct frame *frame, const json_t *rows, const json_t *columns, const char *type,
                     struct error *error) {
    for (size_t i = 0; i < COUNT_OF(wire_types); i++)
        if (strcmp(type, wire_types[i].name) == 0)
            frame->wire_type = &wire_types[i];
    if (!frame->wire_type)
        return fail(error, STATUS_INVALID, "the pixel type '%s' is unknown", type);
    struct frame_shape *shape = &frame->shape;
    *shape = (struct frame_shape){json_integer_value(rows), json_integer_value(columns),
                                  frame->wire_type->pixel_type};
    if (shape->rows < 1 || shape->rows > MAX_ROWS || shape->columns < 1 || shape->columns > MAX_COLUMNS ||
        frame_bytes(shape) > MAX_FRAME_BYTES)
        return fail(error, STATUS_LIMIT,
                    "the shape is %" PRId64 " x %" PRId64 ", but a frame has 1 to %d columns, and up to %s",
                    shape->rows, shape->columns, MAX_COLUMNS, bytes_text(MAX_FRAME_BYTES).text);
    return true;
}

bool frame_set_stack(struct frame *frame, const char *key, const char *values, struct error *error) {
    const json_t *value = header_find(frame->header, key);
    char number[32];
    snprintf(number, sizeof number, "%.17g", json_number_value(value));
    const char *text = json_is_number(value) ? number : json_string_value(value), *at = values;
    if (!text)
        return fail(error, STATUS_INVALID, "the header has no number or text at '%s'", key);
    for (int stack = STACK_DARKS; stack >= STACK_PROJECTIONS; stack--) {
        const size_t length = strcspn(at, ",");
        if (strlen(text) == length && strncmp(text, at, length) == 0) {
            frame->stack = stack;
            return true;
        }
        at += length + (at[length] == ',');
    }
    return fail(error, STATUS_INVALID, "the header's '%s' is none of %s, but '%s'", key, values, text);
}

static int64_t wire_bytes(const struct frame *frame) {
    return frame->shape.rows * frame->shape.columns * frame->wire_type->bytes;
}

static bool check_payload(const struct frame *frame, struct error *error) {
    if (frame->compression != COMPRESSION_NONE)
        return compression_check(frame->payload.data, frame->payload.size, wire_bytes(frame), error);
    return (int64_t)frame->payload.size == wire_bytes(frame) ||
           fail(error, STATUS_INVALID,
                "frame %" PRId64 " has %zu bytes, but %" PRId64 " x %" PRId64 " %s makes %" PRId64,
                frame->number, frame->payload.size, frame->shape.rows, frame->shape.columns,
                frame->wire_type->name, wire_bytes(frame));
}

bool frame_parse(struct frame *frame, const struct bytes parts[2], int count,
                 const struct frame_options *options, struct error *error) {
    *frame = (struct frame){.series = NO_SERIES, .stack = STACK_UNKNOWN, .angle_rad = NAN, .no_data = NAN};
    if (!(options->format == FORMAT_DECTRIS ? dectris_parse(frame, parts[0], count, options->channel, error)
                                            : json_header_parse(frame, parts, count, options, error)))
        return false;
    if (frame->event != EVENT_IMAGE)
        return true;
    const json_t *angle = options->angle_key[0] ? header_find(frame->header, options->angle_key) : NULL;
    if (json_is_number(angle) && fabs(json_number_value(angle)) <= LARGEST_ANGLE)
        frame->angle_rad = json_number_value(angle) * (M_PI / 180);
    return check_payload(frame, error) &&
           (!options->kind_key[0] || frame_set_stack(frame, options->kind_key, options->kind_values, error));
}

void frame_free(struct frame *frame) {
    json_decref(frame->header);
    frame->header = NULL;
}

static float widen(uint64_t bits, const struct wire_type *type) {
    const int spare = 64 - 8 * type->bytes;
    if (type->family != 'f')
        return type->family == 'u' ? (float)bits : (float)((int64_t)(bits << spare) >> spare);
    float single;
    double value;
    if (type->bytes == 2) {
        pixels_to_float(&single, &bits, PIXEL_FLOAT16, 1);
        return single;
    }
    memcpy(&value, &bits, sizeof value);
    return (float)value;
}

static bool is_stored_type(const struct wire_type *type) {
    return strcmp(type->name, pixel_type_names[type->pixel_type]) == 0;
}

/* Whether the payload needs no decoding. */
static bool frame_is_plain(const struct frame *frame) {
    return frame->compression == COMPRESSION_NONE && is_stored_type(frame->wire_type) && !frame->big_endian;
}

/* The rare types, one pixel at a time. */
static void convert(const struct frame *frame, uint8_t *out) {
    const struct wire_type *type = frame->wire_type;
    const bool only_swaps = is_stored_type(type);
    const size_t size = (size_t)type->bytes;
    for (size_t at = 0; at < frame->payload.size; at += size) {
        uint64_t bits = 0;
        for (size_t i = 0; i < size; i++)
            bits = bits << 8 | frame->payload.data[at + (frame->big_endian ? i : size - 1 - i)];
        if (only_swaps) {
            out = mempcpy(out, &bits, size);
        } else {
            const float value = widen(bits, type);
            out = mempcpy(out, &value, sizeof value);
        }
    }
}

bool frame_decode(const struct frame *frame, void *out, struct error *error) {
    if (frame->compression != COMPRESSION_NONE)
        return decompress(out, wire_bytes(frame), frame->payload.data, frame->payload.size,
                          frame->compression, frame->wire_type->bytes, error);
    if (frame_is_plain(frame))
        bulk_copy(out, frame->payload.data, (int64_t)frame->payload.size);
    else
        convert(frame, out);
    bulk_copy_finish();
    return true;
}
