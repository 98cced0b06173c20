#include "client/formats/hdf5_chunks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_filters.h"
#include "client/formats/hdf5_read.h"
#include "proto/pixels.h"

/* Each thread holds a chunk twice. */
#define LARGEST_CHUNK_BYTES (256 * MIB)
/* To find a chunk's address, the library walks past all earlier ones. A step costs about as much as reading
 * this many bytes. */
#define STEP_BYTES 512

/* A two-dimensional dataset has a first size of 1. */
struct grid {
    int rank;
    int64_t shape[3], chunk[3], counts[3], count;
    int64_t element_bytes, chunk_bytes;
    struct filters filters;
    bool by_address; /* whether to read the file itself. Otherwise the library fetches each chunk */
};

struct location {
    int64_t address, size; /* the size is 0 until it is known */
    uint32_t skipped_filters;
};

/* One thread's buffers. They are kept, since fresh memory costs more than decompressing into it. */
struct desk {
    struct buffer {
        uint8_t *bytes;
        int64_t size;
    } packed, plain;
    struct desk *next;
};

struct chunks {
    struct grid grid;
    hid_t dataset, stored_type, wanted_type;
    int64_t pixel_bytes;
    bool converts;
    int fd;
    pthread_mutex_t mutex; /* for what follows */
    struct location *locations;
    struct desk *free_desks;
};

/* ---- Opening */

/* Releases differ on whether addresses count the user block. */
static bool has_user_block(hid_t dataset) {
    const hid_t file = H5Iget_file_id(dataset), creation = H5Fget_create_plist(file);
    hsize_t bytes = 1;
    H5Pget_userblock(creation, &bytes);
    H5Pclose(creation);
    H5Fclose(file);
    return bytes > 0;
}

static bool study_grid(struct grid *grid, hid_t dataset, hid_t layout, hid_t space) {
    hsize_t shape[4], most[4], chunk[4];
    unsigned options = 0; /* the only one leaves the chunks at the edges unfiltered */
    const int rank = grid->rank = H5Sget_simple_extent_ndims(space);
    if (H5Pget_layout(layout) != H5D_CHUNKED || rank < 2 || rank > 4 ||
        H5Sget_simple_extent_dims(space, shape, most) != rank || H5Pget_chunk(layout, rank, chunk) != rank ||
        (rank == 4 && chunk[1] != 1) || H5Pget_chunk_opts(layout, &options) < 0 || options != 0 ||
        !filters_study(&grid->filters, layout) || grid->element_bytes < 1)
        return false;
    bool grows_inside = false; /* then the library's walk may mix up the chunks' coordinates */
    for (int i = 1; i < rank; i++)
        grows_inside |= most[i] == H5S_UNLIMITED;
    hdf5_to_stack(rank, shape);
    hdf5_to_stack(rank, chunk);
    grid->count = 1;
    grid->chunk_bytes = grid->element_bytes;
    for (int i = 0; i < 3; i++) {
        if (shape[i] < 1 || shape[i] > MIB || chunk[i] < 1 ||
            chunk[i] > (hsize_t)(LARGEST_CHUNK_BYTES / grid->chunk_bytes))
            return false;
        grid->shape[i] = (int64_t)shape[i];
        grid->chunk[i] = (int64_t)chunk[i];
        grid->counts[i] = divide_up(grid->shape[i], grid->chunk[i]);
        grid->count *= grid->counts[i];
        grid->chunk_bytes *= grid->chunk[i];
    }
    grid->by_address =
        grid->count <= grid->chunk_bytes / STEP_BYTES && !grows_inside && !has_user_block(dataset);
    /* Unlike a fetch, the library's own reading takes only what it needs of a plain chunk. */
    return grid->by_address || grid->filters.count > 0;
}

static bool study(struct grid *grid, hid_t dataset) {
    const hid_t layout = H5Dget_create_plist(dataset), space = H5Dget_space(dataset),
                type = H5Dget_type(dataset);
    *grid = (struct grid){.element_bytes = (int64_t)H5Tget_size(type)};
    const bool ok = study_grid(grid, dataset, layout, space);
    H5Tclose(type);
    H5Sclose(space);
    H5Pclose(layout);
    return ok;
}

bool chunks_can_read(hid_t dataset) {
    struct grid grid;
    return study(&grid, dataset);
}

