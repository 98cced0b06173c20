/* The pages of TIFF files as a reel. Each read opens its files itself, so threads share nothing. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/reel.h"
#include "client/formats/tiff_util.h"
#include "proto/pixels.h"

#define LARGEST_BLOCK_BYTES (2 * GIB)

struct form {
    uint32_t width, height;
    uint16_t bits, format;
};

struct page {
    const char *path;
    uint64_t directory;
    int64_t offset; /* of its pixels if they are in one uncompressed run, or else 0 */
    bool swapped;
};

struct tiff_reel {
    struct reel reel;
    struct form form;
    json_t *paths;
    struct page *pages;
};

/* Signed and 64-bit numbers become float32. */
static bool needs_converting(const struct form *form) {
    return form->format == SAMPLEFORMAT_INT || form->bits == 64;
}

static void convert(const struct form *form, void *out, const void *in, int64_t count) {
    if (!needs_converting(form)) {
        memcpy(out, in, (size_t)count * (form->bits / 8));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        ((float *)out)[i] = form->bits == 8    ? (float)((const int8_t *)in)[i]
                            : form->bits == 16 ? (float)((const int16_t *)in)[i]
                            : form->bits == 32 ? (float)((const int32_t *)in)[i]
                                               : (float)((const double *)in)[i];
}

static bool read_plain_page(const struct form *form, const struct page *page, struct range rows, void *out,
                            struct error *error) {
    const int64_t count = range_count(rows) * form->width, bytes = form->bits / 8;
    const int fd = open(page->path, O_RDONLY | O_CLOEXEC);
    const bool ok =
        (fd >= 0 && read_at(fd, out, count * bytes, page->offset + rows.first * form->width * bytes)) ||
        fail(error, STATUS_SYSTEM, "cannot read %s: %m", page->path);
    if (fd >= 0)
        close(fd);
    if (page->swapped && bytes == 2)
        TIFFSwabArrayOfShort(out, count);
    if (page->swapped && bytes == 4)
        TIFFSwabArrayOfLong(out, count);
    return ok;
}

/* The size of a tile, or of a strip, which is like a tile as wide as the image. */
static void get_block(TIFF *tiff, const struct form *form, uint32_t *width, uint32_t *height) {
    *width = form->width;
    *height = 0;
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, height);
        *height = (uint32_t)min64(*height, form->height);
    }
}

static bool read_form(TIFF *tiff, const char *path, struct form *form, struct error *error) {
    uint16_t samples = 1, compression = COMPRESSION_NONE;
    uint32_t width, height;
    *form = (struct form){0};
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &form->width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &form->height);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &form->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &form->format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    get_block(tiff, form, &width, &height);
    const bool whole = form->format == SAMPLEFORMAT_UINT || form->format == SAMPLEFORMAT_INT;
    if (samples != 1)
        return fail(error, STATUS_INVALID, "%s has %d channels, but frames are grey", path, samples);
    if (!(whole && (form->bits == 8 || form->bits == 16 || form->bits == 32)) &&
        !(form->format == SAMPLEFORMAT_IEEEFP && (form->bits == 32 || form->bits == 64)))
        return fail(error, STATUS_INVALID,
                    "%s has pixels of %d bits: integers may have 8, 16 or 32, and floats 32 or 64", path,
                    form->bits);
    if (!TIFFIsCODECConfigured(compression))
        return fail(error, STATUS_UNSUPPORTED, "%s has compression %d, which libtiff lacks", path,
                    compression);
    if (form->width < 1 || form->width > MAX_COLUMNS || form->height < 1 || form->height > MAX_ROWS)
        return fail(error, STATUS_LIMIT, "%s must have from 1 to %d rows and from 1 to %d columns", path,
                    MAX_ROWS, MAX_COLUMNS);
    return (width > 0 && height > 0 && (double)width * height * form->bits / 8 <= LARGEST_BLOCK_BYTES) ||
           fail(error, STATUS_LIMIT, "%s has strips or tiles that are empty, or above 2 GiB", path);
}

