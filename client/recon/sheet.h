/* A contact sheet: slices side by side with one grey scale, each under its label. */
#pragma once

#include <jansson.h>

#include "client/recon/image.h"

#define MOST_TILES 400

/* Starts zeroed. */
struct sheet {
    int64_t count, columns;
    struct image *tiles;
};

bool sheet_begin(struct sheet *sheet, int64_t count, struct error *error);
bool sheet_add(struct sheet *sheet, int64_t index, const float *pixels, int64_t width, int64_t height,
               struct error *error);
/* Once it has all its tiles. `values` are texts. The caller frees the picture. */
bool sheet_draw(const struct sheet *sheet, const char *name, const json_t *values, struct image *picture,
                struct error *error);
void sheet_free(struct sheet *sheet);
