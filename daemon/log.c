#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/error.h"

static int level = LOG_INFO;
static bool to_journal;

void log_open(void) {
    /* The variable alone says nothing: it is inherited by programs whose output goes elsewhere. */
    const char *journal = getenv("JOURNAL_STREAM");
    char own[64];
    struct stat stream;
    if (!journal || fstat(STDERR_FILENO, &stream) != 0)
        return;
    snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)stream.st_dev,
             (unsigned long long)stream.st_ino);
    to_journal = strcmp(own, journal) == 0;
}

void log_set_level(int priority) {
    level = priority;
}

int log_told_priority(void) {
    return level < LOG_INFO ? LOG_INFO : LOG_WARNING;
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
    if (to_journal)
        fprintf(stderr, "<%d>%s\n", priority, line);
    else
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
