/* Completion for bash, from the tables of flags. It is printed on standard output. */
#pragma once

#include "client/tomoctl/command.h"

void completion_print(const struct command *const *commands, size_t count);
/* One command's part of that. */
void completion_print_flags(const char *command, const struct flag_group *groups);
