/* The daemon's log, on standard error, and its answer to running out of small amounts of memory. */
#pragma once

#include <stddef.h>
#include <syslog.h>

/* If standard error is the journal, lines will carry their priority. */
void log_open(void);
/* Lines less urgent than this syslog priority are left out. */
void log_set_level(int priority);
/* The priority of a failure that its client is told of too. A private daemon shares that client's terminal.
 */
int log_told_priority(void);
/* The line is made printable, so it may quote clients. */
void log_line(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed memory for bookkeeping. Ends the daemon if there is none: everything large is in the pool. */
void *allocate(size_t bytes) __attribute__((returns_nonnull, malloc));
