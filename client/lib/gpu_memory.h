/* A GPU ring: the caller's device memory, as the daemon knows it. */
#pragma once

#include "client/lib/client.h"

struct tomod_gpu_memory {
    struct tomod_gpu_memory *next;
    tomod_client *client;
    struct ring ring;
};

/* Whether this client's present session has it. Needs the client's mutex. */
bool gpu_memory_check(const tomod_client *client, const tomod_gpu_memory *memory, struct error *error);
