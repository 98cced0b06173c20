/* What this machine can do without tomod: memcpy, and bare ZeroMQ. Prints one JSON object. */
#include <malloc.h>
#include <string.h>
#include <zmq.h>

#include "proto/basics.h"
#include "tests/bench/together.h"

#define COPY_BYTES (1 * GIB)
#define FRAME_BYTES MIB
#define FRAMES 1500
#define MOST_CONNECTIONS 8

static void copy_part(void *context, int index, int count) {
    char *part = (char *)context + index * (COPY_BYTES / count);
    memcpy(part, part + COPY_BYTES, (size_t)(COPY_BYTES / count));
}

static void pass_frames(void *context, int index, int count) {
    static char pixels[FRAME_BYTES];
    void *socket = ((void **)context)[index];
    const bool sends = index >= count / 2;
    for (int i = 0; i < FRAMES; i++) {
        zmq_msg_t frame;
        zmq_msg_init_data(&frame, pixels, sizeof pixels, NULL, NULL);
        require((sends ? zmq_msg_send : zmq_msg_recv)(&frame, socket, 0) == FRAME_BYTES,
                "ZeroMQ lost a frame");
        zmq_msg_close(&frame);
    }
}

/* One way over loopback TCP, with an I/O thread for each end of each connection. */
static double zeromq_gb_s(int connections) {
    void *contexts[2 * MOST_CONNECTIONS], *sockets[2 * MOST_CONNECTIONS];
    for (int i = 0; i < 2 * connections; i++) {
        char endpoint[64];
        contexts[i] = zmq_ctx_new();
        sockets[i] = zmq_socket(contexts[i], i < connections ? ZMQ_PULL : ZMQ_PUSH);
        zmq_setsockopt(sockets[i], i < connections ? ZMQ_RCVHWM : ZMQ_SNDHWM, &(int){16}, sizeof(int));
        if (i < connections)
            require(zmq_bind(sockets[i], "tcp://127.0.0.1:*") == 0, "cannot bind");
        else if (zmq_getsockopt(sockets[i - connections], ZMQ_LAST_ENDPOINT, endpoint,
                                &(size_t){sizeof endpoint}) == 0)
            zmq_connect(sockets[i], endpoint);
    }
    const double seconds = together(2L * connections, pass_frames, sockets);
    for (int i = 0; i < 2 * connections; i++) {
        zmq_close(sockets[i]);
        zmq_ctx_term(contexts[i]);
    }
    return 1e-9 * connections * FRAMES * FRAME_BYTES / seconds;
}

int main(void) {
    char *memory = malloc(2 * COPY_BYTES);
    require(memory, "out of memory");
    memset(memory, 1, 2 * COPY_BYTES);
    const double one_s = together(1, copy_part, memory), eight_s = together(8, copy_part, memory);
    free(memory);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    printf("{\"memcpy, 1 thread\": %.1f, \"memcpy, 8 threads\": %.1f", 1e-9 * COPY_BYTES / one_s,
           1e-9 * COPY_BYTES / eight_s);
    for (int connections = 1; connections <= MOST_CONNECTIONS; connections *= connections == 1 ? 4 : 2)
        printf(", \"ZeroMQ on loopback TCP, %d at once\": %.1f", connections, zeromq_gb_s(connections));
    puts("}");
    return EXIT_SUCCESS;
}
