/* What this machine can do without tomod: memcpy, bare ZeroMQ, or reading one file while writing another.
 * Prints one JSON object. */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include "client/formats/file_io.h"
#include "tests/bench/together.h"

#define COPY_BYTES (1 * GIB)
#define FRAME_BYTES MIB
#define FRAMES 1500
#define MOST_CONNECTIONS 8
#define PIECE_BYTES (16 * MIB)

struct options {
    char input[PATH_MAX], output[PATH_MAX];
    int64_t output_bytes, threads;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"input", FIELD_TEXT, AT(input), "", .max = PATH_MAX - 1, .help = "Time only files: read this one"},
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "and write this one"},
    {"output_bytes", FIELD_BYTES, AT(output_bytes), "0", .max = 0x1p48, .help = "How much to write"},
    {"threads", FIELD_INTEGER, AT(threads), "8", 1, MOST_THREADS / 2.0, .help = "Threads for each side"},
    {0},
};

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

struct files {
    int fds[2];
    int64_t bytes[2];
};

/* Half of the threads read, and half write. */
static void pass_pieces(void *context, int index, int count) {
    const struct files *files = context;
    const int writes = index % 2;
    char *piece = malloc(PIECE_BYTES);
    require(piece, "out of memory");
    memset(piece, index + 1, PIECE_BYTES);
    for (int64_t at = index / 2 * PIECE_BYTES; at < files->bytes[writes]; at += count / 2 * PIECE_BYTES) {
        const int64_t bytes = min64(PIECE_BYTES, files->bytes[writes] - at);
        require(writes ? write_at(files->fds[1], piece, bytes, at) : read_at(files->fds[0], piece, bytes, at),
                "cannot read or write");
    }
    free(piece);
}

static void time_files(const struct options *options) {
    struct files files = {
        {open(options->input, O_RDONLY), open(options->output, O_WRONLY | O_CREAT | O_EXCL, 0600)},
        {0, options->output_bytes}};
    struct stat input;
    require(fstat(files.fds[0], &input) == 0 && ftruncate(files.fds[1], options->output_bytes) == 0,
            "cannot open the files");
    files.bytes[0] = input.st_size;
    printf("{\"seconds\": %.3f}\n", together(2 * options->threads, pass_pieces, &files));
    unlink(options->output);
}

int main(int argc, char **argv) {
    static struct options options;
    parse_options(option_fields, &options, argc, argv);
    if (options.input[0]) {
        time_files(&options);
        return EXIT_SUCCESS;
    }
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
