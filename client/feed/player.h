/* Plays a scan from memory as a detector would send it. Frames are dealt to the endpoints in turn. */
#pragma once

#include <stdatomic.h>

#include "client/feed/endpoints.h"
#include "client/formats/source.h"

enum { AS_RECASTX, AS_ARRAY, AS_ADZMQ, AS_ADZMQ_OLD, AS_DECTRIS };
enum { SOCKET_PUSH, SOCKET_PUB };

struct player_options {
    struct endpoint_options endpoints;
    int as, compression, socket;
    double rate_hz, lose;
    struct range lose_frames;
    int64_t repeat, shuffle, seed;
    bool flats_once, quiet;
};
extern const struct field player_fields[];

struct player {
    struct player_options options;
    struct source source;
    struct endpoints endpoints;
    struct shot {
        int stack;
        int64_t index;
        uint8_t *payload;
        size_t size;
    } * shots; /* darks, flats, then projections */
    int64_t shot_count;
    _Atomic double started_at;
    atomic_int_fast64_t frames_sent, frames_lost, pixel_bytes_sent;
};

/* With the options set and the source open, reads all frames and opens the endpoints. Close it in any case.
 */
bool player_open(struct player *player, struct error *error);
/* Sends one endpoint's share, once it has a receiver. Call it for each, on a thread of its own. */
bool player_play(struct player *player, int endpoint, struct error *error);
/* Waits until all has been sent. */
void player_close(struct player *player);
