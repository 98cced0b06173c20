/* Shared memory: sealed memfd segments, and the packets that pass them between processes. */
#pragma once

#include <sys/types.h>

#include "proto/basics.h"
#include "proto/error.h"

struct segment {
    int fd;
    char *base; /* NULL when there is no segment */
    int64_t bytes;
};

bool segment_create(struct segment *segment, const char *name, int64_t bytes, struct error *error);
/* Takes over `fd`, also on failure. Refuses memory that its maker could shrink under the mapping. */
bool segment_map(struct segment *segment, int fd, struct error *error);
/* Faults every page in, on several threads. */
bool segment_populate(const struct segment *segment, struct error *error);
void segment_close(struct segment *segment);

/* Like send() and recv(), with one descriptor or -1 alongside. */
ssize_t packet_send(int socket, const void *bytes, size_t size, int fd);
ssize_t packet_receive(int socket, void *bytes, size_t size, int *fd);
