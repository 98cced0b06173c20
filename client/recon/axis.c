#include "client/recon/axis.h"

#include <inttypes.h>

#include "client/recon/download.h"

#define SLICE_WIDTH 8

bool axis_rows_are_stated(const struct input *input) {
    return input->settings.center_rows.first > 0 || input->settings.center_rows.end >= 0;
}

static json_t *make_settings(const struct input *input) {
    /* These only shape the slices, which nobody looks at. */
    static const char *const unused[] = {"center",    "bin",    "roi",        "delta_beta",  "rings",
                                         "weighting", "method", "iterations", "nonnegative", "kernel"};
    static const char *const cone_grid[] = {
        "rows", "slice_range", "voxel_size", "volume_offset_x", "volume_offset_y", "volume_offset_z"};
    json_t *values = json_copy(input->values);
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        json_object_del(values, unused[i]);
    json_object_set_new(values, "size", json_integer(SLICE_WIDTH));
    if (input->settings.beam == BEAM_CONE) { /* the slice in the central ray's plane, whatever is asked for */
        for (size_t i = 0; i < COUNT_OF(cone_grid); i++)
            json_object_del(values, cone_grid[i]);
        json_object_set_new(values, "slices", json_integer(1));
        if (input->settings.weighting == WEIGHTING_UNIFORM) /* or too short an arc would be refused */
            json_object_set(values, "weighting", json_object_get(input->values, "weighting"));
        return values;
    }
    const struct range rows = input_rows(input), asked = input->settings.rows;
    const int64_t count = min64(range_count(rows), AXIS_ROWS),
                  first = rows.first + (range_count(rows) - count) / 2;
    if (axis_rows_are_stated(input))
        json_object_set(values, "rows", json_object_get(values, "center_rows"));
    else if (asked.first < rows.end && asked.end <= rows.end) /* or else the daemon says what is wrong */
        json_object_set_new(values, "rows", json_sprintf("%" PRId64 ":%" PRId64, first, first + count));
    return values;
}

json_t *axis_find(struct upload *upload, struct error *error) {
    struct crew crew = CREW_INIT;
    const struct range stated = upload->input.settings.center_rows;
    if (max64(stated.first + 1, stated.end) > upload->input.source.rows) {
        error_set(error, STATUS_INVALID, "center_rows reaches beyond the scan's %" PRId64 " rows",
                  upload->input.source.rows);
        return NULL;
    }
    json_t *values = make_settings(&upload->input);
    const bool opened = upload_open_streamed(upload, values, true, error);
    json_decref(values);
    if (!opened)
        return NULL;
    sender_start(&upload->sender, upload->job, &crew);
    if (!download_here(upload->job, NULL, NULL, &crew, error))
        crew_fail(&crew, error);
    return crew_finish(&crew, error) ? upload_get_report(upload, error) : NULL;
}
