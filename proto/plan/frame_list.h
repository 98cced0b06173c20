/* Lists of frames as text, such as "140:146,200". A range is without its end, and "none" is the empty list.
 */
#pragma once

#include "proto/settings.h"

/* Takes the next range, and moves *text past it. False at the end, or at what is no range. */
bool frame_list_next(const char **text, struct range *range);
/* Fails unless the text is a list of numbers under `count`. `name` and `things` are for the error. */
bool frame_list_check(const char *text, int64_t count, const char *name, const char *things,
                      struct error *error);
bool frame_list_has(const char *text, int64_t frame);
/* Sets a bit for each listed one of `frames`, counted from their first. Returns how many bits it changed. */
int64_t frame_list_mark(const char *text, struct range frames, uint64_t *bits);
/* False, with the list unchanged, if it has no room. */
bool frame_list_append(char text[MAX_FRAME_LIST + 1], struct range range);
