/* Shared memory: sealed memfd segments, and the packets that pass them between processes. */
#pragma once

#include <sys/types.h>

#include "proto/basics.h"
#include "proto/error.h"

struct segment {
    int fd;
    char *base; /* NULL when there is no segment */
    int64_t bytes;
    int64_t room_bytes; /* addresses that are kept free behind it */
};

/* A sealed memfd, or -1. */
int segment_make_memory(const char *name, int64_t bytes, struct error *error);
bool segment_create(struct segment *segment, const char *name, int64_t bytes, struct error *error);
/* Takes over `fd`, also on failure. Refuses memory that its maker could shrink under the mapping. */
bool segment_map(struct segment *segment, int fd, struct error *error);
/* Likewise for any file whose maker is trusted. */
bool segment_map_file(struct segment *segment, int fd, int64_t room_bytes, struct error *error);
/* Maps another file, which may be shorter for now, into the room behind it. */
bool segment_map_behind(const struct segment *segment, int fd, struct error *error);
/* Faults every page in, on several threads. */
bool segment_populate(const struct segment *segment, struct error *error);
void segment_close(struct segment *segment);

/* Like send() and recv(), with one descriptor or -1 alongside. */
ssize_t packet_send(int socket, const void *bytes, size_t size, int fd);
ssize_t packet_receive(int socket, void *bytes, size_t size, int *fd);
