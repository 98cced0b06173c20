/* Any bytes as compressed data, and as pixels that must come back unchanged. */
#include <stdlib.h>
#include <string.h>

#include "client/formats/compression.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error error;
    for (int kind = COMPRESSION_BSLZ4; size >= 8 && kind <= COMPRESSION_LZ4; kind++)
        for (int element = 1; element <= 4; element *= 2) {
            const int64_t stated = max64(1, data[6] << 8 | data[7]), bytes = (int64_t)size;
            uint8_t *out = malloc((size_t)stated), *back = malloc(size),
                    *packed = malloc(compression_bound(bytes));
            decompress(out, stated, data, size, kind, element, &error);
            const size_t length = compress_pixels(packed, data, bytes, kind, element);
            if (!decompress(back, bytes, packed, length, kind, element, &error) ||
                memcmp(back, data, size) != 0)
                abort();
            free(out);
            free(back);
            free(packed);
        }
    return 0;
}
