#include "client/feed/dectris.h"

#include <math.h>
#include <string.h>

#include "client/feed/cbor_json.h"
#include "proto/pixels.h"

int dectris_tag(int pixel_type) {
    static const int tags[PIXEL_TYPE_COUNT] = {
        [PIXEL_UINT8] = 64, [PIXEL_UINT16] = 69, [PIXEL_UINT32] = 70, [PIXEL_FLOAT32] = 85};
    return tags[pixel_type];
}

static json_t *under_tag(const json_t *item, int tag) {
    return message_integer(item, "tag") == tag ? json_object_get(item, "value") : NULL;
}

static bool read_payload(struct frame *frame, const json_t *content, struct bytes message,
                         struct error *error) {
    const json_t *packed = under_tag(content, TAG_COMPRESSED);
    if (packed) {
        const char *name = json_string_value(json_array_get(packed, 0));
        frame->compression = !name                        ? COMPRESSION_NONE
                             : strcmp(name, "bslz4") == 0 ? COMPRESSION_BSLZ4
                             : strcmp(name, "lz4") == 0   ? COMPRESSION_LZ4
                                                          : COMPRESSION_NONE;
        if (frame->compression == COMPRESSION_NONE)
            return fail(error, STATUS_UNSUPPORTED, "the compression is not bslz4 or lz4, but '%s'",
                        name ? name : "");
        if (frame->compression == COMPRESSION_BSLZ4 &&
            json_integer_value(json_array_get(packed, 1)) != frame->wire_type->bytes)
            return fail(error, STATUS_INVALID, "bslz4's element size is not that of %s",
                        frame->wire_type->name);
        content = json_array_get(packed, 2);
    }
    /* A map in the message could pass for a byte string, so its place is checked again. */
    const uint64_t offset = (uint64_t)message_integer(content, "offset");
    const uint64_t size = (uint64_t)message_integer(content, "bytes");
    if (offset == 0 || offset > message.size || size > message.size - offset)
        return fail(error, STATUS_INVALID, "the image's pixels are not a byte string");
    frame->payload = (struct bytes){message.data + offset, size};
    return true;
}

static bool read_image(struct frame *frame, struct bytes message, const char *channel, struct error *error) {
    json_t *channels = json_object_get(frame->header, "data");
    const json_t *image =
        channel[0] ? json_object_get(channels, channel) : json_object_iter_value(json_object_iter(channels));
    if (!image)
        return fail(error, STATUS_INVALID, "the image has no channel%s%s", channel[0] ? " " : "", channel);
    const json_t *matrix = under_tag(image, TAG_MATRIX);
    const json_t *sizes = json_array_get(matrix, 0), *typed = json_array_get(matrix, 1);
    int type = 0;
    while (type < PIXEL_TYPE_COUNT && !(dectris_tag(type) && under_tag(typed, dectris_tag(type))))
        type++;
    if (json_array_size(sizes) != 2 || type == PIXEL_TYPE_COUNT)
        return fail(error, STATUS_UNSUPPORTED,
                    "the image is not a matrix of little-endian uint8, uint16, uint32 or float32");
    frame->counts_from_zero = true;
    /* Gaps between modules, and masked pixels. */
    frame->no_data = type == PIXEL_FLOAT32 ? NAN : ldexp(1, 8 * (int)pixel_bytes(type)) - 1;
    return frame_set_number(frame, "image_id", error) &&
           frame_set_shape(frame, json_array_get(sizes, 0), json_array_get(sizes, 1), pixel_type_names[type],
                           error) &&
           read_payload(frame, json_object_get(typed, "value"), message, error);
}

bool dectris_parse(struct frame *frame, struct bytes message, int parts, const char *channel,
                   struct error *error) {
    static const char *const bulk[] = {"data", "flatfield", "pixel_mask",
                                       "countrate_correction_lookup_table"};
    /* Stream V1 is JSON. The signature is not demanded: a relay that encodes anew drops it. */
    if (parts != 1 || message.size == 0 || message.data[0] == '{')
        return fail(
            error, STATUS_INVALID,
            "the message is not Stream V2: set a DECTRIS detector's format to cbor, or give --format json");
    if (!(frame->header = cbor_to_json(message.data, message.size, error)))
        return false;
    frame->series = max64(0, message_integer(frame->header, "series_id"));
    if (message_is(frame->header, "start"))
        frame->event = EVENT_START;
    else if (message_is(frame->header, "end"))
        frame->event = EVENT_END;
    else if (!message_is(frame->header, "image"))
        return fail(error, STATUS_INVALID, "the message's type is not start, image or end, but '%s'",
                    message_text(frame->header, "type"));
    else if (!read_image(frame, message, channel, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(bulk); i++)
        json_object_del(frame->header, bulk[i]);
    return true;
}

double dectris_angle_rad(json_t *start, int64_t image) {
    const char *name;
    json_t *axis;
    json_object_foreach(json_object_get(start, "goniometer"), name, axis) {
        const double step = json_number_value(json_object_get(axis, "increment"));
        const double degrees = json_number_value(json_object_get(axis, "start")) + step * (double)image;
        if (step != 0 && fabs(degrees) <= LARGEST_ANGLE)
            return degrees * (M_PI / 180);
    }
    return NAN;
}
