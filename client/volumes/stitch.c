#include "client/volumes/stitch.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/volumes/align.h"
#include "client/volumes/blend.h"
#include "client/volumes/placing.h"

/* The voxels' sizes may differ by so little that it adds up to this many of them. */
#define LARGEST_DRIFT 0.5

struct gathering {
    struct part *parts;
    int count;
    struct crew crew;
    atomic_int next, done;
};

static double voxel_size_of(const struct part *part) {
    return json_number_value(json_object_get(part->file.record, "voxel_size_m"));
}

static const char *unit_of(const struct part *part) {
    return message_text(part->file.source.settings, "unit");
}

static bool check_part(const struct part *part, const struct part *first, const char *output,
                       struct error *error) {
    const double size = voxel_size_of(part), usual = voxel_size_of(first);
    const double longest = (double)max64(part_size(part, 0), part_size(part, 2));
    if (part->file.volume.times > 0)
        return fail(error, STATUS_INVALID, "%s is a time series, not one volume", part->name);
    if (size > 0 && usual > 0 && fabs(size / usual - 1) * longest > LARGEST_DRIFT)
        return fail(error, STATUS_INVALID, "%s has voxels of %g um, but %s has %g um", part->name, 1e6 * size,
                    first->name, 1e6 * usual);
    if (strcmp(unit_of(part), unit_of(first)) != 0 ||
        message_integer(part->file.record, RECORD_BINNED) !=
            message_integer(first->file.record, RECORD_BINNED) ||
        (pixel_largest(part->file.volume.pixel_type) > 0 && isnan(record_range(part->file.record).low)) !=
            (pixel_largest(first->file.volume.pixel_type) > 0 && isnan(record_range(first->file.record).low)))
        return fail(error, STATUS_INVALID, "the values of %s and %s are not in one unit", first->name,
                    part->name);
    for (const struct part *other = first; other < part; other++)
        if (is_same_file(other->file.path, part->file.path))
            return fail(error, STATUS_INVALID, "%s is named twice", part->name);
    return source_check_output(&part->file.source, output, error);
}

static double stage_of(const struct part *part, const char *key) {
    const json_t *metres = json_object_get(json_object_get(part->file.record, "metadata"), key);
    return json_is_number(metres) && voxel_size_of(part) > 0 ? json_number_value(metres) / voxel_size_of(part)
                                                             : NAN;
}

static const char *scan_of(const struct part *part) {
    return message_text(json_object_get(part->file.record, "input"), "fingerprint");
}

/* Writers differ on which axis is up, so it is the one that moves most. Rows of one scan need no stage. */
static void find_stage(struct part *parts, int count, const double *offsets) {
    double travel[2] = {0, 0};
    const char *const keys[] = {"stage_y_m", "stage_z_m"};
    bool is_one_scan = scan_of(parts)[0];
    for (int i = 0; i < count; i++) {
        is_one_scan &= strcmp(scan_of(&parts[i]), scan_of(parts)) == 0;
        for (int k = 0; k < 2; k++)
            travel[k] = fmax(travel[k], fabs(stage_of(&parts[i], keys[k]) - stage_of(parts, keys[k])));
    }
    for (int i = 0; i < count; i++)
        parts[i].stage = offsets ? offsets[i] - (double)parts[i].file.volume.first_slice
                         : is_one_scan && travel[0] + travel[1] == 0
                             ? 0
                             : stage_of(&parts[i], keys[travel[1] > travel[0]]);
}

static bool read_parts(void *context, struct error *error) {
    struct gathering *gathering = context;
    for (int i; (i = gathering->next++) < gathering->count; gathering->done++) {
        struct part *part = &gathering->parts[i];
        if (!part_find_spans(part, &gathering->crew, error) ||
            !part_read_block(part, &part->coarse, &gathering->crew, error))
            return false;
    }
    return true;
}

static bool survey(struct gathering *gathering, struct error *error) {
    const struct listener *listener = gathering->crew.listener;
    align_plan_blocks(gathering->parts, gathering->count);
    crew_start(&gathering->crew, crew_size_for(WORK_READING), read_parts, gathering);
    for (const double start = now_s(); !crew_is_done(&gathering->crew);)
        listener->progress(listener, &(struct progress){gathering->done, gathering->count, "volumes read",
                                                        .elapsed_s = now_s() - start});
    listener->progress(listener, NULL);
    return crew_finish(&gathering->crew, error);
}

