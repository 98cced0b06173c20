#include "client/tomoctl/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define BAR "##############################"
#define ERASE_REST_OF_LINE "\033[K"

void progress_show(int64_t done, int64_t total, const char *things, double elapsed_s) {
    if (!isatty(STDERR_FILENO))
        return;
    const int width = (int)sizeof BAR - 1;
    char left[32] = "";
    if (done > 0)
        snprintf(left, sizeof left, ", %.0f s left", elapsed_s * (double)(total - done) / (double)done);
    fprintf(stderr, "\r[%-*.*s] %" PRId64 "/%" PRId64 " %s%s" ERASE_REST_OF_LINE, width,
            (int)(width * done / total), BAR, done, total, things, left);
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO))
        fputs("\r" ERASE_REST_OF_LINE, stderr);
}
