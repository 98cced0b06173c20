#include "client/feed/json_header.h"

#include <inttypes.h>
#include <string.h>

#include "client/feed/dectris.h"
#include "client/feed/loose_json.h"

static bool read_shape(struct frame *frame, struct error *error) {
    const json_t *htype = json_object_get(frame->header, "htype");
    const json_t *shape = json_object_get(frame->header, "shape");
    const char *name = json_string_value(json_is_array(htype) ? json_array_get(htype, 0) : htype);
    if (htype && (!name || (strcmp(name, "array-1.0") != 0 && strcmp(name, "chunk-1.0") != 0)))
        return fail(error, STATUS_UNSUPPORTED, "the htype is not array-1.0 or chunk-1.0, but '%s'",
                    name ? name : "");
    /* The plugin puts columns first for as long as its htype is an array, whatever that says. */
    const bool columns_first = name && (json_is_array(htype) || name[0] == 'c');
    const size_t count = json_array_size(shape);
    if (count < 2)
        return fail(error, STATUS_INVALID, "the header has no 'shape' with rows and columns");
    for (size_t i = 2; i < count; i++)
        if (json_integer_value(json_array_get(shape, columns_first ? i : i - 2)) != 1)
            return fail(error, STATUS_UNSUPPORTED, "the 'shape' is that of several frames, or of colours");
    return frame_set_shape(
        frame, json_array_get(shape, columns_first ? 1 : count - 2),
        json_array_get(shape, columns_first ? 0 : count - 1),
        json_object_get(frame->header, "type") ? message_text(frame->header, "type") : "uint16", error);
}

static bool check_usable(const struct frame *frame, struct error *error) {
    const char *encoding = message_text(frame->header, "encoding");
    const json_t *good = json_object_get(frame->header, "is_good_frame");
    if (encoding[0])
        return fail(error, STATUS_UNSUPPORTED, "the sender must not compress, but its encoding is '%s'",
                    encoding);
    if (json_is_false(good) || (json_is_integer(good) && json_integer_value(good) == 0) ||
        json_is_false(header_find(frame->header, "image_attributes.image_is_complete")))
        return fail(error, STATUS_INVALID, "the sender marks frame %" PRId64 " as incomplete", frame->number);
    return true;
}

/* The marks that mean the same at every site. */
static bool read_stack(struct frame *frame, struct error *error) {
    static const char *const marks[][2] = {
        {"image_attributes.scan_index", "0,1,2"},
        {"ndattr.HDF5FrameLocation", "/exchange/data_dark,/exchange/data_white,/exchange/data"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (header_find(frame->header, marks[i][0]))
            return frame_set_stack(frame, marks[i][0], marks[i][1], error);
    return true;
}

static bool contains(struct bytes text, const char *word) {
    return text.size > 0 && memmem(text.data, text.size, word, strlen(word));
}

static json_t *decode(struct bytes text, struct error *error) {
    /* Only the plugin spaces it so. Its path D:\new is valid JSON, but means no new line. */
    const bool has_raw_backslash = contains(text, "\\") && contains(text, ", \"ndattr\":{");
    json_t *header = has_raw_backslash ? loose_json_decode(text) : NULL;
    if (!header)
        header = message_decode(text.data, text.size, error);
    return !header && contains(text, "\"ndattr\":") ? loose_json_decode(text) : header;
}

bool json_header_parse(struct frame *frame, const struct bytes parts[2], int count,
                       const struct frame_options *options, struct error *error) {
    if (parts[0].size >= 3 && memcmp(parts[0].data, DECTRIS_SIGNATURE, 3) == 0)
        return fail(error, STATUS_INVALID, "the message is CBOR, not JSON: give --format dectris");
    if (!(frame->header = decode(parts[0], error)))
        return false;
    frame->counts_from_zero = !json_object_get(frame->header, "ndattr");
    /* The specification spells it both ways. */
    frame->big_endian = strcmp(message_text(frame->header, "endianness"), "big") == 0 ||
                        strcmp(message_text(frame->header, "endianess"), "big") == 0;
    frame->is_mean = json_is_true(json_object_get(frame->header, "is_mean"));
    frame->payload = parts[1];
    return read_shape(frame, error) && frame_set_number(frame, "frame", error) &&
           (count == 2 ||
            fail(error, STATUS_INVALID, "the message has %d parts, not a header and pixels", count)) &&
           check_usable(frame, error) && (options->kind_key[0] || read_stack(frame, error));
}
