/* Scans' names, from a pattern with {number}, {time} and keys of the stream's header, such as {series_id}. */
#pragma once

#include "client/feed/frame.h"

bool name_check(const char *pattern, struct error *error);

/* Names end up in paths, so only letters, digits and -_. come from the stream, and no leading dot. */
void name_make(char name[MAX_NAME_BYTES + 1], const char *pattern, int64_t number, json_t *header);

/* A hash of the texts and whole numbers that the pattern takes from this header. 0 if it takes none. */
uint64_t name_label(const char *pattern, json_t *header);
