/* The plan, for the Python package that ships with this library. These symbols are no part of the C API, and
 * may change in any release. */
#include "client/lib/plan.h"

#include "proto/plan/flats.h"
#include "proto/plan/poses.h"
#include "proto/plan/sample.h"
#include "proto/plan/sections.h"
#include "proto/plan/series.h"

struct question {
    struct cargo cargo;
    bool for_center;
    struct range slices;
};

#define AT(member) offsetof(struct question, member)
static const struct field question_fields[] = {
    {"frames", FIELD_INTEGER, AT(cargo.scan.frames), NULL, .min = 1, .max = MAX_FRAMES},
    {"rows", FIELD_INTEGER, AT(cargo.scan.rows), NULL, .min = 1, .max = MAX_ROWS},
    {"columns", FIELD_INTEGER, AT(cargo.scan.columns), NULL, .min = 1, .max = MAX_COLUMNS},
    {"pixel_type", FIELD_CHOICE, AT(cargo.scan.pixel_type), NULL, .choices = pixel_type_names},
    {"flats", FIELD_INTEGER, AT(cargo.scan.flats), "0", .max = MAX_FRAMES},
    {"darks", FIELD_INTEGER, AT(cargo.scan.darks), "0", .max = MAX_FRAMES},
    {"no_data", FIELD_REAL, AT(cargo.scan.no_data), "none", .min = -3.4e38, .max = 3.4e38},
    {"mask_slices", FIELD_INTEGER, AT(cargo.mask.rows), "0", .max = MAX_ROWS},
    {"mask_height", FIELD_INTEGER, AT(cargo.mask.frames), "0", .max = MAX_SLICE_WIDTH},
    {"mask_width", FIELD_INTEGER, AT(cargo.mask.columns), "0", .max = MAX_SLICE_WIDTH},
    {"projected_views", FIELD_INTEGER, AT(cargo.projected_views), "0", .max = MAX_ID},
    {"detector_columns", FIELD_INTEGER, AT(cargo.detector_columns), "auto", .min = 1, .max = MAX_COLUMNS},
    {"by_passes", FIELD_BOOL, AT(cargo.by_passes), .fallback = "false"},
    {"window_rows", FIELD_INTEGER, AT(cargo.window_rows), "auto", .min = 1, .max = MAX_ROWS},
    {"room_bytes", FIELD_INTEGER, AT(cargo.room_bytes), "0", .max = MAX_ID},
    {"machine_bytes", FIELD_INTEGER, AT(cargo.machine_bytes), NULL, .max = MAX_ID},
    {"for_center", FIELD_BOOL, AT(for_center), .fallback = "false"},
    {"slices", FIELD_RANGE, AT(slices), "all", .max = MAX_ROWS},
    {0},
};

static bool answer(json_t *asked, json_t *values, const struct motion *motion, struct needs *needs,
                   struct error *error) {
    struct question question;
    if (!fields_parse(question_fields, &question, asked, "field", error))
        return false;
    question.cargo.scan.motion = *motion;
    if ((question.for_center && !plan_center_job(values, &question.cargo.scan, error)) ||
        !plan_needs(needs, values, &question.cargo, error))
        return false;
    if (!range_is_stated(question.slices))
        return true;
    plan_some_slices(values, &needs->recipe, question.slices);
    return plan_needs(needs, values, &question.cargo, error);
}

json_t *plan_answer(const tomod_options *question, const tomod_options *options, const struct motion *motion,
                    struct needs *needs, struct error *error) {
    json_t *values = json_copy(options->values), *others = json_object(), *value;
    const char *name;
    json_object_foreach(options->values, name, value) {
        if (!fields_find(settings_table, name) &&
            (fields_find(open_scan_fields, name) || fields_find(open_job_fields, name))) {
            json_object_set(others, name, value);
            json_object_del(values, name);
        }
    }
    const bool ok = answer(question->values, values, motion, needs, error);
    json_object_update_new(values, others);
    if (ok)
        return values;
    json_decref(values);
    return NULL;
}

