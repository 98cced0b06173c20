/* A volume as one multi-page TIFF, for ImageJ or in OME's form, or as a folder with a TIFF for each slice. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "client/formats/tiff_util.h"
#include "proto/pixels.h"

#define PAGE_OVERHEAD 512
#define FIRST_PIXEL 4096
#define OME_SCHEMA "http://www.openmicroscopy.org/Schemas/OME/2016-06"

/* Readers of ImageJ's form take the pages' pixels to touch, and slices come in any order. So room for all the
 * pixels is left before the directories. libtiff appends each page's pixels at the file's end: it is told
 * that the end is their place in that room, and is given `hole`, which this file skips over. */
struct tiff_file {
    int fd, failure;
    int64_t position, size;
    int64_t pixels_at; /* while a page's pixels are being placed, and otherwise 0 */
};
static char hole;

static tmsize_t file_read(thandle_t handle, void *bytes, tmsize_t count) {
    struct tiff_file *file = handle;
    file->position += count;
    return read_at(file->fd, bytes, count, file->position - count) ? count : -1;
}

static tmsize_t file_write(thandle_t handle, void *bytes, tmsize_t count) {
    struct tiff_file *file = handle;
    if (bytes != &hole && !write_at(file->fd, bytes, count, file->position))
        file->failure = errno;
    file->position += count;
    file->size = max64(file->size, file->position);
    return file->failure ? -1 : count;
}

static toff_t file_seek(thandle_t handle, toff_t offset, int whence) {
    struct tiff_file *file = handle;
    const int64_t end = file->pixels_at ? file->pixels_at : file->size;
    file->position = (int64_t)offset + (whence == SEEK_END ? end : whence == SEEK_CUR ? file->position : 0);
    return (toff_t)file->position;
}

static toff_t file_size(thandle_t handle) {
    return (toff_t)((struct tiff_file *)handle)->size;
}

static int file_close(thandle_t handle) {
    (void)handle;
    return 0;
}

/* ImageJ's form has a name=value to a line. Its readers search all the text for equals signs. */
static void print_for_imagej(const struct sink *sink, int64_t pages, FILE *out) {
    const int64_t times = pages > 1 ? max64(1, sink->volume.times) : 1;
    char *record = record_as_line(sink->report, "=");
    fprintf(out, "ImageJ=1.11a\nimages=%" PRId64 "\nslices=%" PRId64 "\n", pages, pages / times);
    if (times > 1)
        fprintf(out, "frames=%" PRId64 "\nhyperstack=true\n", times);
    if (sink_voxel_um(sink) > 0)
        fprintf(out, "unit=micron\nspacing=%.9g\n", sink_voxel_um(sink));
    fprintf(out, "loop=false" RECORD_LINE "%s\n", record ? record : "");
    free(record);
}

/* OME's lengths are micrometres unless a unit is stated. */
static void print_for_ome(const struct sink *sink, int64_t pages, FILE *out) {
    const struct volume *volume = &sink->volume;
    char *record = record_as_line(sink->report, "=<>&");
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<OME xmlns=\"" OME_SCHEMA "\""
          " xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\""
          " xsi:schemaLocation=\"" OME_SCHEMA " " OME_SCHEMA "/ome.xsd\" Creator=\"" RECORD_SOFTWARE "\">\n",
          out);
    fprintf(out,
            "<Image ID=\"Image:0\"><Pixels ID=\"Pixels:0\" DimensionOrder=\"XYZTC\" BigEndian=\"false\" "
            "Type=\"%s\"",
            volume->pixel_type == PIXEL_FLOAT32 ? "float" : pixel_type_names[volume->pixel_type]);
    fprintf(out,
            " SizeX=\"%" PRId64 "\" SizeY=\"%" PRId64 "\" SizeZ=\"%" PRId64 "\" SizeT=\"%" PRId64
            "\" SizeC=\"1\"",
            volume->width, volume->height, volume->slices, pages / volume->slices);
    for (const char *axis = "XYZ"; *axis && sink_voxel_um(sink) > 0; axis++)
        fprintf(out, " PhysicalSize%c=\"%.9g\"", *axis, sink_voxel_um(sink));
    fprintf(out,
            ">\n<Channel ID=\"Channel:0:0\" SamplesPerPixel=\"1\"/><TiffData IFD=\"0\" PlaneCount=\"%" PRId64
            "\"/>\n",
            pages);
    fprintf(out,
            "</Pixels><AnnotationRef ID=\"Annotation:0\"/></Image>\n"
            "<StructuredAnnotations><CommentAnnotation ID=\"Annotation:0\"><Value>" RECORD_LINE "%s\n"
            "</Value></CommentAnnotation></StructuredAnnotations></OME>",
            record ? record : "");
    free(record);
}

/* The caller frees it. */
static char *describe(const struct sink *sink, int64_t pages) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        (sink->format == &ome_tiff_format ? print_for_ome : print_for_imagej)(sink, pages, out);
        fclose(out);
    }
    return text;
}

static bool label_page(TIFF *tiff, const struct sink *sink, int64_t plane) {
    char name[320] = "";
    if (sink_swept(sink))
        snprintf(name, sizeof name, "%s %s", sink_swept(sink),
                 record_value_text(sink_swept_value(sink, plane)).text);
    const double voxel_um = sink_voxel_um(sink);
    return TIFFSetField(tiff, TIFFTAG_SOFTWARE, RECORD_SOFTWARE) &&
           (!name[0] || TIFFSetField(tiff, TIFFTAG_PAGENAME, name)) &&
           (voxel_um <= 0 || (TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE) &&
                              TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / voxel_um) &&
                              TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / voxel_um)));
}

