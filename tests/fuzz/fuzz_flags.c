/* A command line, a word on each line, against the daemon's flags and the settings. */
#include "daemon/config.h"
#include "proto/flags.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct config config;
    struct settings settings;
    char *text = as_text(data, size), *words[64] = {"program"};
    int count = 1;
    for (char *rest = text; rest && count < (int)COUNT_OF(words);)
        words[count++] = strsep(&rest, "\n");
    struct flag_group groups[] = {
        {NULL, config_fields, &config, NULL}, {NULL, settings_table, &settings, NULL}, {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    if (flags_parse(&line, count, words, &error)) {
        /* The flags are kept, to be applied again over a file or in the daemon. */
        const bool applies = fields_update(config_fields, &config, groups[0].given, "flag", &error) &&
                             fields_update(settings_table, &settings, groups[1].given, "flag", &error);
        assert(applies);
    } else {
        check_refusal(&error);
    }
    flags_free(&line);
    free(text);
    return 0;
}