static void add_new_warnings(json_t *record, const json_t *from) {
    const json_t *texts = json_object_get(from, "warnings"), *known = json_object_get(record, "warnings");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *code = json_string_value(json_array_get(json_object_get(from, "warning_codes"), i));
        bool is_new = json_is_string(json_array_get(texts, i));
        for (size_t k = 0; k < json_array_size(known); k++)
            is_new &= !json_equal(json_array_get(known, k), json_array_get(texts, i));
        if (is_new)
            warnings_add(record, code ? code : "", "%s", json_string_value(json_array_get(texts, i)));
    }
}

/* Adds the parts to the record, and sets the whole's height. */
static bool describe(struct blend *blend, json_t *record, struct error *error) {
    json_t *list = json_array();
    double end = 0;
    for (const struct part *part = blend->parts; part < blend->parts + blend->count; part++) {
        const double *offset = part->offset;
        json_array_append_new(list,
                              json_pack("{so* s[fff] sf}", "path", json_string(part->name), "offset",
                                        offset[0], offset[1], offset[2], "confidence", part->confidence));
        add_new_warnings(record, part->file.record);
        end = fmax(end, offset[0] + (double)part_size(part, 0));
    }
    json_object_set_new(record, "stitched", list);
    json_object_del(record, "converted");
    blend->volume.slices = (int64_t)fmin(floor(end + 0.5), MAX_ROWS + 1);
    return blend->volume.slices <= MAX_ROWS ||
           fail(error, STATUS_LIMIT, "the whole would have more than %d slices", MAX_ROWS);
}

/* Integers' ranges may differ, and then the whole takes one that holds them all. */
static bool choose_form(struct voxel_form *form, const struct blend *blend, struct error *error) {
    const bool follows_files = isnan(form->range.low);
    if (!remake_choose_form(form, &blend->parts->file, error))
        return false;
    for (int i = 0; follows_files && !isnan(form->range.low) && i < blend->count; i++) {
        const struct interval own = record_range(blend->parts[i].file.record);
        form->range = (struct interval){fmin(form->range.low, own.low), fmax(form->range.high, own.high)};
    }
    return true;
}

static bool stitch_parts(const struct stitching *stitching, struct gathering *gathering, struct sink *sink,
                         struct error *error) {
    struct blend blend = {gathering->parts, gathering->count, {0}};
    struct voxel_form form = stitching->form;
    for (int i = 0; i < blend.count; i++) {
        blend.volume.height = max64(blend.volume.height, part_size(&blend.parts[i], 1));
        blend.volume.width = max64(blend.volume.width, part_size(&blend.parts[i], 2));
    }
    find_stage(blend.parts, blend.count, stitching->offsets);
    json_t *record = remake_record(&blend.parts->file, stitching->voxel_size_m);
    const bool ok = choose_form(&form, &blend, error) && survey(gathering, error) &&
                    placing_run(blend.parts, blend.count, stitching->offsets != NULL, &blend.volume, record,
                                &gathering->crew, error) &&
                    describe(&blend, record, error) &&
                    remake_run(&(struct remake){record, blend.volume, blend_plane, &blend,
                                                blend_scratch_bytes(&blend), stitching->listener},
                               form, sink, error);
    json_decref(record);
    return ok;
}

bool stitch_run(const struct stitching *stitching, struct sink *sink, struct error *error) {
    const size_t count = json_array_size(stitching->paths);
    if (count < 2 || count > MOST_STITCHED)
        return fail(error, STATUS_INVALID, "stitching takes from 2 to %d volumes, not %zu", MOST_STITCHED,
                    count);
    struct gathering gathering = {calloc(count, sizeof(struct part)), (int)count,
                                  CREW_INIT(stitching->listener), 0, 0};
    if (!gathering.parts)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct part *part = &gathering.parts[i];
        part->name = json_string_value(json_array_get(stitching->names, i));
        ok = volume_file_open(&part->file, json_string_value(json_array_get(stitching->paths, i)), error) &&
             check_part(part, gathering.parts, sink->draft.final_path, error);
    }
    ok = ok && stitch_parts(stitching, &gathering, sink, error);
    for (size_t i = 0; i < count; i++)
        part_close(&gathering.parts[i]);
    free(gathering.parts);
    return ok;
}
