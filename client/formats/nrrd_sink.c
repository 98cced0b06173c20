/* A volume as NRRD, for 3D Slicer and ParaView: a header of text, and then the voxels. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "proto/settings.h"

/* The header leaves room for what the record gains by the end: warnings and the histogram, and residuals. */
#define SPARE_BYTES (64 * KIB)
#define RESIDUAL_BYTES 24
#define FILLER_LINE 128

/* Columns, rows and slices make right-handed axes, as this space's do. ITK takes every length for
 * millimetres. */
static void print_fields(const struct sink *sink, FILE *out) {
    static const char *const types[PIXEL_TYPE_COUNT] = {
        [PIXEL_FLOAT32] = "float", [PIXEL_UINT16] = "unsigned short", [PIXEL_UINT8] = "unsigned char"};
    const struct volume *volume = &sink->volume;
    const bool is_series = volume->times > 0;
    const double step = sink_voxel_um(sink) > 0 ? sink_voxel_um(sink) / 1000 : 1;
    fprintf(out, "NRRD0004\ntype: %s\ndimension: %d\nspace: left-posterior-superior\n",
            types[volume->pixel_type], 3 + is_series);
    fprintf(out, "sizes: %" PRId64 " %" PRId64 " %" PRId64, volume->width, volume->height, volume->slices);
    if (is_series)
        fprintf(out, " %" PRId64, volume->times);
    fprintf(out, "\nspace directions: (%.12g,0,0) (0,%.12g,0) (0,0,%.12g)%s\n", step, step, step,
            is_series ? " none" : "");
    fprintf(out, "kinds: domain domain domain%s\n", is_series ? " list" : "");
    if (sink_voxel_um(sink) > 0)
        fputs("space units: \"mm\" \"mm\" \"mm\"\n", out);
    fprintf(out, "space origin: (0,0,%.12g)\nendian: little\nencoding: raw",
            step * (double)volume->first_slice);
}

/* Comments fill it up to the voxels, if those have their place already. The caller frees it. */
static char *make_header(const struct sink *sink, size_t *size) {
    char *header = NULL, *record = record_as_line(sink->report, "");
    FILE *out = record ? open_memstream(&header, size) : NULL;
    if (out) {
        print_fields(sink, out);
        fprintf(out, RECORD_COMMENT "%s\n#", record);
        for (int64_t left = sink->first_offset - ftell(out) - 2; left > 0; left--)
            fputc(left % FILLER_LINE == 0 ? '\n' : '#', out);
        fputs("\n\n", out);
        fclose(out);
    }
    free(record);
    return header;
}

static bool lay_out(struct sink *sink, struct error *error) {
    const int64_t iterations = message_integer(json_object_get(sink->report, "settings"), "iterations");
    size_t size = 0;
    free(make_header(sink, &size));
    sink->first_offset = round_up(
        (int64_t)size + SPARE_BYTES + RESIDUAL_BYTES * clamp64(iterations, 0, MAX_ITERATIONS), 4 * KIB);
    return ftruncate(sink->fd, sink->first_offset +
                                   volume_planes(&sink->volume) * volume_plane_bytes(&sink->volume)) == 0 ||
           fail(error, STATUS_SYSTEM, "%m");
}

static bool finish(struct sink *sink, struct error *error) {
    size_t size = 0;
    char *header = make_header(sink, &size);
    const bool ok =
        (!header || (int64_t)size == sink->first_offset ||
         fail(error, STATUS_LIMIT, "the record has outgrown the header: choose another format")) &&
        ((header && write_at(sink->fd, header, (int64_t)size, 0)) || fail(error, STATUS_SYSTEM, "%m"));
    free(header);
    return ok;
}

const struct sink_format nrrd_format = {.name = "NRRD",
                                        .takes = TAKES_SERIES,
                                        .lay_out = lay_out,
                                        .write = sink_write_at_offset,
                                        .finish = finish};
