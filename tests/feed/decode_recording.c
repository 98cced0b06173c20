/* Writes the pixels of a DECTRIS image message on standard input to standard output. */
#include <stdlib.h>

#include "client/feed/frame.h"

int main(void) {
    static uint8_t message[4 * MIB];
    const struct bytes parts[2] = {{message, fread(message, 1, sizeof message, stdin)}};
    struct frame frame;
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    void *pixels = NULL;
    const bool ok =
        frame_parse(&frame, parts, 1, &(struct frame_options){.format = FORMAT_DECTRIS}, &error) &&
        (pixels = malloc((size_t)frame_bytes(&frame.shape))) && frame_decode(&frame, pixels, &error);
    if (ok)
        fwrite(pixels, 1, (size_t)frame_bytes(&frame.shape), stdout);
    else
        fprintf(stderr, "%s\n", error.text);
    free(pixels);
    frame_free(&frame);
    return !ok;
}
