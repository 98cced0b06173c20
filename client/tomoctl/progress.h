/* A progress bar on standard error, if that is a terminal. */
#ifndef CLIENT_TOMOCTL_PROGRESS_H
#define CLIENT_TOMOCTL_PROGRESS_H

#include <stdint.h>

void progress_show(int64_t done, int64_t total, const char *things, double elapsed_s);
/* `share` is from 0 to 1. */
void progress_show_share(double share, const char *text, double elapsed_s);
void progress_clear(void);

#endif
