/* tomoctl replay: a scan in files to a detector's stream. */
#include <inttypes.h>

#include "client/feed/player.h"
#include "client/formats/compression.h"
#include "client/tomoctl/terminal.h"

struct playing {
    struct player player;
    atomic_int next_endpoint;
};

static bool play(void *context, struct error *error) {
    struct playing *playing = context;
    return player_play(&playing->player, playing->next_endpoint++, error);
}

static void announce(const struct player *player) {
    const struct source_stack *stacks = player->source.stacks;
    say("%" PRId64 " darks, %" PRId64 " flats and %" PRId64 " projections of %" PRId64 " x %" PRId64,
        stacks[STACK_DARKS].frames, stacks[STACK_FLATS].frames, stacks[STACK_PROJECTIONS].frames,
        player->source.rows, player->source.columns);
    for (int i = 0; i < player->endpoints.count; i++)
        say("%s %s", player->endpoints.list[i].binds ? "listening on" : "connecting to",
            player->endpoints.list[i].address);
}

static bool replay(struct playing *playing, const char *path, const struct source_options *options,
                   struct error *error) {
    struct player *player = &playing->player;
    struct crew crew = CREW_INIT(&terminal);
    bool ok = source_open(&player->source, path, options, error) && player_open(player, error);
    if (ok && !player->options.quiet)
        announce(player);
    if (ok) {
        crew_start(&crew, player->endpoints.count, play, playing);
        ok = crew_finish(&crew, error);
    }
    endpoints_close(&player->endpoints);
    const double seconds = now_s() - player->started_at;
    if (ok && !player->options.quiet)
        say("sent %" PRId64 " frames and left out %" PRId64 " in %.3g s: %.3g GB/s of pixels",
            (int64_t)player->frames_sent, (int64_t)player->frames_lost, seconds,
            1e-9 * (double)player->pixel_bytes_sent / seconds);
    player_close(player);
    return ok;
}

static bool run(struct call *call, struct error *error) {
    struct playing playing = {0};
    struct player_options *options = &playing.player.options;
    struct source_options source_options;
    struct flag_group groups[] = {
        {"The stream:", endpoint_fields, &options->endpoints, NULL},
        {NULL, player_fields, options, NULL},
        {INPUT_HELP, source_fields, &source_options, NULL},
        {0},
    };
    return command_parse(call, groups, 1) &&
           command_check(call, endpoints_check(&options->endpoints, error) ? NULL : error->text) &&
           command_check(call, options->compression == COMPRESSION_NONE || options->as == AS_DECTRIS
                                   ? NULL
                                   : "--compression needs --as dectris") &&
           replay(&playing, call->input, &source_options, error);
}

const struct command replay_command = {"replay", "INPUT --bind ENDPOINT [OPTION]...",
                                       "Play a scan's files as a detector would send them", run};
