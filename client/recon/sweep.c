#include "client/recon/sweep.h"

#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/recon/grey_range.h"
#include "client/recon/sheet.h"

struct sweeping {
    struct tuner *tuner;
    json_t *options, *settings;
    const struct sweep *sweep;
    struct sheet *sheet; /* NULL for a stack */

    struct sink *sink;
    int64_t index;   /* of the value that is being tried */
    json_t *changes; /* for every job */
    json_t *report;  /* the first trial's, with the warnings of all */
};

static int64_t count_of(const struct sweep *sweep) {
    return (int64_t)json_array_size(sweep->values);
}

static const char *value_at(const struct sweep *sweep, int64_t index) {
    return json_string_value(json_array_get(sweep->values, (size_t)index));
}

static bool varies_center(const struct sweep *sweep) {
    return strcmp(sweep->field->name, "center") == 0;
}

/* Makes a trial's report that of the whole output. */
static void describe(const struct sweeping *own, json_t *report) {
    const struct sweep *sweep = own->sweep;
    const char *name = sweep->field->name;
    json_t *values = json_array();
    for (int64_t i = 0; i < count_of(sweep); i++) {
        struct settings settings;
        field_set_text(sweep->field, &settings, value_at(sweep, i), &(struct error){0});
        json_t *parsed = field_to_json(sweep->field, &settings);
        json_array_append(values, json_is_number(parsed) ? parsed : json_array_get(sweep->values, (size_t)i));
        json_decref(parsed);
    }
    json_object_update_new(report, json_pack("{si sI sO* s{ss so}}", "first_slice", 0, "slices",
                                             (json_int_t)count_of(sweep), "sweep_centers",
                                             varies_center(sweep) ? values : NULL, "sweep", "setting", name,
                                             "values", values));
    json_object_del(json_object_get(report, "settings"), name);
    json_object_del(json_object_get(json_object_get(report, "input"), "chosen"), name);
}

static bool begin_trial(void *context, tomod_job *job, const tomod_job_info *info, struct error *error) {
    struct sweeping *own = context;
    const struct volume *first = &own->sink->volume;
    if (own->sheet)
        return true;
    if (own->report)
        return (info->width == first->width && info->height == first->height &&
                (int)info->type == first->pixel_type) ||
               fail(error, STATUS_INVALID,
                    "with %s %s the slice has another size or type, so it does not fit the stack: "
                    "write a contact sheet, NAME.png, or set size",
                    own->sweep->field->name, value_at(own->sweep, own->index));
    json_t *report = library_report(job, error);
    if (report) {
        record_add(report, own->tuner->upload.input.additions);
        describe(own, report);
    }
    const bool ok = download_pass_report(report, own->sink, sink_begin, error);
    json_decref(report);
    return ok;
}

static bool write_trial(void *context, const tomod_slice *slice, struct error *error) {
    const struct sweeping *own = context;
    return own->sheet ? sheet_add(own->sheet, own->index, slice->pixels, slice->width, slice->height, error)
                      : sink_write(own->sink, own->index, slice->pixels, error);
}

static bool choose(struct sweeping *own, int64_t index, struct error *error) {
    json_t *typed = json_copy(own->settings);
    own->index = index;
    json_object_set_new(typed, own->sweep->field->name, json_string(value_at(own->sweep, index)));
    const bool ok = tuner_choose(own->tuner, own->options, typed, error);
    json_decref(typed);
    return ok;
}

static json_t *cut_middle(struct sweeping *own, struct error *error) {
    const struct cut_reader reader = {begin_trial, write_trial, own};
    struct tuner *tuner = own->tuner;
    json_t *report = tuner_cut(tuner, &(struct cut){CUT_XY, .position = -1}, own->changes, &reader, error);
    /* A private daemon was sized for an earlier value. */
    if (report || error->status != STATUS_NO_MEMORY || !own->report ||
        !tomodx_is_private(tuner->upload.client))
        return report;
    tuner_disconnect(tuner);
    return tuner_cut(tuner, &(struct cut){CUT_XY, .position = -1}, own->changes, &reader, error);
}

/* These would otherwise follow the centre. */
static void keep_shape(struct sweeping *own) {
    const json_t *used = json_object_get(own->report, "settings");
    json_object_set(own->changes, "size", json_object_get(used, "size"));
    json_object_set(own->changes, "weighting", json_object_get(used, "weighting"));
    if (recipe_is_helical(&own->tuner->upload.needs.recipe))
        json_object_set(own->changes, "slices", json_object_get(used, "slices"));
}

