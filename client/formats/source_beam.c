#include "client/formats/source_beam.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/formats/source_parts.h"
#include "proto/pixels.h"

struct series {
    struct range flats;
    double time;    /* among the projections: 59.5 is between 59 and 60 */
    double monitor; /* its mean, or 1 */
    float *beam;    /* the mean flat less the dark; NULL if there is only this series */
};

struct beam {
    int stored_type;
    float *dark;
    double *monitor; /* for each projection, or 1 */
    int64_t count;
    struct series series[];
};

static bool shares_reel(const struct source *source) {
    const struct source_stack *stacks = source->stacks;
    return stacks[STACK_FLATS].frames > 0 &&
           stacks[STACK_FLATS].runs[0].reel == stacks[STACK_PROJECTIONS].runs[0].reel;
}

static int64_t projections_before(const struct source *source, int64_t frame) {
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    int64_t count = 0;
    for (int64_t i = 0; i < stack->run_count && stack->runs[i].frames.first < frame; i++)
        count += range_count(stack->runs[i].frames);
    return count;
}

bool source_has_flats_between(const struct source *source) {
    const struct source_stack *flats = &source->stacks[STACK_FLATS];
    for (int64_t i = 0; shares_reel(source) && flats->run_count > 1 && i < flats->run_count; i++) {
        const int64_t before = projections_before(source, flats->runs[i].frames.first);
        if (before > 0 && before < source->stacks[STACK_PROJECTIONS].frames)
            return true;
    }
    return false;
}

static bool take_monitor(const struct source *source, int64_t frame, double *value, struct error *error) {
    *value = source->monitor[frame];
    return (*value > 0 && isfinite(*value)) ||
           fail(error, STATUS_INVALID,
                "the monitor reads %g for frame %" PRId64 " of the file: set normalize air", *value, frame);
}

static bool find_series(const struct source *source, struct beam *beam, bool by_monitor,
                        struct error *error) {
    const struct source_stack *flats = &source->stacks[STACK_FLATS];
    for (int64_t i = 0, number = 0; i < flats->run_count; i++) {
        const struct range frames = flats->runs[i].frames;
        const double time = (double)projections_before(source, frames.first) - 0.5;
        if (beam->count == 0 || beam->series[beam->count - 1].time != time)
            beam->series[beam->count++] = (struct series){{number, number}, time, 0, NULL};
        struct series *series = &beam->series[beam->count - 1];
        for (int64_t frame = frames.first; frame < frames.end; frame++) {
            double value = 1;
            if (by_monitor && !take_monitor(source, frame, &value, error))
                return false;
            series->flats.end = ++number;
            series->monitor += (value - series->monitor) / (double)range_count(series->flats);
        }
    }
    return true;
}

/* A projection for which the monitor saw no beam keeps its counts. The checks leave it out. */
static void find_monitor(const struct source *source, struct beam *beam, bool by_monitor) {
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    double sum = 0, count = 0, *at = beam->monitor;
    for (int64_t i = 0; i < stack->run_count; i++)
        for (int64_t frame = stack->runs[i].frames.first; frame < stack->runs[i].frames.end; frame++, at++) {
            *at = by_monitor ? source->monitor[frame] : 1;
            sum += *at > 0 ? *at : 0;
            count += *at > 0;
        }
    if (beam->count == 0) /* no flat has a reading, so the beam is taken to be the mean */
        beam->series[beam->count++] = (struct series){.monitor = sum / count};
    for (int64_t i = 0; i < stack->frames; i++)
        beam->monitor[i] = beam->monitor[i] > 0 ? beam->monitor[i] : beam->series[0].monitor;
}

static bool read_means(struct source *source, struct beam *beam, bool has_darks, float zinger_ratio,
                       struct error *error) {
    const struct range rows = {0, source->rows}, darks = {0, source->stacks[STACK_DARKS].frames};
    const int64_t pixels = source->rows * source->columns;
    if (has_darks && !source_read_mean(source, STACK_DARKS, darks, rows, 0, beam->dark, error))
        return false;
    for (struct series *series = beam->series; beam->count > 1 && series < beam->series + beam->count;
         series++) {
        if (!(series->beam = malloc((size_t)pixels * sizeof(float))))
            return fail(error, STATUS_NO_MEMORY, "no memory for the means of %" PRId64 " series of flats",
                        beam->count);
        if (!source_read_mean(source, STACK_FLATS, series->flats, rows, zinger_ratio, series->beam, error))
            return false;
        for (int64_t k = 0; k < pixels; k++)
            series->beam[k] -= beam->dark[k];
    }
    return true;
}