static bool place_pixels(TIFF *tiff, int64_t offset, int64_t bytes) {
    struct tiff_file *file = TIFFClientdata(tiff);
    file->pixels_at = offset;
    const bool placed = TIFFWriteRawStrip(tiff, 0, &hole, bytes) >= 0 && file->position == offset + bytes;
    file->pixels_at = 0;
    return placed;
}

static bool lay_out_page(TIFF *tiff, const struct sink *sink, const char *description, int64_t offset) {
    const struct volume *volume = &sink->volume;
    const bool floats = volume->pixel_type == PIXEL_FLOAT32 || volume->pixel_type == PIXEL_FLOAT16;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)volume->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)volume->height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)volume->height) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * pixel_bytes(volume->pixel_type))) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, floats ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           (!description || TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description)) &&
           place_pixels(tiff, offset, volume_plane_bytes(&sink->volume)) && TIFFWriteDirectory(tiff);
}

static bool lay_out_pages(const struct sink *sink, int fd, struct range planes, struct error *error) {
    struct tiff_file file = {.fd = fd};
    const int64_t pages = range_count(planes);
    char *description = describe(sink, pages);
    const bool big = pages * (volume_plane_bytes(&sink->volume) + PAGE_OVERHEAD) + 4 * MIB > UINT32_MAX;
    tiff_be_quiet();
    TIFF *tiff = TIFFClientOpen(sink->draft.final_path, big ? "wl8" : "wl", &file, file_read, file_write,
                                file_seek, file_close, file_size, NULL, NULL);
    bool ok = tiff && description;
    file.size = FIRST_PIXEL + pages * volume_plane_bytes(&sink->volume);
    for (int64_t page = 0; ok && page < pages; page++)
        ok = label_page(tiff, sink, planes.first + page) &&
             lay_out_page(tiff, sink, page == 0 ? description : NULL,
                          FIRST_PIXEL + page * volume_plane_bytes(&sink->volume));
    if (tiff)
        TIFFClose(tiff);
    free(description);
    return (ok && !file.failure) ||
           fail(error, STATUS_SYSTEM, "%s", strerror(file.failure ? file.failure : ENOMEM));
}

/* It is done again at the end, around the pixels, since the record has grown. */
static bool lay_out(struct sink *sink, struct error *error) {
    sink->first_offset = FIRST_PIXEL;
    return lay_out_pages(sink, sink->fd, (struct range){0, volume_planes(&sink->volume)}, error);
}

/* With no pixels, it renews the record of a file that is there. */
static bool write_own_file(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    const struct volume *volume = &sink->volume;
    char path[PATH_MAX + 112], time[24] = "", center[48] = "";
    const int digits = volume->first_slice + volume->slices > 100000 ? 7 : 5;
    if (volume->times > 0)
        snprintf(time, sizeof time, "%0*" PRId64 "_", volume->times > 100000 ? 7 : 5, plane / volume->slices);
    if (sink_swept(sink) && strcmp(sink_swept(sink), "center") == 0)
        snprintf(center, sizeof center, "_center_%.24s",
                 record_value_text(sink_swept_value(sink, plane)).text);
    snprintf(path, sizeof path, "%s/slice_%s%0*" PRId64 "%s.tif", sink->draft.path, time, digits,
             volume->first_slice + plane % volume->slices, center);
    const int fd = open(path, O_RDWR | O_CLOEXEC | (pixels ? O_CREAT | O_EXCL : 0), 0666);
    if (fd < 0)
        return fail(error, STATUS_SYSTEM, "%m");
    const bool ok = lay_out_pages(sink, fd, (struct range){plane, plane + 1}, error) &&
                    (!pixels || write_at(fd, pixels, volume_plane_bytes(volume), FIRST_PIXEL) ||
                     fail(error, STATUS_SYSTEM, "%m"));
    return (close(fd) == 0 || fail(error, STATUS_SYSTEM, "%m")) && ok;
}

static bool renew_first_file(struct sink *sink, struct error *error) {
    return write_own_file(sink, 0, NULL, error);
}

/* Other programs use such names too. */
static bool owns(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    struct error ignored;
    const char *software = NULL;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    TIFF *tiff = fnmatch("slice_[0-9]*.tif", name, 0) == 0 ? tiff_open(path, &ignored) : NULL;
    if (!tiff)
        return false;
    const bool ours = TIFFGetField(tiff, TIFFTAG_SOFTWARE, &software) && strncmp(software, "tomod ", 6) == 0;
    TIFFClose(tiff);
    return ours;
}

const struct sink_format tiff_format = {.name = "TIFF",
                                        .takes = TAKES_SERIES | TAKES_FLOAT16,
                                        .lay_out = lay_out,
                                        .write = sink_write_at_offset,
                                        .finish = lay_out};
const struct sink_format ome_tiff_format = {.name = "OME-TIFF",
                                            .takes = TAKES_SERIES,
                                            .lay_out = lay_out,
                                            .write = sink_write_at_offset,
                                            .finish = lay_out};
const struct sink_format tiff_folder_format = {.name = "TIFF",
                                               .takes = TAKES_SERIES | TAKES_FLOAT16,
                                               .owns = owns,
                                               .write = write_own_file,
                                               .finish = renew_first_file};
