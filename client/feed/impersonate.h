/* The messages of each detector that the player can be. All set errno if they fail. */
#pragma once

#include "client/feed/player.h"

/* A round is one playing of the scan. Only DECTRIS has messages around it. */
bool impersonate_start(const struct player *player, void *socket, int64_t round, int64_t frames);
bool impersonate_end(const struct player *player, void *socket, int64_t round);

/* The shot is number `place` of its round, and earlier rounds had `before` frames. */
bool impersonate_frame(const struct player *player, void *socket, const struct shot *shot, int64_t round,
                       int64_t before, int64_t place);
