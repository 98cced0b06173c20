#include "client/tomoctl/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define BAR "##############################"
#define ERASE_REST_OF_LINE "\033[K"

void progress_show(int64_t done, int64_t total, const char *things, double elapsed_s) {
    char text[80];
    snprintf(text, sizeof text, "%" PRId64 "/%" PRId64 " %s", done, total, things);
    progress_show_share((double)done / (double)total, text, elapsed_s);
}

void progress_show_share(double share, const char *text, double elapsed_s) {
    if (!isatty(STDERR_FILENO))
        return;
    const int width = (int)sizeof BAR - 1;
    char left[32] = "";
    if (share > 0)
        snprintf(left, sizeof left, ", %.0f s left", elapsed_s * (1 - share) / share);
    fprintf(stderr, "\r[%-*.*s] %s%s" ERASE_REST_OF_LINE, width, (int)(width * share), BAR, text, left);
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO))
        fputs("\r" ERASE_REST_OF_LINE, stderr);
}