static json_t *describe_range(struct range range) {
    return json_pack("[II]", (json_int_t)range.first, (json_int_t)range.end);
}

static json_t *describe_needs(const struct needs *needs, json_t *values) {
    const struct recipe *recipe = &needs->recipe;
    return json_pack(
        "{sO so so so sb sI sI sb sI so sI sI}", "options", values, "rows", describe_range(needs->rows),
        "frames", describe_range(recipe->frames), "slices", describe_range(recipe->slices), "reverses_slices",
        recipe->reverses_slices, "rows_per_slice", (json_int_t)needs_rows_per_slice(recipe), "window_rows",
        (json_int_t)needs->window_rows, "center_first", needs->center_first, "section_slices",
        (json_int_t)needs->section_slices, "whole", sections_describe_whole(recipe), "pool_bytes",
        (json_int_t)needs->pool_bytes, "slice_bytes", (json_int_t)needs->slice_bytes);
}

/* The answer is JSON, for tomod_free. */
TOMOD_API tomod_status tomodx_plan(const tomod_options *question, const tomod_options *options,
                                   const struct motion *motion, char **out, tomod_error *said) {
    struct needs needs;
    struct error error;
    json_t *values = plan_answer(question, options, motion, &needs, &error);
    const bool ok = values && give_json(describe_needs(&needs, values), out, &error);
    json_decref(values);
    return conclude(ok, &error, said);
}

/* `parts` are a JSON array for sections_join: the report, the whole, and any earlier report. The answer is
 * JSON, for tomod_free. */
TOMOD_API tomod_status tomodx_join_sections(const char *parts, char **out, tomod_error *said) {
    struct error error;
    json_t *array = json_loads(parts, 0, NULL), *report = json_array_get(array, 0);
    if (report)
        sections_join(report, json_array_get(array, 2), json_array_get(array, 1));
    const bool ok = give_json(json_incref(report), out, &error);
    json_decref(array);
    return conclude(ok, &error, said);
}

/* `options` are series, frames and helix_pitch. The answer is JSON for sections_join, for tomod_free. */
TOMOD_API tomod_status tomodx_series(const tomod_options *options, int64_t frames, char **out,
                                     tomod_error *said) {
    struct settings settings;
    struct series series;
    struct error error;
    const bool ok = fields_parse(settings_table, &settings, options->values, "setting", &error) &&
                    series_plan(&series, &settings, frames, &error) &&
                    give_json(series_describe(&series), out, &error);
    return conclude(ok, &error, said);
}

/* Of a slice in float32. With no `out`, it only counts. */
TOMOD_API int64_t tomodx_sample(const float *pixels, int64_t voxels, int64_t index, int64_t slices,
                                float *out) {
    const int64_t count = sample_count(slices, voxels);
    if (out)
        sample_take(out, count, index, pixels, PIXEL_FLOAT32, voxels);
    return count;
}

TOMOD_API void tomodx_grey_range(float *samples, int64_t count, struct interval *range) {
    *range = sample_grey_range(samples, count);
}

TOMOD_API tomod_status tomodx_poses_angles(const double *poses, int64_t count, double *angles_rad,
                                           tomod_error *said) {
    struct error error;
    return conclude(poses_angles(poses, count, angles_rad, &error), &error, said);
}

/* For tomod_free. */
TOMOD_API struct flat_sums *tomodx_flats_new(int64_t count) {
    return flats_new(count);
}

TOMOD_API void tomodx_flats_add(struct flat_sums *sums, const void *pixels, int type, int64_t count,
                                double no_data) {
    flats_add(sums, pixels, type, count, (float)no_data);
}

/* `zingers` is the setting, or NaN. */
TOMOD_API void tomodx_flats_mean(const struct flat_sums *sums, int64_t count, double zingers, float *mean) {
    flats_mean(sums, count, zinger_ratio_of(&(struct settings){.zingers = zingers}), mean);
}