bool source_steady_beam(struct source *source, bool by_monitor, bool uses_flats, float zinger_ratio,
                        struct error *error) {
    struct source_stack *stacks = source->stacks;
    uses_flats &= stacks[STACK_FLATS].frames > 0;
    if (by_monitor && !source->monitor)
        return fail(
            error, STATUS_INVALID,
            "normalize monitor needs NXtomo's control/data, with a value for each frame: set normalize air");
    if (uses_flats && !shares_reel(source))
        return fail(error, STATUS_INVALID,
                    "the monitor has no values for flats from elsewhere: set normalize air");
    struct beam *beam =
        calloc(1, sizeof *beam + (size_t)(stacks[STACK_FLATS].run_count + 1) * sizeof(struct series));
    if (!(source->beam = beam) ||
        !(beam->dark = calloc((size_t)(source->rows * source->columns), sizeof(float))) ||
        !(beam->monitor = calloc((size_t)stacks[STACK_PROJECTIONS].frames, sizeof(double))))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (uses_flats && !find_series(source, beam, by_monitor, error))
        return false;
    find_monitor(source, beam, by_monitor);
    if (!read_means(source, beam, stacks[STACK_DARKS].frames > 0, zinger_ratio, error))
        return false;
    beam->stored_type = stacks[STACK_PROJECTIONS].pixel_type;
    stacks[STACK_PROJECTIONS].pixel_type = PIXEL_FLOAT32;
    if (uses_flats)
        stacks[STACK_FLATS].frames = beam->series[0].flats.end;
    return true;
}

static void steady_line(const struct source *source, int64_t frame, int64_t row, float *line) {
    const struct beam *beam = source->beam;
    const struct series *first = beam->series, *early = first;
    while (early + 2 < first + beam->count && early[1].time < (double)frame)
        early++;
    const struct series *late = early + (beam->count > 1);
    const double share =
        late > early ? fmax(0, fmin(1, ((double)frame - early->time) / (late->time - early->time))) : 0;
    const float from_early = (float)((1 - share) * beam->monitor[frame] / early->monitor),
                from_late = (float)(share * beam->monitor[frame] / late->monitor),
                no_data = (float)source->no_data;
    for (int64_t k = 0, at = row * source->columns; k < source->columns; k++, at++) {
        const float gain = first->beam
                               ? first->beam[at] / (from_early * early->beam[at] + from_late * late->beam[at])
                               : 1 / from_early;
        line[k] = line[k] == no_data ? NAN : beam->dark[at] + (line[k] - beam->dark[at]) * gain;
    }
}

bool beam_read(struct source *source, struct range frames, struct range rows, float *out,
               struct error *error) {
    const int type = source->beam->stored_type;
    const int64_t lines = range_count(frames) * range_count(rows),
                  line_bytes = source->columns * pixel_bytes(type);
    char *stored = malloc((size_t)(lines * line_bytes));
    const bool ok = (stored || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    source_read_upright(source, STACK_PROJECTIONS, frames, rows, stored, error);
    const bool by_rows = source->stacks[STACK_PROJECTIONS].order == ORDER_SINOGRAM;
    for (int64_t i = 0; ok && i < lines; i++, out += source->columns) {
        pixels_to_float(out, stored + i * line_bytes, type, source->columns);
        steady_line(source, frames.first + (by_rows ? i % range_count(frames) : i / range_count(rows)),
                    rows.first + (by_rows ? i / range_count(frames) : i % range_count(rows)), out);
    }
    free(stored);
    return ok;
}

void beam_free(struct beam *beam) {
    if (!beam)
        return;
    for (int64_t i = 0; i < beam->count; i++)
        free(beam->series[i].beam);
    free(beam->dark);
    free(beam->monitor);
    free(beam);
}
