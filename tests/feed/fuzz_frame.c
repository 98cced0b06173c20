/* A detector's message: CBOR, or a line of JSON and then pixels. */
#include <stdlib.h>
#include <string.h>

#include "client/feed/dectris.h"
#include "client/feed/name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const bool cbor = size > 0 && data[0] >= 0x80;
    const uint8_t *line_end = cbor || size == 0 ? NULL : memchr(data, '\n', size);
    const size_t head = line_end ? (size_t)(line_end + 1 - data) : size;
    const struct bytes parts[] = {{data, head}, {data + head, size - head}};
    const struct frame_options options = {.format = cbor ? FORMAT_DECTRIS : FORMAT_JSON,
                                          .angle_key = "ndattr.a"};
    struct frame frame;
    struct error error;
    char name[MAX_NAME_BYTES + 1];
    if (frame_parse(&frame, parts, line_end ? 2 : 1, &options, &error) && frame.event == EVENT_IMAGE) {
        void *pixels = malloc((size_t)frame_bytes(&frame.shape));
        frame_decode(&frame, pixels, &error);
        free(pixels);
    }
    dectris_angle_rad(frame.header, 1);
    header_hash_texts(frame.header);
    name_label("{type}{ndattr.a}", frame.header);
    name_make(name, "{type}{ndattr.a}", 1, frame.header);
    frame_free(&frame);
    if (strchr(name, '/'))
        abort();
    return 0;
}
