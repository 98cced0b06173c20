#include "client/recon/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/picture.h"
#include "client/recon/lettering.h"
#include "proto/pixels.h"
#include "proto/plan/sample.h"

#define WIDEST_SHEET 8192
#define LEAST_TILE 256
#define GAP 6

bool sheet_begin(struct sheet *sheet, int64_t count, struct error *error) {
    if (count > MOST_TILES)
        return fail(error, STATUS_INVALID,
                    "a contact sheet has at most %d values: write a stack, such as NAME.h5", MOST_TILES);
    *sheet = (struct sheet){count, count <= 3 ? count : (int64_t)ceil(sqrt((double)count)),
                            calloc((size_t)count, sizeof *sheet->tiles)};
    return sheet->tiles || fail(error, STATUS_NO_MEMORY, "out of memory");
}

bool sheet_add(struct sheet *sheet, int64_t index, const float *pixels, int64_t width, int64_t height,
               struct error *error) {
    if (!image_begin(&sheet->tiles[index], (int64_t[]){1, height, width}, WIDEST_SHEET / sheet->columns,
                     error))
        return false;
    image_add(&sheet->tiles[index], 0, pixels);
    return true;
}

static bool find_contrast(const struct sheet *sheet, struct interval *contrast, struct error *error) {
    const int64_t each = sample_count(sheet->count, LEAST_TILE * LEAST_TILE);
    float *samples = malloc((size_t)(each * sheet->count) * sizeof *samples);
    if (!samples)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    int64_t taken = 0;
    for (const struct image *tile = sheet->tiles; tile < sheet->tiles + sheet->count; tile++) {
        const int64_t pixels = tile->shape[1] * tile->shape[2], count = min64(each, pixels);
        sample_take(samples + taken, count, 0, tile->values, PIXEL_FLOAT32, pixels);
        taken += count;
    }
    *contrast = sample_percentiles(samples, taken, PICTURE_OUTER_SHARE);
    contrast->high = contrast->high > contrast->low ? contrast->high : contrast->low + 1;
    free(samples);
    return true;
}

/* Enlarges it, as far as its place allows. */
static void draw_tile(const struct image *tile, const int64_t place[2], struct interval contrast,
                      float *corner, int64_t pitch) {
    const double zoom =
        fmin((double)place[0] / (double)tile->shape[1], (double)place[1] / (double)tile->shape[2]);
    const int64_t height = llround(zoom * (double)tile->shape[1]),
                  width = llround(zoom * (double)tile->shape[2]);
    for (int64_t row = 0; row < height; row++) {
        const float *line = tile->values + row * tile->shape[1] / height * tile->shape[2];
        for (int64_t column = 0; column < width; column++)
            corner[row * pitch + column] =
                (float)fmin(fmax(line[column * tile->shape[2] / width], contrast.low), contrast.high);
    }
}

struct label {
    char text[256];
};

static struct label label_of(const char *name, const json_t *values, int64_t index) {
    struct label label;
    snprintf(label.text, sizeof label.text, "%s %s", name,
             json_string_value(json_array_get(values, (size_t)index)));
    return label;
}

bool sheet_draw(const struct sheet *sheet, const char *name, const json_t *values, struct image *picture,
                struct error *error) {
    struct interval contrast;
    int64_t place[2] = {1, 1}, letters = 1;
    for (int64_t i = 0; i < sheet->count; i++) {
        place[0] = max64(place[0], sheet->tiles[i].shape[1]);
        place[1] = max64(place[1], sheet->tiles[i].shape[2]);
        letters = max64(letters, (int64_t)strlen(label_of(name, values, i).text));
    }
    const int64_t zoom = divide_up(LEAST_TILE, max64(place[0], place[1]));
    place[0] *= zoom;
    place[1] *= zoom;
    const int64_t dot =
        max64(1, min64(place[1] * sheet->columns / 600 + 1, place[1] / (letters * LETTER_WIDTH)));
    const int64_t label_height = (LETTER_HEIGHT + 2) * dot;
    const int64_t cell[2] = {place[0] + label_height + GAP,
                             max64(place[1], letters * LETTER_WIDTH * dot) + GAP};
    const int64_t shape[3] = {1, divide_up(sheet->count, sheet->columns) * cell[0] + GAP,
                              sheet->columns * cell[1] + GAP};
    if (!find_contrast(sheet, &contrast, error) || !image_begin(picture, shape, INT32_MAX, error))
        return false;
    for (int64_t i = 0; i < shape[1] * shape[2]; i++)
        picture->values[i] = (float)contrast.low;
    for (int64_t i = 0; i < sheet->count; i++) {
        float *corner = picture->values + (GAP + i / sheet->columns * cell[0]) * shape[2] + GAP +
                        i % sheet->columns * cell[1];
        lettering_draw(label_of(name, values, i).text, dot, (float)contrast.high, corner, shape[2]);
        draw_tile(&sheet->tiles[i], place, contrast, corner + label_height * shape[2], shape[2]);
    }
    return true;
}

void sheet_free(struct sheet *sheet) {
    for (int64_t i = 0; sheet->tiles && i < sheet->count; i++)
        image_free(&sheet->tiles[i]);
    free(sheet->tiles);
}
