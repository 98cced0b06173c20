#include "client/formats/picture.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/record.h"
#include "proto/pixels.h"

static void give_up(png_structp png, png_const_charp reason) {
    (void)reason;
    png_longjmp(png, 1);
}

static void keep_quiet(png_structp png, png_const_charp warning) {
    (void)png, (void)warning;
}

static void write_rows(png_structp png, png_infop info, const struct picture *picture, uint8_t *greys) {
    const double span = picture->contrast.high - picture->contrast.low;
    png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height, 8, PNG_COLOR_TYPE_GRAY,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_sRGB(png, info, PNG_sRGB_INTENT_PERCEPTUAL);
    png_set_text(png, info,
                 &(png_text){.compression = PNG_TEXT_COMPRESSION_zTXt,
                             .key = RECORD_ATTRIBUTE,
                             .text = (char *)picture->record},
                 picture->record != NULL);
    png_write_info(png, info);
    for (int64_t row = 0; row < picture->height; row++) {
        pixels_from_float(greys, picture->values + row * picture->width, PIXEL_UINT8, picture->width,
                          (float)picture->contrast.low, span > 0 ? (float)(UINT8_MAX / span) : 0);
        png_write_row(png, greys);
    }
    png_write_end(png, NULL);
}

static bool encode(png_structp png, png_infop info, const struct picture *picture, uint8_t *greys,
                   FILE *out) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_init_io(png, out);
    write_rows(png, info, picture, greys);
    return true;
}

/* Into memory, since libpng does not say why a write failed. */
char *picture_encode(const struct picture *picture, size_t *size, struct error *error) {
    char *bytes = NULL;
    FILE *out = open_memstream(&bytes, size);
    uint8_t *greys = malloc((size_t)picture->width);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, keep_quiet);
    png_infop info = png_create_info_struct(png);
    const bool encoded = out && greys && info && encode(png, info, picture, greys, out);
    png_destroy_write_struct(&png, &info);
    free(greys);
    if (out && fclose(out) == 0 && encoded)
        return bytes;
    free(bytes);
    error_set(error, STATUS_NO_MEMORY, "out of memory");
    return NULL;
}

static bool read_head(png_structp png, png_infop info, FILE *file) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_init_io(png, file);
    png_read_info(png, info);
    return true;
}

char *picture_read_record(const char *path) {
    FILE *file = fopen(path, "re");
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, keep_quiet);
    png_infop info = png_create_info_struct(png);
    png_textp texts = NULL;
    const int count = file && info && read_head(png, info, file) ? png_get_text(png, info, &texts, NULL) : 0;
    char *record = NULL;
    for (int i = 0; i < count && !record; i++)
        record = strcmp(texts[i].key, RECORD_ATTRIBUTE) == 0 ? strdup(texts[i].text) : NULL;
    png_destroy_read_struct(&png, &info, NULL);
    if (file)
        fclose(file);
    return record;
}
