/* A volume as bare voxels, with a .vgi header for VGStudio, and the record in a third file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/raw_names.h"
#include "client/formats/sink.h"

bool raw_names_for(struct raw_names *names, const char *path) {
    if (!has_suffix(path, ".vgi") && !has_suffix(path, ".raw") && !has_suffix(path, ".vol"))
        return false;
    const int stem = (int)(strlen(path) - strlen(".vgi"));
    const bool is_header = has_suffix(path, ".vgi");
    snprintf(names->voxels, PATH_MAX, "%.*s%s", stem, path, is_header ? ".raw" : path + stem);
    snprintf(names->header, PATH_MAX, "%.*s%s", stem, path, is_header ? path + stem : ".vgi");
    snprintf(names->record, PATH_MAX, "%.*s.tomod.json", stem, path);
    return true;
}

static bool lay_out(struct sink *sink, struct error *error) {
    if (strpbrk(last_name(sink->draft.final_path), "\r\n"))
        return fail(error, STATUS_INVALID, "a .vgi file cannot name a file with a line break in its name");
    return ftruncate(sink->fd, sink->volume.slices * volume_plane_bytes(&sink->volume)) == 0 ||
           fail(error, STATUS_SYSTEM, "%m");
}

/* The keys, and their case, are those of the files that Nikon's scanners write for VGStudio. */
static void print_header(const struct sink *sink, FILE *out) {
    const struct volume *volume = &sink->volume;
    const json_t *histogram = json_object_get(sink->report, "histogram");
    const double largest = pixel_largest(volume->pixel_type),
                 voxel_mm = sink_voxel_um(sink) > 0 ? sink_voxel_um(sink) / 1000 : 1;
    const char *type = largest > 0 ? "unsigned integer" : "float";
    const int bits = (int)(8 * pixel_bytes(volume->pixel_type));
    char size[64], range[64];
    snprintf(size, sizeof size, "%" PRId64 " %" PRId64 " %" PRId64, volume->width, volume->height,
             volume->slices);
    snprintf(range, sizeof range, "%.9g %.9g",
             largest > 0 ? 0 : json_number_value(json_object_get(histogram, "low")),
             largest > 0 ? largest : json_number_value(json_object_get(histogram, "high")));
    fprintf(out,
            "{volume1}\r\n[representation]\r\nsize = %s\r\ndatatype = %s\r\ndatarange = %s\r\nbitsperelement "
            "= %d\r\n",
            size, type, range, bits);
    fprintf(out,
            "[file1]\r\nRegionOfInterestStart = 0 0 0\r\nRegionOfInterestEnd = %" PRId64 " %" PRId64
            " %" PRId64 "\r\n",
            volume->width - 1, volume->height - 1, volume->slices - 1);
    fprintf(out, "SkipHeader = 0\r\nFileFormat = raw\r\nSize = %s\r\nName = %s\r\n", size,
            last_name(sink->draft.final_path));
    fprintf(out, "Datatype = %s\r\ndatarange = %s\r\nBitsPerElement = %d\r\n", type, range, bits);
    fprintf(out,
            "{volumeprimitive1}\r\n[geometry]\r\nstatus = visible\r\nresolution = %.9g %.9g %.9g\r\nunit = "
            "mm\r\n",
            voxel_mm, voxel_mm, voxel_mm);
    fputs("[volume]\r\nvolume = volume1\r\n", out);
}

static bool finish(struct sink *sink, struct error *error) {
    char *header = NULL, *record = json_dumps(sink->report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    size_t size = 0;
    FILE *out = open_memstream(&header, &size);
    if (out)
        print_header(sink, out);
    const bool ok = (out && fclose(out) == 0 && record &&
                     write_file(sink->companions[0].path, record, (int64_t)strlen(record)) &&
                     write_file(sink->companions[1].path, header, (int64_t)size)) ||
                    fail(error, STATUS_SYSTEM, "%m");
    free(header);
    free(record);
    return ok;
}

const struct sink_format raw_format = {
    .name = "a .vgi file", .lay_out = lay_out, .write = sink_write_at_offset, .finish = finish};
