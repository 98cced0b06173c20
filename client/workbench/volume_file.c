/* A volume in files: its planes, and all of it in coarse voxels. */
#include "client/formats/volume_file.h"

#include <stdlib.h>

#include "client/workbench/dataset.h"

struct opened_volume {
    struct volume_file file;
    bool is_open;
};

static void close_own(struct dataset *dataset) {
    struct opened_volume *own = dataset->own;
    volume_file_close(&own->file);
    *own = (struct opened_volume){0};
}

/* Slices, lines and columns. */
struct block {
    struct range sides[3];
    int64_t position;
};

static struct block block_for(const struct volume *volume, const struct wish *wish) {
    struct block block = {{{0, volume->slices}, {0, volume->height}, {0, volume->width}}, -1};
    if (wish->view == CUT_VOLUME)
        return block;
    struct range *side = &block.sides[wish->view];
    const int64_t first = wish->view == CUT_XY ? volume->first_slice : 0;
    const int64_t index =
        wish->position < 0 ? side->end / 2 : clamp64(wish->position - first, 0, side->end - 1);
    *side = (struct range){index, index + 1};
    block.position = first + index;
    return block;
}

/* Of the slices that are binned together, it reads only the middle one. */
static bool read_block(struct dataset *dataset, const struct block *block, int64_t first_plane,
                       struct image *image, struct error *error) {
    struct volume_file *file = &((struct opened_volume *)dataset->own)->file;
    const struct range lines = block->sides[1], columns = block->sides[2];
    float *values = malloc((size_t)(range_count(lines) * file->volume.width) * sizeof *values);
    bool ok = values || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t slice = 0; ok && slice < image->full_shape[0]; slice += image->step) {
        const int64_t end = min64(slice + image->step, image->full_shape[0]);
        ok = dataset->listener.goes_on(&dataset->listener, error) &&
             volume_file_read(file, first_plane + block->sides[0].first + (slice + end) / 2, lines, values,
                              error);
        for (int64_t line = 0; ok && range_count(columns) == 1 && line < range_count(lines); line++)
            values[line] = values[line * file->volume.width + columns.first];
        for (int64_t same = slice; ok && same < end; same++)
            image_add(image, same, values);
        dataset->progress = (double)slice / (double)image->full_shape[0];
    }
    free(values);
    return ok;
}

static json_t *describe(const struct volume_file *file, int64_t position, int64_t time) {
    const struct volume *volume = &file->volume;
    json_t *said = file->record ? json_deep_copy(file->record) : json_pack("{s{}}", "settings");
    json_object_del(said, "shifts_columns");
    json_object_del(said, "shifts_rows");
    json_object_set_new(json_object_get(said, "settings"), "roi",
                        json_string("all")); /* positions count in what is stored */
    json_object_update_new(said,
                           json_pack("{sI sI sI s[II] ss sI si}", "position", (json_int_t)position, "time",
                                     (json_int_t)time, "times", (json_int_t)volume->times, "levels",
                                     (json_int_t)volume->first_slice,
                                     (json_int_t)volume->first_slice + volume->slices, "level_name", "slice",
                                     "top_level", (json_int_t)volume->first_slice, "level_step", 1));
    return said;
}

static json_t *draw(struct dataset *dataset, const struct wish *wish, const struct choices *choices,
                    struct image *image, struct error *error) {
    struct opened_volume *own = dataset->own;
    const struct volume *volume = &own->file.volume;
    (void)choices;
    if (wish->view > CUT_VOLUME) {
        error_set(error, STATUS_INVALID, "a volume has no projections");
        return NULL;
    }
    if (!own->is_open && !(own->is_open = volume_file_open(&own->file, dataset->path, error))) {
        close_own(dataset);
        return NULL;
    }
    const struct block block = block_for(volume, wish);
    const int64_t time = clamp64(wish->time, 0, volume->times - 1);
    const int64_t shape[3] = {range_count(block.sides[0]), range_count(block.sides[1]),
                              range_count(block.sides[2])};
    return image_begin(image, shape, wish_longest_side(wish), error) &&
                   read_block(dataset, &block, time * volume->slices, image, error)
               ? describe(&own->file, block.position, time)
               : NULL;
}

static json_t *files_of(const struct dataset *dataset) {
    return ((const struct opened_volume *)dataset->own)->file.source.findings.files;
}

const struct dataset_kind volume_file_kind = {sizeof(struct opened_volume), draw, NULL, close_own, files_of};
