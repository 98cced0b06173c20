/* From a cut's job to an image and its description. */
#include "client/recon/grey_range.h"
#include "client/workbench/dataset.h"
#include "proto/plan/series.h"

static bool begin(void *context, tomod_job *job, const tomod_job_info *info, struct error *error) {
    struct painting *painting = context;
    (void)job;
    painting->first_slice = info->first_slice;
    painting->done = 0;
    return image_begin(painting->image, (int64_t[]){info->slices, info->height, info->width},
                       painting->longest, error);
}

static bool add_slice(void *context, const tomod_slice *slice, struct error *error) {
    struct painting *painting = context;
    (void)error;
    image_add(painting->image, slice->index - painting->first_slice, slice->pixels);
    painting->dataset->progress = (double)++painting->done / (double)painting->image->full_shape[0];
    return true;
}

struct cut_reader painting_reader(struct painting *painting, struct dataset *dataset, const struct wish *wish,
                                  struct image *image) {
    *painting = (struct painting){dataset, image, .longest = wish_longest_side(wish)};
    return (struct cut_reader){begin, add_slice, painting};
}

void painting_choose_type(json_t *values) {
    voxel_form_store((struct voxel_form){PIXEL_FLOAT32, {NAN, NAN}}, values);
}

void painting_describe(json_t *report, const struct cut *cut, const struct extent *extent) {
    static const char *const of_whole[] = {"rows",   "slice_range", "roi",         "frames",
                                           "series", "output_type", "output_range"};
    const struct settings *settings = &extent->settings;
    json_t *used = json_object_get(report, "settings");
    for (size_t i = 0; i < COUNT_OF(of_whole); i++)
        json_object_set_new(used, of_whole[i],
                            field_to_json(fields_find(settings_table, of_whole[i]), settings));
    struct series series = {0};
    if (series_is_wanted(settings))
        series_plan(&series, settings, extent->frames, &(struct error){0});
    /* An upright cut's first line is at this level, and each further one so much on. */
    const int64_t bin = extent->slices_are_rows ? settings->bin : 1;
    const bool is_reversed = extent->slices_are_rows && settings->flip & FLIP_ROWS;
    const int64_t top = (is_reversed ? extent->levels.end - 1 : extent->levels.first) / bin * bin;
    json_object_update_new(
        report, json_pack("{sI sI sI s[II] ss sI sI}", "position", (json_int_t)cut->position, "time",
                          (json_int_t)cut->time, "times", (json_int_t)series.count, "levels",
                          (json_int_t)extent->levels.first, (json_int_t)extent->levels.end, "level_name",
                          extent->slices_are_rows ? "row" : "slice", "top_level", (json_int_t)top,
                          "level_step", (json_int_t)(is_reversed ? -bin : bin)));
    json_object_del(report, "shifts_columns");
    json_object_del(report, "shifts_rows");
}
