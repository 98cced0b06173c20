/* The files of the state and the spool. A record is a line with its version and checksum, and then JSON. */
#pragma once

#include "proto/fields.h"

/* Raise it only if an earlier release would misread a record. Fields that it does not know already stop it.
 */
#define STATE_VERSION 1

/* Makes the folder if need be. Returns its descriptor, or -1. A private one is closed to all other users. */
int folder_open(const char *path, bool private, struct error *error);
/* Opens or makes a file that only this user can read, and sets aside whatever else has its name. */
int private_file_open(int folder, const char *folder_path, const char *name, struct error *error);
/* The lock lasts as long as any process has the descriptor, or a copy of it. */
bool lock_within(int fd, double seconds);

/* A reader finds the old record or the new one, whenever the writer dies. Takes over `body`. */
bool record_file_write(int folder, const char *name, json_t *body, struct error *error);
/* A new object, or NULL: with STATUS_NOT_FOUND if there is no such file. */
json_t *record_file_read(int folder, const char *name, struct error *error);
/* Moves it into the folder `damaged`. */
void set_aside(int folder, const char *name);

#define CHECKSUM_START UINT64_C(0xcbf29ce484222325)
uint64_t checksum_add(uint64_t sum, const void *bytes, int64_t count);
