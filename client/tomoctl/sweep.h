/* What `sweep` and `center --sweep` share. */
#pragma once

#include "client/recon/sweep.h"
#include "client/tomoctl/terminal.h"

/* Prints the warnings and, if it `lists`, each slice's value. Returns the record as a new object, or NULL. */
json_t *sweep_and_tell(struct tuner *tuner, const struct flag_group *groups, const struct sweep *sweep,
                       const char *output, bool force, bool lists, struct error *error);
