#include "client/feed/cutter/run.h"

#include <stdlib.h>
#include <string.h>

#define SPARE_REACH 4096
#define RECORD_KINDS 4

bool runs_init(struct runs *runs, int64_t projections, struct error *error) {
    for (struct run *run = runs->kept; run < runs->kept + KEPT_RUNS; run++) {
        run->reach = 3 * projections + SPARE_REACH;
        run->highest = -1;
        if (!(run->records = calloc((size_t)run->reach, sizeof *run->records)))
            return fail(error, STATUS_NO_MEMORY, "out of memory");
    }
    return true;
}

void runs_free(struct runs *runs) {
    for (int i = 0; i < KEPT_RUNS; i++)
        free(runs->kept[i].records);
}

struct run *runs_find(struct runs *runs, int64_t serial) {
    return serial >= 0 && serial > runs->newest - KEPT_RUNS ? &runs->kept[serial % KEPT_RUNS] : NULL;
}

struct run *runs_begin(struct runs *runs, const struct clue *clue) {
    struct run *run = &runs->kept[++runs->newest % KEPT_RUNS];
    *run = (struct run){.serial = runs->newest, .highest = -1, .reach = run->reach, .records = run->records};
    memset(run->records, 0, (size_t)run->reach * sizeof *run->records);
    if (clue) {
        run->series = clue->series;
        run->shape = clue->shape;
        run->label = clue->label;
    }
    return run;
}

enum record run_get(const struct run *run, int64_t position) {
    if (position < 0 || position <= run->highest - run->reach)
        return RECORD_CLOSED;
    const int64_t record = run->records[position % run->reach];
    return record / RECORD_KINDS == position ? (enum record)(record % RECORD_KINDS) : RECORD_FREE;
}

void run_set(struct run *run, int64_t position, enum record record) {
    if (position > run->highest - run->reach)
        run->records[position % run->reach] = position * RECORD_KINDS + record;
}

int64_t run_count_taken(const struct run *run, struct range positions) {
    int64_t count = 0;
    for (int64_t i = max64(positions.first, run->highest - run->reach);
         i < positions.end && i <= run->highest; i++)
        count += run_get(run, i) == RECORD_TAKEN;
    return count;
}

enum fit run_fit(const struct run *run, const struct clue *clue, bool any_type) {
    if (!same_size(&run->shape, &clue->shape) ||
        (!any_type && run->shape.pixel_type != clue->shape.pixel_type))
        return WRONG_SHAPE;
    const int64_t position = clue->number - run->origin;
    const enum record record = run_get(run, position);
    if (record != RECORD_FREE)
        return record == RECORD_TAKEN ? REPEATED : LATE;
    /* More than a scan ahead, it is more likely a wrong number than so many lost frames. */
    return position - run->highest > (run->reach - SPARE_REACH) / 3 + SPARE_REACH / 4 ? FAR_AHEAD : FITS;
}
