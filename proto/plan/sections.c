#include "proto/plan/sections.h"

#include <string.h>

#include "proto/plan/flip.h"
#include "proto/warnings.h"

json_t *sections_describe_whole(const struct recipe *recipe) {
    const struct range all = flip_slices(recipe, recipe->slices);
    json_t *whole =
        json_pack("{sI sI s{so} s[] s[]}", "first_slice", (json_int_t)all.first, "slices",
                  (json_int_t)range_count(all), "settings", "slice_range",
                  json_sprintf("%" PRId64 ":%" PRId64, all.first, all.end), "warnings", "warning_codes");
    struct recipe finished = *recipe;
    struct error ignored; /* a job says it */
    if (recipe_is_helical(recipe) && !isnan(recipe->settings.center) &&
        recipe_finish(&finished, recipe->settings.center, (struct arcs){FULL_TURN, FULL_TURN}, &ignored) &&
        finished.unseen_slices > 0)
        warnings_add(whole, WARNING_UNSEEN_SLICES, finished.unseen_slices);
    return whole;
}

static bool has(const json_t *array, const json_t *value) {
    bool found = false;
    for (size_t i = 0; i < json_array_size(array); i++)
        found |= json_equal(json_array_get(array, i), value);
    return found;
}

static void add_totals(json_t *report, const json_t *earlier) {
    const char *const greatest[] = {"missing_frames", "missing_wedge_deg"};
    const char *const lists[] = {"devices", "kernels"};
    for (int i = 0; i < 2; i++) {
        json_t *before = json_object_get(earlier, greatest[i]), *names = json_object_get(earlier, lists[i]);
        if (json_number_value(before) > json_number_value(json_object_get(report, greatest[i])))
            json_object_set(report, greatest[i], before);
        for (size_t k = 0; k < json_array_size(names); k++)
            if (!has(json_object_get(report, lists[i]), json_array_get(names, k)))
                json_array_append(json_object_get(report, lists[i]), json_array_get(names, k));
    }
    json_object_set_new(report, "repaired_pixels",
                        json_integer(message_integer(report, "repaired_pixels") +
                                     message_integer(earlier, "repaired_pixels")));
}

/* Those that state a total are made anew. Each section's empty slices are its own. */
static void keep_warnings(json_t *kept, const json_t *from) {
    const json_t *texts = json_object_get(from, "warnings"), *codes = json_object_get(from, "warning_codes");
    for (size_t i = 0; i < json_array_size(codes); i++) {
        const char *code = json_string_value(json_array_get(codes, i));
        const json_t *text = json_array_get(texts, i);
        if (code && strcmp(code, "repaired_pixels") != 0 && strcmp(code, "missing_wedge") != 0 &&
            strcmp(code, "unseen_slices") != 0 &&
            (strcmp(code, "empty_slices") == 0 || !has(json_object_get(kept, "warnings"), text)))
            warnings_add(kept, code, "%s", json_string_value(text));
    }
}

void sections_join(json_t *report, const json_t *earlier, json_t *whole) {
    if (earlier)
        add_totals(report, earlier);
    json_t *changes = json_deep_copy(whole);
    keep_warnings(changes, earlier);
    keep_warnings(changes, report);
    const double wedge_deg = json_number_value(json_object_get(report, "missing_wedge_deg"));
    if (wedge_deg > 0)
        warnings_add(changes, WARNING_MISSING_WEDGE, wedge_deg);
    if (message_integer(report, "repaired_pixels") > 0)
        warnings_add(changes, WARNING_REPAIRED_PIXELS, message_integer(report, "repaired_pixels"));
    json_object_update_recursive(report, changes);
    json_decref(changes);
}
