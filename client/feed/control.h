/* Commands to a running feed: one word to a REP socket, answered by a JSON object. */
#pragma once

#include "client/feed/feed.h"

bool control_open(struct feed *feed, struct error *error);
void control_close(struct feed *feed);

/* Sends a command, and prints the answer. */
bool control_tell(const char *address, const char *command, FILE *out, struct error *error);
