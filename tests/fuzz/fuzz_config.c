/* A configuration file's text, checked and then adopted as in a reload. Nothing that it names is opened. */
#include "daemon/devices/devices.h"
#include "daemon/server.h"
#include "tests/fuzz/fuzz.h"

/* libconfig 1.5 loses a quoted text at which it finds a syntax error. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) { // NOLINT: its name
    return "leak:strbuf_append\nleak:libconfig_yylex\n";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct config running, fresh;
    struct error error;
    char *text = as_text(data, size);
    log_set_level(LOG_CRIT);
    config_parse(&running, "old.conf", "max_jobs = 3;", &error);
    if (config_parse(&fresh, "new.conf", text, &error) && listen_check(&fresh, &error) &&
        devices_check(&fresh, &error)) {
        config_adopt(&running, &fresh);
        assert(running.max_jobs == fresh.max_jobs && running.memory == -1);
        assert(json_array_size(running.client_keys) == json_array_size(fresh.client_keys));
    } else {
        check_refusal(&error);
    }
    config_free(&fresh);
    config_lists(running.client_keys, "it must not point into the other");
    config_free(&running);
    free(text);
    return 0;
}
