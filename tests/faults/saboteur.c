/* Makes a real worker fail on the jobs that ask for it by their white level, and on pictures by their width.
 * The linker puts this between the worker and its methods; the product has no such switch. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/live/store.h"
#include "gpu/methods/method.h"

enum { ALWAYS_CRASH = 1001, CRASH_ONCE, HANG_ONCE, ILLEGAL_ADDRESS_ONCE };
enum { HANGING_WIDTH = 23, SLOW_WIDTH };
#define FATAL_SLICE 20
#define SLOW_PICTURE_S 4

void write_to_an_illegal_address(void) __attribute__((weak));

static bool hangs;

/* True for the first worker that asks. */
static bool is_first(void) {
    const char *marker = getenv("SABOTEUR_MARKER");
    return marker && open(marker, O_CREAT | O_EXCL | O_WRONLY, 0600) >= 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
/* The linker compares no types, so the compiler must. */
__typeof__(run_begin) __real_run_begin, __wrap_run_begin;
__typeof__(run_poll) __real_run_poll, __wrap_run_poll;
__typeof__(store_draw) __real_store_draw, __wrap_store_draw;

bool __wrap_run_begin(struct run *run, struct slab *slab, char *whole, struct error *error) {
    const double order = slab->recipe.settings.white;
    if (slab->slices.first <= FATAL_SLICE && FATAL_SLICE < slab->slices.end) {
        if (order == ALWAYS_CRASH || (order == CRASH_ONCE && is_first()))
            abort();
        hangs |= order == HANG_ONCE && is_first();
        if (order == ILLEGAL_ADDRESS_ONCE && write_to_an_illegal_address && is_first())
            write_to_an_illegal_address();
    }
    return __real_run_begin(run, slab, whole, error);
}

/* As a GPU hangs: the slab never ends, while the worker goes on with its other orders. */
bool __wrap_run_poll(struct run *run, bool *done, struct error *error) {
    *done = false;
    return hangs || __real_run_poll(run, done, error);
}

bool __wrap_store_draw(struct store *store, const struct drawing *drawing, const struct ray *rays,
                       const struct quick_sight *sights, float *out, struct error *error) {
    if (drawing->plane.width == HANGING_WIDTH && is_first())
        pause();
    const double until = drawing->plane.width == SLOW_WIDTH ? now_s() + SLOW_PICTURE_S : 0;
    const struct drawing no_rays = {.plane = drawing->plane, .canvas = drawing->canvas};
    while (now_s() < until && __real_store_draw(store, &no_rays, rays, sights, out, error))
        usleep(10000);
    return __real_store_draw(store, drawing, rays, sights, out, error);
}
// NOLINTEND(bugprone-reserved-identifier)
