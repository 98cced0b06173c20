#include "client/formats/hdf5_packed.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

/* What a reader's cache of chunks holds, unless it asks for more. */
#define CHUNK_BYTES MIB
/* Noise gains next to nothing from more effort. */
#define LEVEL 1

bool packed_create(struct packed *packed, hid_t file, const char *path, const struct volume *volume,
                   hid_t space) {
    const int64_t chunks = divide_up(volume_plane_bytes(volume), CHUNK_BYTES);
    *packed = (struct packed){*volume, divide_up(volume->height, chunks), H5I_INVALID_HID};
    const hsize_t chunk[] = {1, 1, (hsize_t)packed->chunk_lines, (hsize_t)volume->width};
    const int rank = 3 + (volume->times > 0);
    const hid_t type = hdf5_type_of(volume->pixel_type), links = H5Pcreate(H5P_LINK_CREATE),
                layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    if (H5Pset_chunk(layout, rank, chunk + 4 - rank) >= 0 && H5Pset_shuffle(layout) >= 0 &&
        H5Pset_deflate(layout, LEVEL) >= 0)
        packed->dataset = H5Dcreate2(file, path, type, space, links, layout, H5P_DEFAULT);
    H5Pclose(layout);
    H5Pclose(links);
    H5Tclose(type);
    H5Sclose(space);
    return packed->dataset >= 0;
}

/* A chunk has `room` voxels, even where the slice ends before. */
static void shuffle(uint8_t *restrict out, int64_t room, const uint8_t *restrict in, int64_t count,
                    int64_t element) {
    for (int64_t byte = 0; byte < element; byte++) {
        for (int64_t i = 0; i < count; i++)
            out[byte * room + i] = in[i * element + byte];
        memset(out + byte * room + count, 0, (size_t)(room - count));
    }
}

bool packed_write(const struct packed *packed, int64_t plane, const void *pixels, struct error *error) {
    const struct volume *volume = &packed->volume;
    const int64_t element = pixel_bytes(volume->pixel_type), room = packed->chunk_lines * volume->width;
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);
    const size_t bytes = (size_t)(room * element), bound = libdeflate_zlib_compress_bound(compressor, bytes);
    uint8_t *shuffled = malloc(bytes + bound);
    bool ok = (compressor && shuffled) || fail(error, STATUS_NO_MEMORY, "out of memory");
    hdf5_be_quiet();
    for (int64_t line = 0; ok && line < volume->height; line += packed->chunk_lines) {
        const hsize_t place[] = {(hsize_t)(plane / volume->slices), (hsize_t)(plane % volume->slices),
                                 (hsize_t)line, 0};
        shuffle(shuffled, room, (const uint8_t *)pixels + line * volume->width * element,
                min64(room, (volume->height - line) * volume->width), element);
        const size_t size = libdeflate_zlib_compress(compressor, shuffled, bytes, shuffled + bytes, bound);
        ok = H5Dwrite_chunk(packed->dataset, H5P_DEFAULT, 0, place + (volume->times == 0), size,
                            shuffled + bytes) >= 0 ||
             hdf5_fail(error, "HDF5");
    }
    free(shuffled);
    libdeflate_free_compressor(compressor);
    return ok;
}

bool packed_close(struct packed *packed, struct error *error) {
    const hid_t dataset = packed->dataset;
    packed->dataset = H5I_INVALID_HID;
    if (dataset <= 0)
        return true;
    const hid_t file = H5Iget_file_id(dataset);
    return hdf5_close_written(file, H5Dclose(dataset) >= 0, error);
}
