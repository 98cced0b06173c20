#include "client/volumes/part.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/record.h"

/* A circle is the same in all slices, so these many show it. */
#define CIRCLE_SLICES 8

/* A cone's mask narrows towards both ends, and so does laminography's. */
static bool mask_varies(const json_t *record) {
    const json_t *settings = json_object_get(record, "settings");
    return strcmp(message_text(settings, "beam"), "cone") == 0 ||
           json_number_value(json_object_get(settings, "axis_tilt")) != 0 || json_object_get(record, "poses");
}

bool part_find_spans(struct part *part, struct crew *crew, struct error *error) {
    const struct volume *volume = &part->file.volume;
    const json_t *record = part->file.record;
    if (strcmp(message_text(json_object_get(record, "settings"), "mask"), "circle") != 0)
        return true;
    const struct interval range = record_range(record);
    /* What the mask's zero has become among integers. */
    const double zero = isnan(range.low) ? 0 : fmin(fmax(0, range.low), range.high);
    const double near =
        isnan(range.low) ? 0 : 0.501 * (range.high - range.low) / pixel_largest(volume->pixel_type);
    const bool varies = mask_varies(record);
    const int64_t count = volume->width * volume->height,
                  step = varies ? 1 : divide_up(volume->slices, CIRCLE_SLICES);
    float *values = malloc((size_t)count * sizeof *values);
    part->spans = calloc((size_t)count, sizeof *part->spans);
    bool ok = (values && part->spans) || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int32_t z = 0; ok && z < volume->slices; z += (int32_t)step) {
        ok = crew_goes_on(crew, error) &&
             volume_file_read(&part->file, z, (struct range){0, volume->height}, values, error);
        for (int64_t i = 0; ok && i < count; i++)
            if (fabs(values[i] - zero) > near)
                part->spans[i] = (struct span){part->spans[i].end > 0 ? part->spans[i].first : z, z + 1};
    }
    /* Air without noise is zero too, but lies within the circle. */
    const double middle[] = {(double)(volume->height - 1) / 2, (double)(volume->width - 1) / 2};
    const double inscribed = (double)min64(volume->width, volume->height) / 2 - 1;
    for (int64_t y = 0; ok && !varies && y < volume->height; y++)
        for (int64_t x = 0; x < volume->width; x++)
            if (part_span(part, y, x).end > 0 ||
                hypot((double)y - middle[0], (double)x - middle[1]) < inscribed)
                part->spans[y * volume->width + x] = (struct span){0, (int32_t)volume->slices};
    free(values);
    return ok;
}

/* The cells that lie wholly within the part. */
static struct range cells_inside(const struct part *part, const struct block *block, int axis) {
    const int64_t first = block->first[axis], bin = block->bin[axis];
    return (struct range){divide_up(max64(0, -first), bin),
                          clamp64((part_size(part, axis) - first) / bin, 0, block->size[axis])};
}

static void add_line(const struct part *part, const struct block *block, const float *line, int64_t z,
                     int64_t y, float *cells) {
    const struct range inside = cells_inside(part, block, 2);
    const float weight = 1 / (float)(block->bin[0] * block->bin[1] * block->bin[2]);
    for (int64_t cell = inside.first; cell < inside.end; cell++) {
        float sum = 0;
        for (int64_t x = block->first[2] + cell * block->bin[2], end = x + block->bin[2]; x < end; x++) {
            const struct span span = part_span(part, y, x);
            sum += z >= span.first && z < span.end ? line[x] : NAN;
        }
        cells[cell] += weight * sum;
    }
}

static void mark_outside(const struct part *part, const struct block *block) {
    const struct range zs = cells_inside(part, block, 0), ys = cells_inside(part, block, 1),
                       xs = cells_inside(part, block, 2);
    float *cell = block->values;
    for (int64_t z = 0; z < block->size[0]; z++)
        for (int64_t y = 0; y < block->size[1]; y++)
            for (int64_t x = 0; x < block->size[2]; x++)
                *cell++ =
                    z >= zs.first && z < zs.end && y >= ys.first && y < ys.end && x >= xs.first && x < xs.end
                        ? 0
                        : NAN;
}

static void blur_line(float *cells, int64_t count, int64_t stride) {
    float before = NAN;
    for (int64_t i = 0; i < count; i++) {
        const float own = cells[i * stride];
        cells[i * stride] = (before + 2 * own + (i + 1 < count ? cells[(i + 1) * stride] : NAN)) / 4;
        before = own;
    }
}

static void blur(const struct block *block) {
    const int64_t strides[] = {block->size[1] * block->size[2], block->size[2], 1};
    for (int axis = 0; axis < 3; axis++)
        for (int64_t start = 0; start < block_cells(block); start += strides[axis] * block->size[axis])
            for (int64_t i = 0; i < strides[axis]; i++)
                blur_line(block->values + start + i, block->size[axis], strides[axis]);
}

bool part_read_block(struct part *part, struct block *block, struct crew *crew, struct error *error) {
    const struct range zs = cells_inside(part, block, 0), ys = cells_inside(part, block, 1);
    const struct range lines = {block->first[1] + ys.first * block->bin[1],
                                block->first[1] + ys.end * block->bin[1]};
    const int64_t width = part_size(part, 2);
    float *values = malloc((size_t)(max64(1, range_count(lines)) * width) * sizeof *values);
    block->values = calloc((size_t)block_cells(block), sizeof *block->values);
    bool ok = (values && block->values) || fail(error, STATUS_NO_MEMORY, "out of memory");
    if (ok)
        mark_outside(part, block);
    for (int64_t i = zs.first * block->bin[0]; ok && range_count(lines) > 0 && i < zs.end * block->bin[0];
         i++) {
        const int64_t z = block->first[0] + i;
        ok = crew_goes_on(crew, error) && volume_file_read(&part->file, z, lines, values, error);
        for (int64_t y = lines.first; ok && y < lines.end; y++)
            add_line(part, block, values + (y - lines.first) * width, z, y,
                     block->values +
                         (i / block->bin[0] * block->size[1] + (y - block->first[1]) / block->bin[1]) *
                             block->size[2]);
    }
    if (ok)
        blur(block);
    free(values);
    return ok;
}

void part_close(struct part *part) {
    volume_file_close(&part->file);
    free(part->spans);
    free(part->coarse.values);
}
