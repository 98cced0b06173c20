#include "client/formats/compression.h"

#include <inttypes.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "client/formats/bitshuffle.h"

#define HEADER_BYTES 12
#define BLOCK_BYTES 8192
#define LZ4_BEST_RATIO 255

const char *const compression_names[] = {"none", "bslz4", "lz4", NULL};

static uint64_t read_big(const uint8_t *at, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | at[i];
    return value;
}

static uint8_t *write_big(uint8_t *at, int size, int64_t value) {
    while (size-- > 0)
        *at++ = (uint8_t)(value >> 8 * size);
    return at;
}

static bool is_shuffled(int compression) {
    return compression == COMPRESSION_BSLZ4 || compression == COMPRESSION_BSZSTD;
}

/* Pixels beyond the last eight are not shuffled, and follow the blocks as they are. */
static int64_t tail_bytes(int64_t bytes, int compression, int element) {
    return is_shuffled(compression) ? bytes % (8 * element) : 0;
}

static bool check_sizes(const uint8_t *packed, size_t size, int64_t bytes, bool is_lz4, struct error *error) {
    if (size < HEADER_BYTES || (is_lz4 && (int64_t)size < bytes / LZ4_BEST_RATIO))
        return fail(error, STATUS_INVALID, "%zu compressed bytes cannot hold the image's %" PRId64, size,
                    bytes);
    if (read_big(packed, 8) != (uint64_t)bytes)
        return fail(error, STATUS_INVALID,
                    "the compression header states %" PRIu64 " bytes, but the image has %" PRId64,
                    read_big(packed, 8), bytes);
    return true;
}

static bool check_block(int64_t block, struct error *error) {
    return block > 0 || fail(error, STATUS_INVALID, "the compression header states blocks of 0 bytes");
}

bool compression_check(const uint8_t *packed, size_t size, int64_t bytes, struct error *error) {
    return check_sizes(packed, size, bytes, true, error) &&
           check_block((int64_t)read_big(packed + 8, 4), error);
}

/* Moves `at` past the block, and does no more if `out` is NULL. `shuffled` is room for one, or NULL for plain
 * lz4. */
static bool decompress_block(uint8_t *out, int bytes, const uint8_t **at, const uint8_t *end,
                             uint8_t *shuffled, int compression, int element) {
    const int64_t length = end - *at >= 4 ? (int64_t)read_big(*at, 4) : INT64_MAX;
    if (length > end - *at - 4 || length > LZ4_MAX_INPUT_SIZE)
        return false;
    const char *block = (const char *)*at + 4;
    *at += 4 + length;
    if (!out)
        return true;
    if (!shuffled && length == bytes)
        memcpy(out, block, (size_t)bytes);
    else if (compression == COMPRESSION_BSZSTD
                 ? ZSTD_decompress(shuffled, (size_t)bytes, block, (size_t)length) != (size_t)bytes
                 : LZ4_decompress_safe(block, (char *)(shuffled ? shuffled : out), (int)length, bytes) !=
                       bytes)
        return false;
    if (shuffled)
        bit_unshuffle(out, shuffled, (size_t)(bytes / element), element);
    return true;
}

static bool decompress_blocks(uint8_t *out, int64_t bytes, struct range wanted, const uint8_t *packed,
                              size_t size, int compression, int element, bool is_chunk, struct error *error) {
    if (!check_sizes(packed, size, bytes, compression != COMPRESSION_BSZSTD, error))
        return false;
    const int64_t stated = (int64_t)read_big(packed + 8, 4), tail = tail_bytes(bytes, compression, element);
    const int64_t block = stated == 0 && is_chunk && is_shuffled(compression) ? BLOCK_BYTES : stated;
    if (!check_block(block, error))
        return false;
    if (tail_bytes(block, compression, element) != 0)
        return fail(error, STATUS_INVALID, "bslz4's block size, %" PRId64 ", is no multiple of %d", block,
                    8 * element);
    uint8_t *shuffled = NULL;
    if (is_shuffled(compression) && !(shuffled = malloc((size_t)min64(block, bytes))))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    const uint8_t *at = packed + HEADER_BYTES, *end = packed + size;
    bool ok = true;
    for (int64_t done = 0; ok && done < bytes - tail; done += block)
        ok = decompress_block(done < wanted.end && done + block > wanted.first ? out + done : NULL,
                              (int)min64(block, bytes - tail - done), &at, end, shuffled, compression,
                              element);
    free(shuffled);
    if (!ok || end - at < tail || (end - at > tail && !is_chunk))
        return fail(error, STATUS_INVALID, "the %s data is broken at or before byte %td of %zu",
                    compression == COMPRESSION_BSZSTD ? "zstd" : compression_names[compression], at - packed,
                    size);
    memcpy(out + bytes - tail, at, (size_t)tail);
    return true;
}

bool decompress(uint8_t *out, int64_t bytes, const uint8_t *packed, size_t size, int compression, int element,
                struct error *error) {
    return decompress_blocks(out, bytes, (struct range){0, bytes}, packed, size, compression, element, false,
                             error);
}

bool decompress_chunk(uint8_t *out, int64_t bytes, struct range wanted, const uint8_t *packed, size_t size,
                      int compression, int element, struct error *error) {
    return decompress_blocks(out, bytes, wanted, packed, size, compression, element, true, error);
}

size_t compression_bound(int64_t bytes) {
    return (size_t)(HEADER_BYTES + (bytes / BLOCK_BYTES + 2) * (4 + LZ4_COMPRESSBOUND(BLOCK_BYTES)));
}

size_t compress_pixels(uint8_t *out, const uint8_t *pixels, int64_t bytes, int compression, int element) {
    const int64_t tail = tail_bytes(bytes, compression, element);
    uint8_t shuffled[BLOCK_BYTES], *at = write_big(write_big(out, 8, bytes), 4, BLOCK_BYTES);
    for (int64_t done = 0; done < bytes - tail; done += BLOCK_BYTES) {
        const int size = (int)min64(BLOCK_BYTES, bytes - tail - done);
        const uint8_t *block = pixels + done;
        if (compression == COMPRESSION_BSLZ4) {
            bit_shuffle(shuffled, block, (size_t)(size / element), element);
            block = shuffled;
        }
        int length = LZ4_compress_default((const char *)block, (char *)at + 4, size, LZ4_COMPRESSBOUND(size));
        if (compression == COMPRESSION_LZ4 && length >= size) {
            length = size;
            memcpy(at + 4, block, (size_t)size);
        }
        at = write_big(at, 4, length) + length;
    }
    memcpy(at, pixels + bytes - tail, (size_t)tail);
    return (size_t)(at + tail - out);
}
