/* Writes a scan's projections to a new file as bitshuffle-LZ4, with a frame to a chunk. It needs no plugin.
 */
#include "client/formats/compression.h"
#include "client/formats/hdf5_util.h"
#include "client/formats/reel.h"
#include "client/recon/crew.h"
#include "proto/pixels.h"
#include "tests/bench/together.h"

struct options {
    char input[PATH_MAX], output[PATH_MAX];
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"input", FIELD_TEXT, AT(input), "", .max = PATH_MAX - 1, .help = "FILE::DATASET"},
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "It gets a dataset of the same name"},
    {0},
};

struct work {
    struct reel *reel;
    hid_t dataset;
};

static void compress_frames(void *context, int index, int count) {
    const struct work *work = context;
    const struct reel *reel = work->reel;
    const int64_t element = pixel_bytes(reel->pixel_type), bytes = reel->shape[1] * reel->shape[2] * element;
    uint8_t *pixels = malloc((size_t)bytes), *packed = malloc(compression_bound(bytes));
    struct error error;
    require(pixels && packed, "out of memory");
    for (int64_t frame = index; frame < reel->shape[0]; frame += count) {
        require(reel->read(reel, (struct range){frame, frame + 1}, (struct range){0, reel->shape[1]}, pixels,
                           &error),
                error.text);
        const size_t size = compress_pixels(packed, pixels, bytes, COMPRESSION_BSLZ4, (int)element);
        require(H5Dwrite_chunk(work->dataset, H5P_DEFAULT, 0, (hsize_t[]){(hsize_t)frame, 0, 0}, size,
                               packed) >= 0,
                "cannot write a chunk");
    }
    free(packed);
    free(pixels);
}

static hid_t create_dataset(hid_t file, const char *path, const struct reel *reel) {
    const hsize_t shape[] = {(hsize_t)reel->shape[0], (hsize_t)reel->shape[1], (hsize_t)reel->shape[2]};
    /* The filter's version, an element's size, the usual block, and LZ4. A plugin would rearrange them. */
    const unsigned parameters[] = {0, 3, (unsigned)pixel_bytes(reel->pixel_type), 0, 2};
    H5PLset_loading_state(0);
    const hid_t links = H5Pcreate(H5P_LINK_CREATE), layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_chunk(layout, 3, (hsize_t[]){1, shape[1], shape[2]});
    require(H5Pset_filter(layout, 32008, H5Z_FLAG_OPTIONAL, COUNT_OF(parameters), parameters) >= 0,
            "cannot set the filter");
    return H5Dcreate2(file, path, hdf5_type_of(reel->pixel_type), H5Screate_simple(3, shape, NULL), links,
                      layout, H5P_DEFAULT);
}

int main(int argc, char **argv) {
    static struct options options;
    static struct findings findings;
    struct place place;
    struct error error;
    parse_options(option_fields, &options, argc, argv);
    place_parse(&place, options.input, "");
    findings = (struct findings){json_array(), warnings_new()};
    struct work work = {.reel = hdf5_reel_open(&place, &findings, &error)};
    require(work.reel, error.text);
    const hid_t file = H5Fcreate(options.output, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    work.dataset = create_dataset(file, place.object, work.reel);
    require(work.dataset >= 0, "cannot make the output");
    together(crew_size_for(WORK_DECOMPRESSING), compress_frames, &work);
    require(H5Dclose(work.dataset) >= 0 && H5Fclose(file) >= 0, "cannot write the output");
    reel_close(work.reel);
    return EXIT_SUCCESS;
}
