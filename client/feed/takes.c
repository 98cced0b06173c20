#include "client/feed/takes.h"

#include <stdlib.h>

void take_release(struct take *take) {
    if (!take || --take->holders > 0)
        return;
    sieve_free(take->sieve);
    free(take);
}

struct take *takes_latest_but(struct takes *takes, int stack, const struct frame_shape *shape,
                              const struct take *unwanted) {
    for (int i = 0; i < KEPT_TAKES; i++) {
        struct take *take = takes->kept[stack][i];
        if (take && take != unwanted && take->frames > 0 && same_size(&take->shape, shape)) {
            take->holders++;
            return take;
        }
    }
    return NULL;
}

struct take *takes_latest(struct takes *takes, int stack, const struct frame_shape *shape) {
    return takes_latest_but(takes, stack, shape, NULL);
}

void takes_forget(struct takes *takes, int stack, struct take *take) {
    struct take **kept = takes->kept[stack];
    int count = 0;
    for (int i = 0; i < KEPT_TAKES; i++)
        if (kept[i] != take)
            kept[count++] = kept[i];
    if (count < KEPT_TAKES) {
        kept[count] = NULL;
        take_release(take);
    }
}

static bool is_filling(const struct take *take, const struct frame_shape *shape, int64_t run,
                       struct range positions, double idle_s) {
    if (!take || !same_size(&take->shape, shape))
        return false;
    if (range_count(positions) > 0)
        return take->run == run && take->positions.first == positions.first;
    return !take->finished && now_s() - take->fed_at < idle_s;
}

struct take *takes_filling(struct takes *takes, int stack, const struct frame_shape *shape, int64_t run,
                           struct range positions, double idle_s) {
    struct take **kept = takes->kept[stack];
    int place = 0;
    while (place < KEPT_TAKES && !is_filling(kept[place], shape, run, positions, idle_s))
        place++;
    struct take *take = place < KEPT_TAKES ? kept[place] : malloc(sizeof *take);
    if (take && place == KEPT_TAKES) {
        *take = (struct take){1, *shape, sieve_new(shape, stack == STACK_FLATS ? takes->zinger_ratio : 0),
                              .run = run, .positions = positions};
        if (!take->sieve) {
            free(take);
            return NULL;
        }
        take_release(kept[--place]);
    }
    if (!take)
        return NULL;
    for (; place > 0; place--)
        kept[place] = kept[place - 1];
    kept[0] = take;
    take->holders++;
    take->fed_at = now_s();
    return take;
}

void takes_finish(struct takes *takes, int stack) {
    for (int i = 0; i < KEPT_TAKES && takes->kept[stack][i]; i++)
        takes->kept[stack][i]->finished = true;
}

void takes_free(struct takes *takes) {
    for (int stack = 0; stack < STACK_COUNT; stack++)
        for (int i = 0; i < KEPT_TAKES; i++)
            take_release(takes->kept[stack][i]);
}
