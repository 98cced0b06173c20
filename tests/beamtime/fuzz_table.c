/* A batch's table of settings. */
#include "client/batch/table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = as_text(data, size);
    struct error error;
    json_t *rows = table_parse(text, size, &error);
    if (!rows)
        check_refusal(&error);
    for (size_t i = 0; i < json_array_size(rows); i++)
        assert(json_string_length(json_object_get(json_array_get(rows, i), "name")) > 0);
    json_decref(rows);
    free(text);
    return 0;
}