static bool check_form(const struct tiff_reel *own, const struct form *form, const char *path,
                       struct error *error) {
    const struct form *first = &own->form;
    return memcmp(form, first, sizeof *form) == 0 ||
           fail(error, STATUS_INVALID,
                "the images differ in size or type: %s has %u x %u pixels of %d bits, but %s has %u x %u of "
                "%d",
                path, form->height, form->width, form->bits, own->pages[0].path, first->height, first->width,
                first->bits);
}

static bool decode_page(TIFF *tiff, const struct tiff_reel *own, struct range rows, char *out) {
    const struct form *form = &own->form;
    uint32_t width, height;
    get_block(tiff, form, &width, &height);
    const int64_t in_bytes = form->bits / 8, out_bytes = pixel_bytes(own->reel.pixel_type);
    const int64_t size = in_bytes * width * height;
    char *block = malloc((size_t)size);
    bool ok = block;
    for (int64_t top = rows.first / height * height; ok && top < rows.end; top += height)
        for (int64_t left = 0; ok && left < form->width; left += width) {
            const int64_t end = min64(top + height, rows.end);
            ok = (TIFFIsTiled(tiff) ? TIFFReadTile(tiff, block, (uint32_t)left, (uint32_t)top, 0, 0)
                                    : TIFFReadEncodedStrip(tiff, (uint32_t)(top / height), block, size)) >=
                 (end - top) * width * in_bytes;
            for (int64_t row = max64(top, rows.first); ok && row < end; row++)
                convert(form, out + ((row - rows.first) * form->width + left) * out_bytes,
                        block + (row - top) * width * in_bytes, min64(width, form->width - left));
        }
    free(block);
    return ok;
}

static bool read_coded_page(const struct tiff_reel *own, const struct page *page, struct range rows,
                            void *out, struct error *error) {
    TIFF *tiff = tiff_open_at(page->path, page->directory, error);
    if (!tiff)
        return false;
    struct form form; /* the file may have changed since it was first opened */
    const bool ok = read_form(tiff, page->path, &form, error) && check_form(own, &form, page->path, error) &&
                    (decode_page(tiff, own, rows, out) || tiff_fail(error, page->path));
    TIFFClose(tiff);
    return ok;
}

static bool read_pages(const struct reel *reel, struct range outer, struct range inner, void *out,
                       struct error *error) {
    const struct tiff_reel *own = (const struct tiff_reel *)reel;
    const int64_t bytes = range_count(inner) * reel->shape[2] * pixel_bytes(reel->pixel_type);
    for (int64_t i = outer.first; i < outer.end; i++) {
        const struct page *page = &own->pages[i];
        char *at = (char *)out + (i - outer.first) * bytes;
        if (!(page->offset ? read_plain_page(&own->form, page, inner, at, error)
                           : read_coded_page(own, page, inner, at, error)))
            return false;
    }
    return true;
}

static int64_t plain_offset(TIFF *tiff, const struct form *form) {
    uint16_t compression = COMPRESSION_NONE, fill = FILLORDER_MSB2LSB;
    uint32_t width, height;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &fill);
    get_block(tiff, form, &width, &height);
    if (compression != COMPRESSION_NONE || fill != FILLORDER_MSB2LSB || TIFFIsTiled(tiff) ||
        needs_converting(form))
        return 0;
    const uint64_t first = TIFFGetStrileOffset(tiff, 0), bytes = (uint64_t)width * height * (form->bits / 8);
    for (uint32_t strip = 1; strip < TIFFNumberOfStrips(tiff); strip++)
        if (TIFFGetStrileOffset(tiff, strip) != first + strip * bytes)
            return 0;
    return first < INT64_MAX / 2 ? (int64_t)first : 0;
}

static bool add_page(struct tiff_reel *own, const struct page *page, int64_t file_bytes,
                     struct error *error) {
    const int64_t count = own->reel.shape[0];
    if (page->offset &&
        page->offset + (int64_t)own->form.width * own->form.height * (own->form.bits / 8) > file_bytes)
        return fail(error, STATUS_INVALID, "%s is cut short: it ends before its pixels do", page->path);
    if (count == MAX_FRAMES)
        return fail(error, STATUS_LIMIT, "there are more than %d images", MAX_FRAMES);
    if ((count & (count - 1)) == 0) {
        struct page *pages = realloc(own->pages, (size_t)max64(1, 2 * count) * sizeof *pages);
        if (!pages)
            return fail(error, STATUS_NO_MEMORY, "out of memory");
        own->pages = pages;
    }
    own->pages[own->reel.shape[0]++] = *page;
    return true;
}

