/* The protocol's version and its fixed limits. docs/protocol.md states them. */
#pragma once

#include "proto/basics.h"

#define PROTOCOL_VERSION 1

#define DEFAULT_SOCKET "/run/tomod/tomod.sock"
/* Added to a Unix socket's path, it names the socket that takes shared-memory rings. */
#define RING_SOCKET_SUFFIX ".rings"

#define MAX_COLUMNS 32768
#define MAX_ROWS (1 << 22)
#define MAX_FRAMES (1 << 20)
#define MAX_JOB_FRAMES 65000 /* the height of a CUDA texture */
#define MAX_FLATS 10000
#define MAX_SLICE_WIDTH 65536
#define LARGEST_ANGLE 1e12
#define MAX_NAME_BYTES 255
#define MAX_METADATA_BYTES (256 * KIB)

#define MAX_HEADER_BYTES (8 * MIB)
#define MAX_JSON_DEPTH 16
#define MAX_CHUNK_BYTES (128 * MIB)
/* What one client may have sent and not yet had answered. */
#define CREDIT_BYTES (256 * MIB)
#define CREDIT_CHUNKS 2048

#define MAX_LINKS 17 /* a client's control connection and its data connections */
#define MAX_CLIENT_RINGS 16
#define SESSION_TOKEN_LENGTH 32
