#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/error.h"

static int level = LOG_INFO;

void log_set_level(int priority) {
    level = priority;
}

void log_line(int priority, const char *format, ...) {
    if (priority > level)
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "tomod: %s%s\n", priority == LOG_WARNING ? "warning: " : "", line);
}

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) {
        log_line(LOG_CRIT, "out of memory");
        abort();
    }
    return memory;
}
