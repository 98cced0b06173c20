#include "client/feed/player.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "client/feed/impersonate.h"
#include "client/formats/compression.h"
#include "proto/pixels.h"

#define PUSH_QUEUE_FRAMES 16
/* So little stays in the cache. A receiver on this machine then has more of the memory's bandwidth. */
#define LOOPBACK_BUFFER_BYTES (256 * KIB)

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define AT(member) offsetof(struct player_options, member)
const struct field player_fields[] = {
    {"socket", FIELD_CHOICE, AT(socket), "push", CHOICES("push", "pub"), .help = "Kind of socket"},
    {"as", FIELD_CHOICE, AT(as), "recastx", CHOICES("recastx", "array", "adzmq", "adzmq-old", "dectris"),
     .help = "Detector to play"},
    {"compression", FIELD_CHOICE, AT(compression), "none", .choices = compression_names,
     .help = "For dectris"},
    {"rate_hz", FIELD_REAL, AT(rate_hz), "unlimited", 1e-3, 1e9, .help = "Frames a second"},
    {"repeat", FIELD_INTEGER, AT(repeat), "1", 0, 1e12, .help = "Times to play the scan; 0 is without end"},
    {"flats_once", FIELD_BOOL, AT(flats_once), "false", .help = "Send darks and flats the first time only"},
    {"lose", FIELD_REAL, AT(lose), "0", 0, 1, .help = "Share of the projections to lose at random"},
    {"lose_frames", FIELD_RANGE, AT(lose_frames), "none", .max = MAX_FRAMES,
     .help = "Projections to lose, without B"},
    {"shuffle", FIELD_INTEGER, AT(shuffle), "1", 1, MAX_FRAMES, .help = "Shuffle each N frames of one kind"},
    {"seed", FIELD_INTEGER, AT(seed), "1", 0, UINT32_MAX, .help = "For losing and shuffling"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only errors"},
    {0},
};

static int64_t shot_bytes(const struct source *source, int stack) {
    return source->rows * source->columns * pixel_bytes(source->stacks[stack].pixel_type);
}

static bool load_shot(struct player *player, struct shot *shot, struct error *error) {
    struct source *source = &player->source;
    const int64_t bytes = shot_bytes(source, shot->stack);
    shot->size = (size_t)bytes;
    if (!(shot->payload = malloc(shot->size)))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (!source_read(source, shot->stack, (struct range){shot->index, shot->index + 1},
                     (struct range){0, source->rows}, shot->payload, error))
        return false;
    if (player->options.compression == COMPRESSION_NONE)
        return true;
    uint8_t *packed = malloc(compression_bound(bytes));
    if (!packed)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    shot->size = compress_pixels(packed, shot->payload, bytes, player->options.compression,
                                 (int)pixel_bytes(source->stacks[shot->stack].pixel_type));
    free(shot->payload);
    shot->payload = packed;
    return true;
}

static bool load(struct player *player, struct error *error) {
    const struct source *source = &player->source;
    const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t count = 0, bytes = 0;
    for (int stack = 0; stack < STACK_COUNT; stack++) {
        count += source->stacks[stack].frames;
        bytes += source->stacks[stack].frames * shot_bytes(source, stack);
    }
    if (bytes > memory || !(player->shots = calloc((size_t)count, sizeof *player->shots)))
        return fail(error, STATUS_NO_MEMORY, "the scan is played from memory, but has %s of the machine's %s",
                    bytes_text(bytes).text, bytes_text(memory).text);
    for (int stack = STACK_DARKS; stack >= STACK_PROJECTIONS; stack--)
        for (int64_t i = 0; i < source->stacks[stack].frames; i++) {
            struct shot *shot = &player->shots[player->shot_count++];
            *shot = (struct shot){.stack = stack, .index = i};
            if (!load_shot(player, shot, error))
                return false;
        }
    return true;
}

bool player_open(struct player *player, struct error *error) {
    const bool pushes = player->options.socket == SOCKET_PUSH;
    /* XPUB is a PUB that tells when someone subscribes. */
    bool ok = load(player, error) && endpoints_make(&player->endpoints, &player->options.endpoints,
                                                    pushes ? ZMQ_PUSH : ZMQ_XPUB, error);
    for (int i = 0; ok && i < player->endpoints.count; i++) {
        struct endpoint *endpoint = &player->endpoints.list[i];
        socket_set(endpoint->socket, ZMQ_LINGER, -1);
        if (pushes)
            socket_set(endpoint->socket, ZMQ_SNDHWM, PUSH_QUEUE_FRAMES);
        if (strstr(endpoint->address, "://127."))
            socket_set(endpoint->socket, ZMQ_SNDBUF, LOOPBACK_BUFFER_BYTES);
        socket_set(endpoint->socket, ZMQ_IMMEDIATE, 1);
        ok = endpoint_attach(endpoint, error);
    }
    return ok;
}

static void shuffle(const struct player *player, int64_t *order, unsigned short seed[3]) {
    for (int64_t i = 0; i < player->shot_count; i++) {
        const int64_t other = i - nrand48(seed) % (player->shots[i].index % player->options.shuffle + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

static bool is_lost(const struct player *player, const struct shot *shot, unsigned short seed[3]) {
    const struct range range = player->options.lose_frames;
    const bool in_range =
        shot->index >= range.first && (range.end < 0 ? range.first > 0 : shot->index < range.end);
    return shot->stack == STACK_PROJECTIONS && (erand48(seed) < player->options.lose || in_range);
}

static void wait_for_turn(const struct player *player, int64_t turn) {
    if (isnan(player->options.rate_hz))
        return;
    const double at = player->started_at + (double)turn / player->options.rate_hz;
    const struct timespec until = {(time_t)at, (long)(fmod(at, 1) * 1e9)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

/* Every thread draws the same order and losses from the seed, and sends its own turns. */
bool player_play(struct player *player, int endpoint, struct error *error) {
    const struct player_options *options = &player->options;
    const int64_t references = player->shot_count - player->source.stacks[STACK_PROJECTIONS].frames;
    void *socket = player->endpoints.list[endpoint].socket;
    unsigned short seed[3] = {0x330e, (unsigned short)options->seed, (unsigned short)(options->seed >> 16)};
    int64_t *order = calloc((size_t)player->shot_count, sizeof *order), turn = 0;
    if (!order)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    zmq_poll(&(zmq_pollitem_t){socket, 0, options->socket == SOCKET_PUB ? ZMQ_POLLIN : ZMQ_POLLOUT, 0}, 1,
             -1);
    atomic_compare_exchange_strong(&player->started_at, &(double){0}, now_s());
    bool ok = true;
    for (int64_t round = 0; ok && (options->repeat == 0 || round < options->repeat); round++) {
        const int64_t first = options->flats_once && round > 0 ? references : 0;
        const int64_t first_turn = turn;
        shuffle(player, order, seed);
        ok = impersonate_start(player, socket, round, player->shot_count - first);
        for (int64_t i = first; ok && i < player->shot_count; i++, turn++) {
            const struct shot *shot = &player->shots[order[i]];
            const bool lost = is_lost(player, shot, seed);
            if (turn % player->endpoints.count != endpoint)
                continue;
            wait_for_turn(player, turn);
            ok = lost || impersonate_frame(player, socket, shot, round, first_turn, order[i] - first);
            player->frames_lost += lost;
            player->frames_sent += !lost;
            player->pixel_bytes_sent += lost ? 0 : shot_bytes(&player->source, shot->stack);
        }
        ok = ok && impersonate_end(player, socket, round);
    }
    free(order);
    return ok || fail(error, STATUS_SYSTEM, "cannot send: %s", zmq_strerror(errno));
}

void player_close(struct player *player) {
    endpoints_close(&player->endpoints);
    for (int64_t i = 0; i < player->shot_count; i++)
        free(player->shots[i].payload);
    free(player->shots);
    source_close(&player->source);
}
