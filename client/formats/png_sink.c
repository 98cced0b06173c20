/* A picture of the volume's middle slice, for a quick look. */
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/picture.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "proto/plan/sample.h"

/* The values, and then room for a copy. */
static bool begin(struct sink *sink, struct error *error) {
    sink->own = calloc(2 * (size_t)(sink->volume.width * sink->volume.height), sizeof(float));
    return sink->own || fail(error, STATUS_NO_MEMORY, "out of memory");
}

static bool keep_middle(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    const struct volume *volume = &sink->volume;
    (void)error;
    if (plane == volume_middle(volume))
        pixels_to_float(sink->own, pixels, volume->pixel_type, volume->width * volume->height);
    return true;
}

static bool finish(struct sink *sink, struct error *error) {
    const int64_t count = sink->volume.width * sink->volume.height;
    float *values = sink->own, *copy = memcpy(values + count, values, (size_t)count * sizeof *values);
    char *record = record_as_line(sink->report, "");
    const struct picture picture = {values, sink->volume.width, sink->volume.height,
                                    sample_percentiles(copy, count, PICTURE_OUTER_SHARE), record};
    size_t size;
    char *bytes = picture_encode(&picture, &size, error);
    const bool ok =
        bytes && (write_file(sink->draft.path, bytes, (int64_t)size) || fail(error, STATUS_SYSTEM, "%m"));
    free(bytes);
    free(record);
    return ok;
}

const struct sink_format png_format = {.name = "PNG",
                                       .takes = TAKES_SERIES | TAKES_FLOAT16,
                                       .begin = begin,
                                       .write = keep_middle,
                                       .finish = finish};
