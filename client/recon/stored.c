#include "client/recon/stored.h"

#include <stdlib.h>
#include <string.h>

#include "proto/calibrate/calibrate.h"
#include "proto/hash.h"
#include "proto/pixels.h"
#include "proto/plan/geometry.h"

#define FINGERPRINT_VERSION 1
#define FINGERPRINT_LINES 3

bool fingerprint_take(struct fingerprint *fingerprint, struct source *source, struct error *error) {
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    const int64_t shape[] = {stack->frames, source->rows, source->columns}, row = source->rows / 2;
    const size_t line_bytes = (size_t)(source->columns * pixel_bytes(stack->pixel_type));
    uint64_t hash = HASH_START;
    uint8_t shape_bytes[sizeof shape];
    hash = hash_bytes(hash, memcpy(shape_bytes, shape, sizeof shape), sizeof shape);
    char *line = malloc(line_bytes);
    bool ok = line || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 0; ok && i < FINGERPRINT_LINES; i++) {
        const int64_t frame = (stack->frames - 1) * i / (FINGERPRINT_LINES - 1);
        if ((ok = source_read(source, STACK_PROJECTIONS, (struct range){frame, frame + 1},
                              (struct range){row, row + 1}, line, error)))
            hash = hash_bytes(hash, line, line_bytes);
    }
    free(line);
    snprintf(fingerprint->text, sizeof fingerprint->text, "%d%016" PRIx64, FINGERPRINT_VERSION, hash);
    return ok;
}

json_t *stored_choices(const json_t *record) {
    /* All of a file that was written by hand is chosen. */
    json_t *choices = json_object_get(record, "software")
                          ? json_object_get(json_object_get(record, "input"), "chosen")
                          : json_object_get(record, "settings");
    return json_is_object(choices) ? choices : NULL;
}

json_t *stored_settings_for(const json_t *record, const struct fingerprint *fingerprint) {
    const char *own = message_text(json_object_get(record, "input"), "fingerprint");
    return stored_choices(record) && strcmp(own, fingerprint->text) != 0
               ? stored_choices(record)
               : json_object_get(record, "settings");
}

static bool crops(struct range range, int64_t count) {
    return range.first > 0 || (range.end >= 0 && range.end < count);
}

static bool differ(const struct field *field, const struct settings *one, const struct settings *other) {
    json_t *values[] = {field_to_json(field, one), field_to_json(field, other)};
    const bool same = json_equal(values[0], values[1]);
    json_decref(values[0]);
    json_decref(values[1]);
    return !same;
}

void stored_warn(json_t *applied, struct source *source) {
    struct settings stored, stated;
    struct error ignored; /* it comes again when all settings are parsed */
    if (!fields_parse(settings_table, &stored, applied, "setting", &ignored) ||
        !fields_parse(settings_table, &stated, source->settings, "setting", &ignored))
        return;
    const struct {
        const char *name;
        bool crops;
    } cuts[] = {
        {"rows", crops(stored.rows, source->rows)},
        {"columns", crops(stored.columns, source->columns)},
        {"frames", crops(stored.frames, source->stacks[STACK_PROJECTIONS].frames)},
        {"size", geometries[geometry_for(&stored, source->poses)]->slices_are_rows && stored.size > 0 &&
                     stored.size < source->columns / stored.bin},
    };
    for (size_t i = 0; i < COUNT_OF(cuts); i++)
        if (cuts[i].crops)
            warnings_add(source->findings.warnings, WARNING_STORED_CROPS, cuts[i].name);
    for (const struct field *field = settings_table; field->name; field++)
        if (json_object_get(applied, field->name) && json_object_get(source->settings, field->name) &&
            differ(field, &stored, &stated))
            warnings_add(source->findings.warnings, WARNING_STORED_OVERRIDES, field->name);
}

bool stored_take_shifts(const json_t *report, struct source *source, struct error *error) {
    const int64_t frames = source->stacks[STACK_PROJECTIONS].frames;
    free(source->shifts_columns);
    free(source->shifts_rows);
    source->shifts_columns = calloc((size_t)frames, sizeof(double));
    source->shifts_rows = calloc((size_t)frames, sizeof(double));
    if (!source->shifts_columns || !source->shifts_rows)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    return calibration_read_shifts(report, frames, source->shifts_columns, source->shifts_rows) ||
           fail(error, STATUS_INVALID, "the stored shifts are not those of %" PRId64 " frames", frames);
}
