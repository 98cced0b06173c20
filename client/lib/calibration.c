/* The calibration of a scan, for the Python package. Like those of plan.c, these symbols are no part of the C
 * API. */
#include <stdlib.h>

#include "client/lib/plan.h"
#include "proto/calibrate/calibrate.h"

TOMOD_API void tomodx_miniature_free(struct miniature *miniature) {
    if (miniature)
        miniature_free(miniature);
    free(miniature);
}

static json_t *describe(const struct miniature *miniature) {
    json_t *frames = json_array();
    for (int slot = 0; slot < miniature->count; slot++)
        json_array_append_new(frames, json_integer(miniature->views[slot].frame));
    return json_pack("{so s[II] si si}", "frames", frames, "rows", (json_int_t)miniature->rows.first,
                     (json_int_t)miniature->rows.end, "flats", miniature_slot_of(miniature, STACK_FLATS, 0),
                     "darks", miniature_slot_of(miniature, STACK_DARKS, 0));
}

/* The question is tomodx_plan's. *miniature is for tomodx_miniature_free, even after a failure. The answer is
 * JSON, for tomod_free: each slot's frame, the rows, and the first slots of the flats and the darks. It is
 * empty if no calibration is due. */
TOMOD_API tomod_status tomodx_miniature_new(const tomod_options *question, const tomod_options *options,
                                            const struct motion *motion, const double *column_shifts,
                                            struct miniature **miniature, char **out, tomod_error *said) {
    struct needs needs;
    struct error error;
    *miniature = calloc(1, sizeof **miniature);
    json_t *values = plan_answer(question, options, motion, &needs, &error);
    const bool is_due = values && calibration_is_due(&needs.recipe);
    const bool ok = values && (*miniature || fail(&error, STATUS_NO_MEMORY, "out of memory")) &&
                    (!is_due || miniature_init(*miniature, &needs.recipe, motion->angles_rad, column_shifts,
                                               motion->row_shifts, &error)) &&
                    give_json(is_due ? describe(*miniature) : json_object(), out, &error);
    json_decref(values);
    return conclude(ok, &error, said);
}

TOMOD_API void tomodx_miniature_add(const struct miniature *miniature, int slot, int64_t first_row,
                                    int64_t rows, const char *pixels, int64_t row_bytes, int type) {
    miniature_add(miniature, slot, (struct range){first_row, first_row + rows}, pixels, row_bytes, type);
}

/* The answer is JSON, for tomod_free: the "settings" to pass on, and what to add to the "report". */
TOMOD_API tomod_status tomodx_calibrate(struct miniature *miniature, char **out, tomod_error *said) {
    struct calibration calibration;
    struct error error;
    bool ok = calibrate(&calibration, miniature, &(struct team){0}, &error);
    if (ok) {
        json_t *report = warnings_new();
        json_object_set_new(report, "settings", json_object());
        calibration_describe(&calibration, report);
        calibration_describe_shifts(&calibration, miniature->shifts, miniature->scan_frames, report);
        calibration_warn(&calibration, report);
        ok = give_json(json_pack("{so so}", "settings", calibration_pass_on(&calibration), "report", report),
                       out, &error);
    }
    return conclude(ok, &error, said);
}
