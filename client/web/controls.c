#include "client/web/controls.h"

#include <math.h>
#include <string.h>

#include "client/workbench/choices.h"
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
    {"tilt_deg", FIELD_REAL, AT(tilt_deg), "0", -90, 90,
     .help = "Tilts the xy plane about its horizontal axis"},
    {"turn_deg", FIELD_REAL, AT(turn_deg), "0", -180, 180, .help = "Then turns it about the rotation axis"},
    {0},
};

static bool has_filter(const struct controls *controls) {
    return strcmp(controls->filter, "auto") != 0;
}

static bool take_settings(struct controls *controls, json_t *settings, struct error *error) {
    struct choices choices = {0};
    bool ok =
        (json_is_object(settings) || fail(error, STATUS_INVALID, "the control settings must be an object")) &&
        choices_take(&choices, settings, NULL, "", error);
    const size_t length =
        json_dumpb(choices.settings, controls->settings, sizeof controls->settings, JSON_COMPACT);
    ok = ok &&
         (length < sizeof controls->settings || fail(error, STATUS_INVALID, "the settings are too long"));
    controls->settings[ok ? length : 0] = 0;
    choices_free(&choices);
    return ok;
}

bool controls_change(struct controls *controls, json_t *change, struct error *error) {
    struct controls changed = *controls;
    struct settings unused;
    json_t *settings = json_object_get(change, "settings"), *others = json_copy(change);
    json_object_del(others, "settings");
    const bool ok = fields_update(control_fields, &changed, others, "control", error) &&
                    (!settings || take_settings(&changed, settings, error)) &&
                    (!has_filter(&changed) ||
                     field_set_text(fields_find(settings_table, "filter"), &unused, changed.filter, error));
    if (ok)
        *controls = changed;
    json_decref(others);
    return ok;
}

static json_t *settings_of(const struct controls *controls) {
    return controls->settings[0] ? json_loads(controls->settings, 0, NULL) : json_object();
}

json_t *controls_describe(const struct controls *controls) {
    json_t *described = fields_to_json(control_fields, controls);
    json_object_set_new(described, "settings", settings_of(controls));
    return described;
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
    if (plane == PLANE_XY)
        json_object_update_new(
            options, json_pack("{sf sf}", "tilt_deg", controls->tilt_deg, "turn_deg", controls->turn_deg));
    json_object_update_missing_new(options, settings_of(controls));
    return options;
}
