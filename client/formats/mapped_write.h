/* Writes to one file queue on its lock. Copies into mappings of it do not. */
#pragma once

#include "proto/basics.h"

/* Whether the file is at least this long, and lies in memory. On a disk or a network, mapping is no gain, and
 * a write's failure could go unseen. */
bool mapping_suits(int fd, int64_t bytes);

/* As write_at, within such a file. The first call installs a handler for SIGBUS, which is how a mapping tells
 * of a full file system. It passes on any signal that is not its own. */
bool write_mapped(int fd, const void *bytes, int64_t count, int64_t offset);
