/* Scanners' geometry files, through both makers' readers. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/scanner.h"
#include "proto/settings.h"

static void read_as(void (*describe)(struct scanner *), const char *text, size_t size) {
    struct source source = {.settings = json_object(),
                            .metadata = json_object(),
                            .needs = json_object(),
                            .findings = {json_array(), json_array()}};
    struct scanner scanner = {.source = &source, .path = "scan~00.log"};
    if (ini_parse(&scanner.ini, text, size))
        describe(&scanner);
    if (ini_is_sound(&scanner.ini)) {
        struct settings settings;
        struct error error;
        assert(fields_parse(settings_table, &settings, source.settings, "setting", &error));
        /* A length that the file lacks is asked of the user. */
        assert(settings.source_axis > 0 || json_object_get(source.needs, "source_axis"));
        assert(settings.source_detector > 0 || json_object_get(source.needs, "source_detector"));
        assert(settings.pixel_size > 0 || json_object_get(source.needs, "pixel_size"));
        assert(scanner.least_files > 0 && scanner.rows > 0 && scanner.columns > 0);
        assert(isfinite(scanner.start_deg) && !isinf(scanner.step_deg) && isfinite(scanner.white));
    }
    scanner_free(&scanner);
    source_close(&source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    assert(text);
    memcpy(text, data, size);
    read_as(nikon_describe, text, size);
    read_as(bruker_describe, text, size);
    free(text);
    return 0;
}
