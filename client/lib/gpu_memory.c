#include "client/lib/gpu_memory.h"

#include <stdlib.h>

tomod_status tomod_gpu_memory_share(tomod_gpu_memory **out, tomod_client *client, int fd, int64_t bytes,
                                    const char *gpu, tomod_error *out_error) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    tomod_gpu_memory *memory = *out = calloc(1, sizeof *memory);
    if (!memory ||
        !ring_attach(client, &memory->ring, fd,
                     json_pack("{ss ss? sI}", "use", "gpu", "gpu", gpu, "bytes", (json_int_t)bytes),
                     &error)) {
        free(memory);
        *out = NULL;
        return conclude(false, &error, out_error);
    }
    pthread_mutex_lock(&client->mutex);
    memory->client = client;
    memory->next = client->gpu_memories;
    client->gpu_memories = memory;
    pthread_mutex_unlock(&client->mutex);
    return conclude(true, &error, out_error);
}

void tomod_gpu_memory_close(tomod_gpu_memory *memory) {
    if (!memory)
        return;
    pthread_mutex_lock(&memory->client->mutex);
    tomod_gpu_memory **at = &memory->client->gpu_memories;
    while (*at != memory)
        at = &(*at)->next;
    *at = memory->next;
    pthread_mutex_unlock(&memory->client->mutex);
    ring_close(&memory->ring);
    free(memory);
}

bool gpu_memory_check(const tomod_client *client, const tomod_gpu_memory *memory, struct error *error) {
    return (memory->client == client && ring_is_shared(client, &memory->ring)) ||
           fail(error, STATUS_ABORTED, "the GPU memory was shared in another session: share it again");
}
