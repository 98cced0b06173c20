#include "client/volumes/remake.h"

#include <math.h>
#include <stdatomic.h>

#include "client/formats/record.h"
#include "client/recon/download.h"
#include "proto/warnings.h"

#define RUN_PLANES 32
#define MOST_BYTES (2 * GIB)

json_t *remake_record(const struct volume_file *file, double voxel_size_m) {
    /* These make `batch` and `save` take a volume for their own. */
    static const char *const dropped[] = {RECORD_BATCH, RECORD_TOKEN, "histogram", "clipped_share"};
    json_t *record = file->record ? json_deep_copy(file->record) : json_pack("{s{}}", "settings");
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        json_object_del(record, dropped[i]);
    json_object_update_new(record, warnings_new());
    warnings_copy(record, file->record, NULL);
    warnings_copy(record, file->source.findings.warnings, NULL);
    if (!isnan(voxel_size_m))
        json_object_set_new(record, "voxel_size_m", json_real(voxel_size_m));
    return record;
}

bool remake_choose_form(struct voxel_form *typed, const struct volume_file *file, struct error *error) {
    const int stored = file->volume.pixel_type;
    if (typed->type < 0)
        typed->type = stored == PIXEL_UINT32 ? PIXEL_FLOAT32 : stored;
    if (pixel_largest(typed->type) == 0)
        return isnan(typed->range.low) ||
               fail(error, STATUS_INVALID, "output_range applies only to output_type uint16 and uint8");
    if (isnan(typed->range.low))
        typed->range = record_range(file->record);
    if (isnan(typed->range.low) && pixel_largest(stored) > 0)
        typed->range = (struct interval){0, pixel_largest(stored)};
    return !isnan(typed->range.low) ||
           fail(error, STATUS_INVALID, "output_type %s needs output_range, such as -0.001:0.01 or auto",
                pixel_type_names[typed->type]);
}

struct pass {
    const struct remake *remake;
    struct voxel_form form;
    struct sink *sink;
    struct crew crew;
    int64_t run_planes;
    atomic_int_fast64_t next, done;
};

static bool make_planes(void *context, struct error *error) {
    struct pass *pass = context;
    const struct remake *remake = pass->remake;
    const struct voxel_form form = pass->form;
    const int64_t count = remake->volume.width * remake->volume.height,
                  planes = volume_planes(&remake->volume);
    float *values = malloc(2 * (size_t)count * sizeof *values);
    void *scratch = calloc(1, (size_t)remake->scratch_bytes);
    bool ok = (values && scratch) || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t first; ok && (first = atomic_fetch_add(&pass->next, pass->run_planes)) < planes;)
        for (int64_t plane = first; ok && plane < min64(planes, first + pass->run_planes);
             plane++, pass->done++) {
            ok = crew_goes_on(&pass->crew, error) &&
                 remake->make(remake->context, scratch, plane, values, error);
            if (ok && form.type != PIXEL_FLOAT32)
                pixels_from_float(values + count, values, form.type, count, (float)form.range.low,
                                  (float)(pixel_largest(form.type) / (form.range.high - form.range.low)));
            ok = ok && sink_write(pass->sink, remake->volume.first_slice + plane,
                                  form.type == PIXEL_FLOAT32 ? values : values + count, error);
        }
    free(scratch);
    free(values);
    return ok;
}

static void describe(const struct remake *remake, struct voxel_form form) {
    const struct volume *volume = &remake->volume;
    json_t *settings = json_object_get(remake->record, "settings");
    json_object_update_new(remake->record,
                           json_pack("{sI sI sI sI ss}", "first_slice", (json_int_t)volume->first_slice,
                                     "slices", (json_int_t)volume->slices, "width", (json_int_t)volume->width,
                                     "height", (json_int_t)volume->height, "pixel_type",
                                     pixel_type_names[form.type]));
    if (volume->times == 0)
        json_object_del(remake->record, "times");
    voxel_form_store(form, settings);
    if (!isnan(form.range.low))
        json_object_set_new(settings, "output_range", json_pack("[ff]", form.range.low, form.range.high));
}

static bool make_volume(void *context, struct voxel_form form, struct sink *sink, struct error *error) {
    const struct remake *remake = context;
    const struct listener *listener = remake->listener;
    const int64_t planes = volume_planes(&remake->volume);
    const int64_t thread_bytes = remake->scratch_bytes + 8 * remake->volume.width * remake->volume.height;
    const int threads = (int)clamp64(MOST_BYTES / thread_bytes, 1, crew_size_for(WORK_WRITING));
    struct pass pass = {
        remake, form, sink, CREW_INIT(listener), min64(RUN_PLANES, divide_up(planes, threads)), 0, 0};
    describe(remake, form);
    if (!download_pass_report(remake->record, sink, sink_begin, error))
        return false;
    crew_start(&pass.crew, threads, make_planes, &pass);
    for (const double start = now_s(); !crew_is_done(&pass.crew);)
        listener->progress(listener,
                           &(struct progress){pass.done, planes, "slices", .elapsed_s = now_s() - start});
    listener->progress(listener, NULL);
    return crew_finish(&pass.crew, error) && download_pass_report(remake->record, sink, sink_finish, error);
}

bool remake_run(const struct remake *remake, struct voxel_form form, struct sink *sink, struct error *error) {
    return grey_range_make(make_volume, (void *)remake, form, sink, error);
}
