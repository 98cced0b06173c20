/* DECTRIS's two compressions, which are also the chunks of HDF5's filters 32008 and 32004: the decoded size
 * in 8 bytes, the block size in 4, then LZ4 blocks, each after its length in 4. All are big-endian. */
#pragma once

#include "proto/basics.h"
#include "proto/error.h"

/* The last has zstd in place of LZ4. Only HDF5 chunks use it, and compression_names lacks it. */
enum { COMPRESSION_NONE, COMPRESSION_BSLZ4, COMPRESSION_LZ4, COMPRESSION_BSZSTD };
extern const char *const compression_names[];

/* Whether the header agrees with `bytes`, the size that the caller expects. */
bool compression_check(const uint8_t *packed, size_t size, int64_t bytes, struct error *error);

/* `element` is a pixel's size: 1, 2 or 4. */
bool decompress(uint8_t *out, int64_t bytes, const uint8_t *packed, size_t size, int compression, int element,
                struct error *error);
/* Likewise for an HDF5 chunk, but it passes over blocks with none of the `wanted` bytes. As the filters'
 * plugins do, it allows padding at the end, and takes a bslz4 block size of 0 for the usual one. */
bool decompress_chunk(uint8_t *out, int64_t bytes, struct range wanted, const uint8_t *packed, size_t size,
                      int compression, int element, struct error *error);

size_t compression_bound(int64_t bytes);
/* `out` has room for compression_bound. Returns the size. */
size_t compress_pixels(uint8_t *out, const uint8_t *pixels, int64_t bytes, int compression, int element);
