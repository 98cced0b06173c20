#include "tests/feed/stream.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TICK_S 0.2
#define IDLE_S 10

int stream_draw(struct stream *stream, int count) {
    return (int)(nrand48(stream->seed) % count);
}

static void add_shots(struct stream *stream, int scan, bool are_flats, int64_t *counter, double *at) {
    const enum numbering numbering = stream->numbering;
    const int whole = stream->projections;
    const int count = are_flats                                 ? stream->flats
                      : scan == 2 && stream->given_up_after > 0 ? stream->given_up_after
                                                                : whole;
    struct shot *shots = &stream->shots[stream->count];
    for (int i = 0; i < count; i++, ++*counter) {
        const int64_t numbers[] = {[RESTARTING] = i,    [RUNNING] = are_flats ? i : scan * whole + i,
                                   [SHARED] = *counter, [OWN_COUNTER] = i + 1,
                                   [SERIES] = i,        [COUNTED] = *counter};
        const bool is_labelled = stream->has_labels && numbering != SERIES && numbering != COUNTED;
        shots[i] =
            (struct shot){{.stack = are_flats && numbering != COUNTED ? STACK_FLATS : STACK_PROJECTIONS,
                           .number = numbers[numbering],
                           .series = numbering == SERIES ? 2 * scan + !are_flats : NO_SERIES,
                           .counts_from_zero = numbering != SHARED && numbering != OWN_COUNTER,
                           .shape = {.rows = 4, .columns = 8},
                           .label = is_labelled ? (uint64_t)scan + 1 : 0,
                           .angle_rad = stream->has_angles ? M_PI * i / whole : NAN,
                           .stamp_s = NAN},
                          .scan = scan,
                          .index = are_flats ? -1 : i};
        const int other = i - stream_draw(stream, i % stream->window + 1);
        const struct shot swapped = shots[other];
        shots[other] = shots[i];
        shots[i] = swapped;
    }
    for (int i = 0; i < count; i++) {
        shots[i].at = *at += stream->interval_s;
        shots[i].lane = stream->count++ % stream->lanes;
    }
}

void stream_shoot(struct stream *stream) {
    int64_t counter = stream->numbering == SHARED ? 1000 : 0;
    double at = 1;
    for (int scan = 0; scan < stream->scans; scan++) {
        if (scan == 0 || !stream->flats_once)
            add_shots(stream, scan, true, &counter, &at);
        add_shots(stream, scan, false, &counter, &at);
        at += stream->pause_s;
    }
}

int stream_find(const struct stream *stream, int scan, int index) {
    int first = 0;
    while (stream->shots[first].scan != scan || stream->shots[first].index < 0)
        first++;
    return first + index;
}

void stream_lose(struct stream *stream, int first, int end) {
    for (int i = first; i < end && i < stream->count; i++)
        stream->shots[i].is_lost = true;
}

struct bench {
    struct stream *stream;
    struct outcome *outcome;
    struct cutter cutter;
    int next[MOST_LANES];
    double now;
    struct memo {
        struct piece *piece;
        struct clue clue;
        int64_t origin;
        struct habits habits;
        struct landmarks landmarks;
        double fed_at;
    } memo;
};

static void start(struct bench *bench) {
    const struct stream *stream = bench->stream;
    struct error error;
    char sequence[64] = "";
    if (stream->numbering == COUNTED)
        snprintf(sequence, sizeof sequence, "flats:%d,scans%s", stream->flats,
                 stream->flats_once ? "" : ":1");
    bench->cutter = (struct cutter){.first_frame = -1, .is_counted = sequence[0]};
    if (!sequence_parse(&bench->cutter.sequence, sequence, stream->projections, &error) ||
        !cutter_init(&bench->cutter, stream->lanes, bench->now, &error))
        abort();
}

static void note_guesses(struct bench *bench) {
    for (struct piece *piece = bench->outcome->pieces; piece < bench->outcome->pieces + bench->outcome->count;
         piece++) {
        const struct run *run = piece->is_closed ? NULL : runs_find(&bench->cutter.runs, piece->run);
        piece->is_guessed = run ? run->is_guessed : piece->is_guessed;
    }
}

/* All but the newest few. */
static void close_pieces(struct bench *bench, int spared) {
    note_guesses(bench);
    for (struct piece *piece = bench->outcome->pieces;
         piece < bench->outcome->pieces + bench->outcome->count - spared; piece++) {
        if (!piece->is_closed)
            cutter_close(&bench->cutter, piece->run, piece->first);
        piece->is_closed = true;
    }
}

