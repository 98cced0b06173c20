#include "client/formats/hdf5_filters.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <string.h>

#include "client/formats/compression.h"

#define FILTER_LZ4 32004
#define FILTER_BITSHUFFLE 32008
/* Of bitshuffle's parameters, the third is an element's size, and the fifth names the compression. */
#define BITSHUFFLE_WITH_LZ4 2
#define BITSHUFFLE_WITH_ZSTD 3

struct undoing {
    const uint8_t *in;
    uint8_t *out;
    int64_t in_bytes, out_bytes;
    struct range wanted;
    int element_bytes;
};

static bool undo_deflate(const struct undoing *step, struct error *error) {
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    const enum libdeflate_result result = libdeflate_zlib_decompress(
        inflater, step->in, (size_t)step->in_bytes, step->out, (size_t)step->out_bytes, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS || fail(error, STATUS_INVALID, "the deflate data is broken");
}

/* With a constant `element`, the compiler does a vector of elements at once. */
static inline __attribute__((always_inline)) void
interleave(uint8_t *restrict out, const uint8_t *restrict in, int64_t count, int element) {
    for (int64_t i = 0; i < count; i++)
        for (int byte = 0; byte < element; byte++)
            out[i * element + byte] = in[byte * count + i];
}

static bool check_size(int64_t size, int64_t bytes, struct error *error) {
    return size == bytes ||
           fail(error, STATUS_INVALID, "it has %" PRId64 " bytes, not %" PRId64, size, bytes);
}

static bool undo_shuffle(const struct undoing *step, struct error *error) {
    if (!check_size(step->in_bytes, step->out_bytes, error))
        return false;
    const int64_t count = step->out_bytes / step->element_bytes, whole = count * step->element_bytes;
    if (step->element_bytes == 2)
        interleave(step->out, step->in, count, 2);
    else if (step->element_bytes == 4)
        interleave(step->out, step->in, count, 4);
    else
        interleave(step->out, step->in, count, step->element_bytes);
    memcpy(step->out + whole, step->in + whole, (size_t)(step->out_bytes - whole));
    return true;
}

static bool undo_lz4(const struct undoing *step, struct error *error) {
    return decompress_chunk(step->out, step->out_bytes, step->wanted, step->in, (size_t)step->in_bytes,
                            COMPRESSION_LZ4, 1, error);
}

static bool undo_bitshuffle(const struct undoing *step, struct error *error) {
    return decompress_chunk(step->out, step->out_bytes, step->wanted, step->in, (size_t)step->in_bytes,
                            COMPRESSION_BSLZ4, step->element_bytes, error);
}

static bool undo_bitshuffle_zstd(const struct undoing *step, struct error *error) {
    return decompress_chunk(step->out, step->out_bytes, step->wanted, step->in, (size_t)step->in_bytes,
                            COMPRESSION_BSZSTD, step->element_bytes, error);
}

static const struct filter {
    H5Z_filter_t id;
    unsigned variant;
    bool (*undo)(const struct undoing *step, struct error *error);
} known[] = {
    {H5Z_FILTER_DEFLATE, 0, undo_deflate},
    {H5Z_FILTER_SHUFFLE, 0, undo_shuffle},
    {FILTER_LZ4, 0, undo_lz4},
    {FILTER_BITSHUFFLE, BITSHUFFLE_WITH_LZ4, undo_bitshuffle},
    {FILTER_BITSHUFFLE, BITSHUFFLE_WITH_ZSTD, undo_bitshuffle_zstd},
};

static bool study_step(struct filter_step *step, hid_t layout, int index, bool is_last) {
    unsigned flags, values[8] = {0};
    size_t count = COUNT_OF(values);
    const H5Z_filter_t id = H5Pget_filter2(layout, (unsigned)index, &flags, &count, values, 0, NULL, NULL);
    const unsigned element = id == H5Z_FILTER_SHUFFLE ? values[0] : id == FILTER_BITSHUFFLE ? values[2] : 1;
    *step = (struct filter_step){NULL, (int)element};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].id == id && known[i].variant == (id == FILTER_BITSHUFFLE ? values[4] : 0))
            step->filter = &known[i];
    if (id == H5Z_FILTER_SHUFFLE)
        return element >= 1 && element <= 16;
    return step->filter && is_last && (element == 1 || element == 2 || element == 4);
}

bool filters_have_bitshuffle_zstd(hid_t layout) {
    unsigned flags, values[8] = {0};
    size_t count = COUNT_OF(values);
    return H5Pget_filter_by_id2(layout, FILTER_BITSHUFFLE, &flags, &count, values, 0, NULL, NULL) >= 0 &&
           values[4] == BITSHUFFLE_WITH_ZSTD;
}

bool filters_study(struct filters *filters, hid_t layout) {
    filters->count = H5Pget_nfilters(layout);
    bool ok = filters->count >= 0 && filters->count <= MOST_FILTERS;
    for (int i = 0; ok && i < filters->count; i++)
        ok = study_step(&filters->steps[i], layout, i, i == filters->count - 1);
    return ok;
}

bool filters_undo(const struct filters *filters, struct packed_chunk packed, uint8_t *out, int64_t bytes,
                  struct range wanted, struct error *error) {
    uint8_t *from = packed.bytes, *to = out;
    for (int i = filters->count - 1; i >= 0; i--) {
        if (packed.skipped >> i & 1)
            continue;
        const struct filter_step *step = &filters->steps[i];
        const struct range needed = i == 0 ? wanted : (struct range){0, bytes};
        if (!step->filter->undo(&(struct undoing){from, to, packed.size, bytes, needed, step->element_bytes},
                                error))
            return false;
        packed.size = bytes;
        from = to;
        to = to == out ? packed.bytes : out;
    }
    if (!check_size(packed.size, bytes, error))
        return false;
    if (from != out)
        memcpy(out + wanted.first, from + wanted.first, (size_t)range_count(wanted));
    return true;
}
