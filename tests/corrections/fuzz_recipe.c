/* Lines of NAME=VALUE, as settings for a small scan. Whatever is accepted must make a sound recipe. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/plan/recipe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct scan_shape scan = {.frames = 90, .rows = 37, .columns = 101, .flats = 4, .no_data = NAN};
    struct settings settings;
    struct error error;
    fields_set_defaults(settings_table, &settings);
    char *text = strndup((const char *)data, size), *rest = text;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const struct field *field = fields_find(settings_table, strsep(&value, "="));
        if (field && value)
            field_set_text(field, &settings, value, &error);
    }
    free(text);

    struct recipe recipe;
    if (!recipe_begin(&recipe, &settings, &scan, &error))
        return 0;
    const struct range promised = recipe_rows_for(&recipe, recipe.slices);
    const double center =
        isnan(settings.center) ? (double)recipe.settings.columns.first + 9 : settings.center;
    const struct arc arc = {0, (double)(size % 3 + 2) * M_PI_2, 0};
    if (!recipe_finish(&recipe, center, (struct arcs){arc, arc}, &error))
        return 0;
    const struct range rows = recipe_rows_for(&recipe, recipe.slices);
    assert(rows.first >= 0 && rows.first < rows.end && rows.end <= scan.rows);
    assert(range_holds(promised, rows));
    assert(recipe.grid.width > 0 && recipe.grid.height > 0);
    assert(recipe.row.pad_left >= 0 && recipe.row.pad_left + recipe.row.columns <= recipe.row.padded);
    assert(recipe.row.first_bin >= 0 && recipe.row.first_bin + recipe.row.bins <= recipe.row.padded);
    return 0;
}
