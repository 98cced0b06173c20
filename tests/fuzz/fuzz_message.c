/* A message's header, read as an open_scan and as a chunk. */
#include "tests/fuzz/fuzz.h"

static void read_as_scan(json_t *body) {
    struct open_scan_request scan;
    struct error error;
    if (!fields_parse(open_scan_fields, &scan, body, "field", &error) ||
        !angles_check(scan.angles_rad, scan.angles_deg, scan.shape.frames, &error))
        check_refusal_travels(&error);
    else
        assert(scan.shape.columns >= 1 && scan.shape.columns <= MAX_COLUMNS);
}

static void read_as_chunk(json_t *body) {
    const struct scan_shape largest = {MAX_FRAMES, MAX_ROWS, MAX_COLUMNS, .flats = MAX_FLATS, .darks = 1};
    struct chunk_request chunk;
    struct error error;
    if (!fields_parse(chunk_fields, &chunk, body, "field", &error) ||
        !chunk_check(&chunk, &largest, SCAN_HELD, &error))
        check_refusal_travels(&error);
    else
        assert(chunk_bytes(&chunk, &largest) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error error;
    json_t *body = message_decode(data, size, &error);
    if (body) {
        read_as_scan(body);
        read_as_chunk(body);
        message_to_error(body, &error);
        assert(error.status != STATUS_OK);
    } else {
        check_refusal_travels(&error);
    }
    json_decref(body);
    return 0;
}