static bool open_file(struct chunks *chunks, struct error *error) {
    char path[PATH_MAX] = ""; /* of the file that holds it, which a link may have led to */
    H5Fget_name(chunks->dataset, path, sizeof path);
    chunks->locations = calloc((size_t)chunks->grid.count, sizeof *chunks->locations);
    return (chunks->locations && (chunks->fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0) ||
           fail(error, STATUS_SYSTEM, "%s: %m", path);
}

struct chunks *chunks_open(hid_t dataset, int pixel_type, struct error *error) {
    struct chunks *chunks = malloc(sizeof *chunks);
    if (!chunks) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *chunks = (struct chunks){.dataset = dataset,
                              .stored_type = H5Dget_type(dataset),
                              .wanted_type = hdf5_type_of(pixel_type),
                              .pixel_bytes = pixel_bytes(pixel_type),
                              .fd = -1,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    chunks->converts = H5Tequal(chunks->stored_type, chunks->wanted_type) <= 0;
    if ((study(&chunks->grid, dataset) || hdf5_fail(error, "its chunks")) &&
        (!chunks->grid.by_address || open_file(chunks, error)))
        return chunks;
    chunks_close(chunks);
    return NULL;
}

void chunks_close(struct chunks *chunks) {
    if (!chunks)
        return;
    for (struct desk *desk = chunks->free_desks, *next; desk; desk = next) {
        next = desk->next;
        free(desk->packed.bytes);
        free(desk->plain.bytes);
        free(desk);
    }
    if (chunks->fd >= 0)
        close(chunks->fd);
    H5Tclose(chunks->stored_type);
    H5Tclose(chunks->wanted_type);
    free(chunks->locations);
    free(chunks);
}

/* ---- Reading */

/* What a read takes from one chunk. */
struct visit {
    hsize_t origin[3];
    struct range planes, lines; /* within the chunk */
    uint8_t *out;               /* where the first pixel taken belongs */
    int64_t out_plane_bytes;
};

static bool make_room(struct buffer *buffer, int64_t size, struct error *error) {
    if (buffer->bytes && size <= buffer->size)
        return true;
    free(buffer->bytes);
    buffer->bytes = malloc((size_t)size);
    buffer->size = buffer->bytes ? size : 0;
    return buffer->bytes || fail(error, STATUS_NO_MEMORY, "out of memory");
}

static bool locate(struct chunks *chunks, const hsize_t origin[3], struct location *location,
                   struct error *error) {
    const struct grid *grid = &chunks->grid;
    hsize_t coordinates[4], size = 0;
    hdf5_from_stack(grid->rank, origin, 0, coordinates);
    bool ok = true;
    if (grid->by_address) {
        int64_t index = 0;
        for (int i = 0; i < 3; i++)
            index = index * grid->counts[i] + (int64_t)origin[i] / grid->chunk[i];
        pthread_mutex_lock(&chunks->mutex);
        struct location *known = &chunks->locations[index];
        haddr_t address = 0;
        unsigned skipped = 0;
        if (known->size == 0 &&
            (ok = H5Dget_chunk_info_by_coord(chunks->dataset, coordinates, &skipped, &address, &size) >= 0))
            *known = (struct location){(int64_t)address, (int64_t)size, skipped};
        *location = *known;
        pthread_mutex_unlock(&chunks->mutex);
    } else {
        ok = H5Dget_chunk_storage_size(chunks->dataset, coordinates, &size) >= 0;
        *location = (struct location){.size = (int64_t)size};
    }
    if (!ok)
        return hdf5_fail(error, "it cannot be found");
    const bool is_likely = grid->filters.count > 0
                               ? location->size > 0 && location->size <= 4 * grid->chunk_bytes + MIB
                               : location->size == grid->chunk_bytes;
    return (is_likely && location->address >= 0 && location->address < INT64_MAX / 2) ||
           fail(error, STATUS_INVALID, "the file's index gives it %" PRId64 " bytes at %" PRId64,
                location->size, location->address);
}

static bool unpack(const struct chunks *chunks, const struct visit *visit, struct location location,
                   struct desk *desk, uint8_t *out, struct range wanted, struct error *error) {
    const struct grid *grid = &chunks->grid;
    if (!make_room(&desk->packed, max64(location.size, grid->chunk_bytes), error))
        return false;
    struct packed_chunk packed = {desk->packed.bytes, location.size, location.skipped_filters};
    if (grid->by_address && !read_at(chunks->fd, packed.bytes, packed.size, location.address))
        return fail(error, STATUS_SYSTEM, "%m");
    hsize_t coordinates[4];
    hdf5_from_stack(grid->rank, visit->origin, 0, coordinates);
    if (!grid->by_address &&
        H5Dread_chunk(chunks->dataset, H5P_DEFAULT, coordinates, &packed.skipped, packed.bytes) < 0)
        return hdf5_fail(error, "HDF5");
    return filters_undo(&grid->filters, packed, out, grid->chunk_bytes, wanted, error);
}

/* `from` has the visit's lines of one plane, as they are stored. */
static bool place_lines(const struct chunks *chunks, const struct visit *visit, const uint8_t *from,
                        uint8_t *out, struct buffer *spare, struct error *error) {
    const struct grid *grid = &chunks->grid;
    const int64_t lines = range_count(visit->lines), count = lines * grid->chunk[2],
                  pixel = chunks->pixel_bytes;
    if (chunks->converts) {
        if (!make_room(spare, count * max64(pixel, grid->element_bytes), error))
            return false;
        from = memcpy(spare->bytes, from, (size_t)(count * grid->element_bytes));
        if (H5Tconvert(chunks->stored_type, chunks->wanted_type, (size_t)count, spare->bytes, NULL,
                       H5P_DEFAULT) < 0)
            return hdf5_fail(error, "its type");
    }
    const int64_t columns = min64(grid->chunk[2], grid->shape[2] - (int64_t)visit->origin[2]);
    for (int64_t line = 0; line < lines; line++)
        memcpy(out + line * grid->shape[2] * pixel, from + line * grid->chunk[2] * pixel,
               (size_t)(columns * pixel));
    return true;
}

static bool read_chunk(struct chunks *chunks, const struct visit *visit, struct desk *desk,
                       struct error *error) {
    const struct grid *grid = &chunks->grid;
    const int64_t line_bytes = grid->chunk[2] * grid->element_bytes,
                  plane_bytes = grid->chunk[1] * line_bytes;
    const int64_t run_bytes = range_count(visit->lines) * line_bytes, planes = range_count(visit->planes);
    const int64_t first = visit->planes.first * plane_bytes + visit->lines.first * line_bytes;
    const struct range wanted = {first, first + (planes - 1) * plane_bytes + run_bytes};
    const bool is_packed = grid->filters.count > 0;
    const bool lines_fit = !chunks->converts && grid->chunk[2] == grid->shape[2];
    struct location location;
    if (!locate(chunks, visit->origin, &location, error))
        return false;
    if (is_packed && lines_fit && planes * run_bytes == grid->chunk_bytes &&
        (planes == 1 || visit->out_plane_bytes == plane_bytes))
        return unpack(chunks, visit, location, desk, visit->out, wanted, error);
    if (!make_room(&desk->plain, grid->chunk_bytes, error) ||
        (is_packed && !unpack(chunks, visit, location, desk, desk->plain.bytes, wanted, error)))
        return false;
    for (int64_t plane = 0; plane < planes; plane++) {
        const int64_t at = first + plane * plane_bytes;
        uint8_t *out = visit->out + plane * visit->out_plane_bytes, *plain = desk->plain.bytes + at;
        if (!is_packed && !read_at(chunks->fd, lines_fit ? out : plain, run_bytes, location.address + at))
            return fail(error, STATUS_SYSTEM, "%m");
        if ((is_packed || !lines_fit) && !place_lines(chunks, visit, plain, out, &desk->packed, error))
            return false;
    }
    return true;
}

/* The part of `range` that lies in a chunk, counted from the chunk's `origin`. */
static struct range within(struct range range, int64_t origin, int64_t size) {
    return (struct range){max64(range.first - origin, 0), min64(range.end - origin, size)};
}

static bool read_chunks(struct chunks *chunks, struct range outer, struct range inner, uint8_t *out,
                        struct desk *desk, struct error *error) {
    const int64_t *chunk = chunks->grid.chunk, columns = chunks->grid.shape[2];
    for (int64_t i = outer.first - outer.first % chunk[0]; i < outer.end; i += chunk[0])
        for (int64_t j = inner.first - inner.first % chunk[1]; j < inner.end; j += chunk[1])
            for (int64_t k = 0; k < columns; k += chunk[2]) {
                const int64_t line =
                    max64(i - outer.first, 0) * range_count(inner) + max64(j - inner.first, 0);
                const struct visit visit = {{(hsize_t)i, (hsize_t)j, (hsize_t)k},
                                            within(outer, i, chunk[0]),
                                            within(inner, j, chunk[1]),
                                            out + (line * columns + k) * chunks->pixel_bytes,
                                            range_count(inner) * columns * chunks->pixel_bytes};
                if (!read_chunk(chunks, &visit, desk, error))
                    return fail(error, error->status,
                                "cannot read the chunk at [%" PRId64 ", %" PRId64 ", %" PRId64 "]: %s", i, j,
                                k, error->text);
            }
    return true;
}

bool chunks_read(struct chunks *chunks, struct range outer, struct range inner, void *out,
                 struct error *error) {
    hdf5_be_quiet();
    pthread_mutex_lock(&chunks->mutex);
    struct desk *desk = chunks->free_desks;
    if (desk)
        chunks->free_desks = desk->next;
    pthread_mutex_unlock(&chunks->mutex);
    if (!desk && !(desk = calloc(1, sizeof *desk)))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    const bool ok = read_chunks(chunks, outer, inner, out, desk, error);
    pthread_mutex_lock(&chunks->mutex);
    desk->next = chunks->free_desks;
    chunks->free_desks = desk;
    pthread_mutex_unlock(&chunks->mutex);
    return ok;
}