/* Beyond 4 GiB ImageJ writes only the first page's directory, and the other pages' pixels after its own. */
static int64_t pages_in_directory(TIFF *tiff) {
    const char *text = NULL, *images = NULL;
    if (TIFFCurrentDirectory(tiff) == 0 && TIFFLastDirectory(tiff) &&
        TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && strncmp(text, "ImageJ=", 7) == 0)
        images = strstr(text, "\nimages=");
    return images ? max64(1, strtoll(images + 8, NULL, 10)) : 1;
}

static bool add_directory(struct tiff_reel *own, TIFF *tiff, const char *path, int64_t file_bytes,
                          struct error *error) {
    struct form form;
    uint32_t kind = 0, width, height;
    if (TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind) && kind & FILETYPE_REDUCEDIMAGE)
        return true;
    if (!read_form(tiff, path, &form, error))
        return false;
    if (own->reel.shape[0] == 0)
        own->form = form;
    else if (!check_form(own, &form, path, error))
        return false;
    struct page page = {path, TIFFCurrentDirOffset(tiff), plain_offset(tiff, &form), TIFFIsByteSwapped(tiff)};
    get_block(tiff, &form, &width, &height);
    if (!page.offset)
        own->reel.block[1] = max64(own->reel.block[1], height);
    for (int64_t left = page.offset ? pages_in_directory(tiff) : 1; left > 0; left--) {
        if (!add_page(own, &page, file_bytes, error))
            return false;
        page.offset += (int64_t)form.width * form.height * (form.bits / 8);
    }
    return true;
}

static bool add_file(struct tiff_reel *own, const char *path, struct findings *findings,
                     struct error *error) {
    TIFF *tiff = tiff_open(path, error);
    if (!tiff)
        return false;
    uint16_t orientation;
    if (own->reel.shape[0] == 0 && TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation) &&
        orientation != ORIENTATION_TOPLEFT)
        warnings_add(findings->warnings, WARNING_ORIENTATION_IGNORED, last_name(path), orientation);
    struct stat file;
    bool ok = fstat(TIFFFileno(tiff), &file) == 0 || fail(error, STATUS_SYSTEM, "%s: %m", path);
    while (ok && (ok = add_directory(own, tiff, path, file.st_size, error)) && !TIFFLastDirectory(tiff))
        ok = TIFFReadDirectory(tiff) || tiff_fail(error, path);
    TIFFClose(tiff);
    return ok;
}

static void release(struct reel *reel) {
    json_decref(((struct tiff_reel *)reel)->paths);
    free(((struct tiff_reel *)reel)->pages);
}

struct reel *tiff_reel_open(const json_t *paths, struct findings *findings, struct error *error) {
    struct tiff_reel *own = malloc(sizeof *own);
    if (!own) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *own = (struct tiff_reel){
        .reel = {.block = {1, 1}, .order = ORDER_UNSTATED, .read = read_pages, .release = release},
        .paths = json_deep_copy(paths)};
    struct reel *reel = &own->reel;
    bool ok = json_array_size(own->paths) > 0 || fail(error, STATUS_INVALID, "there are no TIFF files");
    for (size_t i = 0; ok && i < json_array_size(own->paths); i++) {
        const char *path = json_string_value(json_array_get(own->paths, i));
        if (i == 0)
            snprintf(reel->name, sizeof reel->name, "%s", last_name(path));
        findings_add_file(findings, path);
        ok = add_file(own, path, findings, error);
    }
    if (!ok || (reel->shape[0] == 0 && !fail(error, STATUS_INVALID, "%s has only thumbnails", reel->name))) {
        reel_close(reel);
        return NULL;
    }
    const struct form *form = &own->form;
    reel->shape[1] = form->height;
    reel->shape[2] = form->width;
    reel->pixel_type = form->format != SAMPLEFORMAT_UINT ? PIXEL_FLOAT32
                       : form->bits == 8                 ? PIXEL_UINT8
                       : form->bits == 16                ? PIXEL_UINT16
                                                         : PIXEL_UINT32;
    return reel;
}
