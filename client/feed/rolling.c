#include "client/feed/rolling.h"

#include <stdlib.h>

struct rolling *rolling_join(struct feed *feed, int64_t run, struct take *const *takes,
                             struct delivery *planned) {
    struct rolling *rolling = feed->rolling_scans;
    if (rolling && rolling->run == run && rolling->delivery.shape.type == planned->shape.type &&
        rolling->takes[STACK_FLATS] == takes[STACK_FLATS] &&
        rolling->takes[STACK_DARKS] == takes[STACK_DARKS]) {
        rolling->cuts++;
        return rolling;
    }
    if (!(rolling = malloc(sizeof *rolling)))
        return NULL;
    *rolling = (struct rolling){.older = feed->rolling_scans, .run = run, .delivery = *planned, .cuts = 1};
    planned->options = NULL;
    planned->warnings = NULL;
    rolling->delivery.stored = NULL;
    pthread_mutex_init(&rolling->delivery.mutex, NULL);
    rolling->delivery.shape.frames = feed->options.ring;
    rolling->delivery.shape.angles_rad = NULL;
    tomod_options_set(rolling->delivery.options, "kind", "ring");
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
        if ((rolling->takes[stack] = takes[stack]))
            takes[stack]->holders++;
    return feed->rolling_scans = rolling;
}

static struct rolling *unlink_unused(struct feed *feed, bool all) {
    struct rolling **at = all || !feed->rolling_scans ? &feed->rolling_scans : &feed->rolling_scans->older;
    while (*at && (*at)->cuts > 0)
        at = &(*at)->older;
    struct rolling *rolling = *at;
    if (rolling)
        *at = rolling->older;
    return rolling;
}

void rolling_end_unused(struct feed *feed, bool all) {
    for (struct rolling *rolling; (rolling = unlink_unused(feed, all)); free(rolling)) {
        pthread_mutex_unlock(&feed->mutex);
        delivery_end(&feed->outlet, &rolling->delivery);
        pthread_mutex_lock(&feed->mutex);
        take_release(rolling->takes[STACK_FLATS]);
        take_release(rolling->takes[STACK_DARKS]);
        delivery_free(&rolling->delivery);
    }
}