static bool try_value(struct sweeping *own, int64_t index, struct error *error) {
    json_t *report = choose(own, index, error) ? cut_middle(own, error) : NULL;
    if (!report)
        return fail(error, error->status, "%s %s: %s", own->sweep->field->name, value_at(own->sweep, index),
                    error->text);
    if (own->report) {
        warnings_merge(own->report, report);
        json_decref(report);
        return true;
    }
    own->report = report;
    if (own->tuner->upload.input.stored_mask[0])
        warnings_add(report, WARNING_MASK_LEFT_OUT);
    if (varies_center(own->sweep))
        keep_shape(own);
    return true;
}

static bool publish_sheet(struct sweeping *own, struct error *error) {
    struct image picture = {0};
    bool ok = sheet_draw(own->sheet, own->sweep->field->name, own->sweep->values, &picture, error);
    json_object_update_new(own->report,
                           json_pack("{si sI sI}", "slices", 1, "height", (json_int_t)picture.shape[1],
                                     "width", (json_int_t)picture.shape[2]));
    ok = ok && download_pass_report(own->report, own->sink, sink_begin, error) &&
         sink_write(own->sink, 0, picture.values, error);
    image_free(&picture);
    return ok;
}

/* The middle value comes first, since it settles the shape. */
static bool try_all(void *context, struct voxel_form form, struct sink *sink, struct error *error) {
    struct sweeping *own = context;
    const struct listener *listener = own->tuner->upload.input.listener;
    const int64_t count = count_of(own->sweep);
    const double start = now_s();
    json_decref(own->report);
    own->report = NULL;
    own->sink = sink;
    voxel_form_store(form, own->changes);
    bool ok = true;
    for (int64_t done = 0; ok && done < count; done++) {
        listener->progress(listener, &(struct progress){done, count, "values", .elapsed_s = now_s() - start});
        ok = try_value(own, (count / 2 + done) % count, error);
    }
    listener->progress(listener, NULL);
    if (ok)
        describe(own, own->report);
    return ok && (!own->sheet || publish_sheet(own, error)) &&
           download_pass_report(own->report, sink, sink_finish, error);
}

static bool open_input(struct sweeping *own, const char *output, struct error *error) {
    const struct input *input = &own->tuner->upload.input;
    /* A calibration would make up for a wrong centre. */
    own->tuner->keeps_calibration = varies_center(own->sweep);
    const bool is_chosen = varies_center(own->sweep)
                               ? tuner_choose(own->tuner, own->options, own->settings, error)
                               : choose(own, count_of(own->sweep) / 2, error);
    if (varies_center(own->sweep) && input->source.poses)
        return fail(error, STATUS_INVALID, "the poses say where the axis is, so there is no centre to try");
    if (strncmp(own->sweep->field->name, "output_", strlen("output_")) == 0)
        return fail(error, STATUS_INVALID,
                    "a sweep's slices share their %s: compare them with `tomoctl convert`",
                    own->sweep->field->name);
    return is_chosen && source_check_output(&input->source, output, error);
}

bool sweep_run(struct tuner *tuner, json_t *options, json_t *settings, const struct sweep *sweep,
               const char *output, struct sink_options sink_options, json_t **report, struct error *error) {
    struct sweeping own = {tuner, options, settings, sweep, .changes = json_object()};
    struct sheet sheet = {0};
    struct sink sink;
    sink_open_probe(&sink);
    own.sheet = has_suffix(output, ".png") ? &sheet : NULL;
    bool ok = (!own.sheet || sheet_begin(&sheet, count_of(sweep), error)) &&
              open_input(&own, output, error) && sink_open(&sink, output, sink_options, error);
    const struct settings *chosen = &tuner->extent.settings;
    const struct voxel_form form = own.sheet ? (struct voxel_form){PIXEL_FLOAT32, {NAN, NAN}}
                                             : (struct voxel_form){chosen->output_type, chosen->output_range};
    ok = ok && grey_range_make(try_all, &own, form, &sink, error);
    *report = ok ? json_incref(sink.report) : NULL;
    sink_close(&sink);
    sheet_free(&sheet);
    json_decref(own.changes);
    json_decref(own.report);
    return ok;
}
