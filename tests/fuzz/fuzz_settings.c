/* Settings as JSON: those that are taken must read back, and make a recipe or a clear refusal. */
#include "proto/plan/recipe.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const struct settings *settings) {
    struct settings again;
    struct error error;
    json_t *written = fields_to_json(settings_table, settings);
    const bool was_read = fields_parse(settings_table, &again, written, "setting", &error);
    assert(was_read);
    json_t *rewritten = fields_to_json(settings_table, &again);
    assert(json_equal(written, rewritten));
    json_decref(written);
    json_decref(rewritten);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct scan_shape shape = {90, 40, 64, .flats = 1, .no_data = NAN};
    struct settings settings;
    struct recipe recipe;
    struct error error;
    json_t *object = message_decode(data, size, &error);
    const bool taken = object && fields_parse(settings_table, &settings, object, "setting", &error);
    if (taken)
        check_round_trip(&settings);
    const struct arc arc = {0, (double)(size % 3 + 2) * M_PI_2, 0};
    if (taken && recipe_begin(&recipe, &settings, &shape, &error) &&
        recipe_finish(&recipe, isnan(settings.center) ? 31.5 : settings.center, (struct arcs){arc, arc},
                      &error)) {
        const struct range rows = recipe_rows_for(&recipe, recipe.slices);
        assert(recipe_slice_bytes(&recipe) > 0 && rows.first >= 0 && rows.end <= shape.rows);
    } else {
        check_refusal_travels(&error);
    }
    json_decref(object);
    return 0;
}