static void store(struct bench *bench, const struct verdict *verdict) {
    struct outcome *outcome = bench->outcome;
    const struct stretch stretch = sequence_locate(&bench->cutter.sequence, verdict->position);
    struct piece *piece = outcome->pieces;
    if (stretch.stack != STACK_PROJECTIONS)
        return;
    while (
        piece < outcome->pieces + outcome->count &&
        (piece->is_closed || piece->run != verdict->run->serial || piece->first != stretch.positions.first))
        piece++;
    if (piece == outcome->pieces + MOST_PIECES)
        abort();
    if (piece == outcome->pieces + outcome->count) {
        outcome->pieces[outcome->count++] =
            (struct piece){.run = verdict->run->serial, .first = stretch.positions.first};
        bench->memo = (struct memo){
            piece,     verdict->clue, verdict->run->origin, bench->cutter.habits, bench->cutter.landmarks,
            bench->now};
        close_pieces(bench, 2);
    }
    bench->memo.fed_at = bench->now;
    if (piece->shots[verdict->position - piece->first])
        abort();
    piece->shots[verdict->position - piece->first] = verdict->clue.message;
    piece->may_mix |= verdict->doubt == DOUBT_JOINED;
    piece->is_cut |= verdict->doubt == DOUBT_CUT;
}

static bool settle(struct bench *bench, int lane) {
    struct verdict verdict;
    if (!cutter_next(&bench->cutter, lane, &verdict))
        return false;
    if (verdict.clue.stack == STACK_PROJECTIONS && verdict.fit == FITS)
        store(bench, &verdict);
    bench->outcome->dropped += verdict.fit != FITS;
    return true;
}

/* NULL after its last. */
static struct shot *next_shot(struct bench *bench, int lane, int end) {
    struct shot *shots = bench->stream->shots;
    int *next = &bench->next[lane];
    while (*next < end && (shots[*next].is_lost || shots[*next].lane != lane))
        ++*next;
    return *next < end ? &shots[*next] : NULL;
}

/* False if the lane can do nothing until time passes, or another lane moves. */
static bool step(struct bench *bench, int lane, int end) {
    struct shot *shot = next_shot(bench, lane, end);
    if (settle(bench, lane))
        return true;
    if (bench->cutter.tracks[lane].count == MAX_HELD)
        return false;
    if (!shot || shot->at > bench->now) {
        cutter_rest(&bench->cutter, lane, bench->now);
        return settle(bench, lane);
    }
    shot->clue.message = shot;
    cutter_offer(&bench->cutter, lane, &shot->clue, bench->now);
    bench->next[lane]++;
    return true;
}

/* The lanes take turns at random, each for a while, as threads do. */
static void play(struct bench *bench, int end, double until) {
    struct stream *stream = bench->stream;
    while (bench->now < until) {
        for (int idle = 0; idle < 2;) {
            bool moved = false;
            for (int i = 0, first = stream_draw(stream, stream->lanes); i < stream->lanes; i++)
                for (int turns = 1 + stream_draw(stream, 40);
                     turns > 0 && step(bench, (first + i) % stream->lanes, end); turns--)
                    moved = true;
            idle = moved ? 0 : idle + 1;
        }
        if (cutter_silence_s(&bench->cutter) > IDLE_S + 10 * stream->interval_s &&
            !cutter_holds_any(&bench->cutter))
            close_pieces(bench, 0);
        double next = bench->now + TICK_S;
        for (int lane = 0; lane < stream->lanes; lane++) {
            const struct shot *shot = next_shot(bench, lane, end);
            next = shot && shot->at > bench->now ? fmin(next, shot->at) : next;
        }
        bench->now = next;
    }
}

static void restart(struct bench *bench) {
    const struct memo *memo = &bench->memo;
    bool arrived[MOST_PROJECTIONS];
    for (int lane = 0; lane < bench->stream->lanes; lane++)
        for (int i = 0; i < bench->cutter.tracks[lane].count; i++)
            ((struct shot *)bench->cutter.tracks[lane].held[i].message)->is_lost = true;
    close_pieces(bench, 1);
    cutter_free(&bench->cutter);
    start(bench);
    if (!memo->piece)
        return;
    for (int i = 0; i < bench->stream->projections; i++)
        arrived[i] = memo->piece->shots[i];
    bench->cutter.habits = memo->habits;
    bench->cutter.landmarks = memo->landmarks;
    struct run *run =
        cutter_resume(&bench->cutter, &memo->clue, memo->origin, memo->piece->first, arrived, memo->fed_at);
    run->is_guessed = memo->piece->is_guessed;
    memo->piece->run = run->serial;
    if (memo->piece->is_closed)
        cutter_close(&bench->cutter, run->serial, memo->piece->first);
}

void stream_feed(struct stream *stream, struct outcome *outcome) {
    struct bench bench = {.stream = stream, .outcome = outcome};
    outcome->count = outcome->dropped = 0;
    start(&bench);
    if (stream->restart_at > 0) {
        const int back = (int)min64(stream->restart_at + stream->restart_loses, stream->count - 1);
        stream_lose(stream, stream->restart_at, back);
        play(&bench, stream->restart_at, stream->shots[stream->restart_at].at + 1e-9);
        bench.now = stream->shots[back].at;
        restart(&bench);
    }
    play(&bench, stream->count, stream->shots[stream->count - 1].at + 2 * IDLE_S + 50 * stream->interval_s);
    if (cutter_holds_any(&bench.cutter))
        abort();
    close_pieces(&bench, 0);
    cutter_free(&bench.cutter);
}
