#include "client/web/controls.h"

#include <math.h>
#include <string.h>

#include "proto/message.h"
#include "proto/settings.h"

const char *const plane_names[] = {"xy", "xz", "yz", "projection", NULL};
const char *const span_names[] = {"all", "half_turn", NULL};

#define AT(member) offsetof(struct controls, member)
const struct field control_fields[] = {
    {"scan", FIELD_INTEGER, AT(scan), "auto", 1, MAX_ID, .help = "The scan to show; auto follows the newest"},
    {"x", FIELD_REAL, AT(x), "auto", -MAX_COLUMNS, MAX_COLUMNS,
     .help =
         "The yz plane, in detector pixels from the axis, or in a cone's voxels from its volume's middle"},
    {"y", FIELD_REAL, AT(y), "auto", -MAX_COLUMNS, MAX_COLUMNS, .help = "The xz plane, likewise"},
    {"row", FIELD_REAL, AT(row), "auto", 0, MAX_ROWS,
     .help = "The xy plane's detector row, or a cone's slice; auto is the middle"},
    {"center", FIELD_REAL, AT(center), "auto", -MAX_COLUMNS, 2 * MAX_COLUMNS,
     .help = "Column of the rotation axis; auto is the scan's own setting"},
    {"filter", FIELD_TEXT, AT(filter), "auto", .max = MAX_FILTER_NAME,
     .help = "Filter; auto is the scan's own setting"},
    {"span", FIELD_CHOICE, AT(span), "all", .choices = span_names, .help = "The frames that the slices show"},
    {0},
};

static bool has_filter(const struct controls *controls) {
    return strcmp(controls->filter, "auto") != 0;
}

bool controls_change(struct controls *controls, json_t *change, struct error *error) {
    struct controls changed = *controls;
    struct settings unused;
    if (!fields_update(control_fields, &changed, change, "control", error) ||
        (has_filter(&changed) &&
         !field_set_text(fields_find(settings_table, "filter"), &unused, changed.filter, error)))
        return false;
    *controls = changed;
    return true;
}

json_t *controls_view_options(const struct controls *controls, int plane) {
    const double positions[PLANE_COUNT] = {controls->row, controls->y, controls->x, NAN};
    json_t *options =
        json_pack("{ss ss ss*}", "plane", plane_names[plane], "span", span_names[controls->span], "filter",
                  has_filter(controls) ? controls->filter : NULL);
    if (!isnan(positions[plane]))
        json_object_set_new(options, "position", json_real(positions[plane]));
    if (!isnan(controls->center))
        json_object_set_new(options, "center", json_real(controls->center));
    return options;
}
