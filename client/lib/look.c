/* The look at a scan, for the Python package. Like those of plan.c, these symbols are no part of the C API.
 */
#include <stdlib.h>
#include <string.h>

#include "client/lib/plan.h"
#include "proto/look/look.h"
#include "proto/pixels.h"

static json_t *describe_stride(struct stride stride) {
    const json_int_t last = stride_at(stride, stride.count - 1);
    return json_pack("[III]", (json_int_t)stride.first, last + 1, (json_int_t)stride.step);
}

TOMOD_API void tomodx_glimpse_free(struct glimpse *glimpse) {
    if (glimpse)
        glimpse_free(glimpse);
    free(glimpse);
}

/* The question is tomodx_plan's, with all the flats and darks. *glimpse is for tomodx_glimpse_free, even
 * after a failure. The answer is JSON, for tomod_free: the frames and rows of each part, as Python's ranges.
 */
TOMOD_API tomod_status tomodx_glimpse_new(const tomod_options *question, const tomod_options *options,
                                          const struct motion *motion, int has_shifts,
                                          struct glimpse **glimpse, char **out, tomod_error *said) {
    struct needs needs;
    struct error error;
    *glimpse = calloc(1, sizeof **glimpse);
    json_t *values = plan_answer(question, options, motion, &needs, &error), *parts = json_array();
    bool ok = values && (*glimpse || fail(&error, STATUS_NO_MEMORY, "out of memory")) &&
              glimpse_init(*glimpse, &needs.recipe, (struct range){0, needs.recipe.scan.rows}, &error);
    if (ok) {
        const struct range frames = needs.recipe.settings.frames;
        (*glimpse)->has_shifts = has_shifts;
        memcpy((*glimpse)->angles_rad, motion->angles_rad + frames.first,
               (size_t)range_count(frames) * sizeof(double));
        for (const struct glimpse_part *part = (*glimpse)->parts; part < (*glimpse)->parts + GLIMPSE_PARTS;
             part++)
            json_array_append_new(parts,
                                  json_pack("[soo]", stack_names[part->stack], describe_stride(part->frames),
                                            describe_stride(part->rows)));
        ok = give_json(json_pack("{sO}", "parts", parts), out, &error);
    }
    json_decref(parts);
    json_decref(values);
    return conclude(ok, &error, said);
}

/* `pixels` are [frame][row][column], with all the part's rows. */
TOMOD_API void tomodx_glimpse_add(const struct glimpse *glimpse, int part, int64_t first_frame,
                                  int64_t frames, int64_t columns, const char *pixels, int type) {
    const int64_t rows = glimpse->parts[part].rows.count;
    for (int64_t line = 0; line < frames * rows; line++)
        glimpse_add(glimpse, part, first_frame + line / rows, line % rows,
                    pixels + line * columns * pixel_bytes(type), type);
}

/* The answer is JSON, for tomod_free: warnings, "settings" to add, "swapped" and "left_out". */
TOMOD_API tomod_status tomodx_look(struct glimpse *glimpse, char **out, tomod_error *said) {
    struct look look;
    struct error error;
    bool ok = look_at(&look, glimpse, &error);
    if (ok) {
        json_t *answer = warnings_new();
        look_decide(&look, &glimpse->settings, true);
        look_warn(&look, answer);
        json_object_set_new(answer, "settings", look_pass_on(&look, &glimpse->settings));
        json_object_set_new(answer, "swapped", json_boolean(look.is_put_right));
        json_object_set_new(answer, "left_out", look_describe_left_out(&look));
        ok = give_json(answer, out, &error);
    }
    return conclude(ok, &error, said);
}
