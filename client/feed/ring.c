#include "client/feed/ring.h"

#include <stdlib.h>
#include <string.h>

struct ring *ring_join(struct feed *feed, int64_t run, struct take *const *takes, struct delivery *planned) {
    struct ring *ring = feed->rings;
    if (ring && ring->run == run && ring->delivery.shape.type == planned->shape.type &&
        ring->takes[STACK_FLATS] == takes[STACK_FLATS] && ring->takes[STACK_DARKS] == takes[STACK_DARKS]) {
        ring->cuts++;
        return ring;
    }
    if (!(ring = malloc(sizeof *ring)))
        return NULL;
    *ring = (struct ring){.older = feed->rings,
                          .run = run,
                          .delivery = {.shape = planned->shape, .options = planned->options},
                          .cuts = 1};
    planned->options = NULL;
    memcpy(ring->delivery.name, planned->name, sizeof planned->name);
    pthread_mutex_init(&ring->delivery.mutex, NULL);
    ring->delivery.shape.frames = feed->options.ring;
    ring->delivery.shape.angles_rad = NULL;
    tomod_options_set(ring->delivery.options, "kind", "ring");
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
        if ((ring->takes[stack] = takes[stack]))
            takes[stack]->holders++;
    return feed->rings = ring;
}

static struct ring *unlink_unused(struct feed *feed, bool all) {
    struct ring **at = all || !feed->rings ? &feed->rings : &feed->rings->older;
    while (*at && (*at)->cuts > 0)
        at = &(*at)->older;
    struct ring *ring = *at;
    if (ring)
        *at = ring->older;
    return ring;
}

void rings_end(struct feed *feed, bool all) {
    for (struct ring *ring; (ring = unlink_unused(feed, all)); free(ring)) {
        pthread_mutex_unlock(&feed->mutex);
        delivery_end(&feed->outlet, &ring->delivery);
        pthread_mutex_lock(&feed->mutex);
        take_release(ring->takes[STACK_FLATS]);
        take_release(ring->takes[STACK_DARKS]);
        tomod_options_free(ring->delivery.options);
    }
}
