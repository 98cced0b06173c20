/* Stored settings. */
#include <stdlib.h>
#include <string.h>

#include "client/formats/record.h"
#include "client/formats/source.h"
#include "proto/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct source_options options;
    struct settings settings;
    struct error error;
    char *text = strndup((const char *)data, size);
    json_t *record = record_parse(text, &error);
    fields_parse(settings_table, &settings, json_object_get(record, "settings"), "setting", &error);
    fields_parse(source_fields, &options, json_object_get(json_object_get(record, "input"), "options"),
                 "option", &error);
    json_decref(record);
    free(text);
    return 0;
}
