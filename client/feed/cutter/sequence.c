#include "client/feed/cutter/sequence.h"

#include <stdlib.h>
#include <string.h>

#define ENDLESS (INT64_C(1) << 61)

/* Moves `at` past the step. Returns its frames, or 0 if it is wrong. */
static int64_t parse_step(const char **at, int *stack, int64_t projections) {
    static const char *const names[] = {[STACK_PROJECTIONS] = "scans",
                                        [STACK_FLATS] = "flats",
                                        [STACK_DARKS] = "darks",
                                        [STACK_SKIPPED] = "skip"};
    const size_t length = strcspn(*at, ":,");
    for (*stack = 0; strlen(names[*stack]) != length || strncmp(*at, names[*stack], length) != 0;)
        if (++*stack > STACK_SKIPPED)
            return 0;
    *at += length;
    if (**at != ':')
        return *stack == STACK_PROJECTIONS && !**at ? ENDLESS : 0;
    char *end;
    const int64_t count = strtoll(*at + 1, &end, 10);
    *at = end;
    if (count < 1 || count > MAX_FRAMES || (*end && *end != ','))
        return 0;
    return *stack == STACK_PROJECTIONS ? count * projections : count;
}

bool sequence_parse(struct sequence *sequence, const char *text, int64_t projections, struct error *error) {
    *sequence = (struct sequence){.projections = projections};
    bool has_scans = false;
    for (const char *at = text[0] ? text : "scans"; sequence->count < MAX_STEPS; at++) {
        struct stretch *step = &sequence->steps[sequence->count++];
        const int64_t frames = parse_step(&at, &step->stack, projections);
        if (frames == 0)
            break;
        step->positions = (struct range){sequence->period, sequence->period + frames};
        sequence->period += frames;
        has_scans |= step->stack == STACK_PROJECTIONS;
        if (!*at)
            return has_scans || fail(error, STATUS_INVALID, "sequence has no scans: add scans:1, say");
    }
    return fail(error, STATUS_INVALID,
                "sequence must be up to %d of darks:N, flats:N, skip:N and scans:N, such as "
                "darks:20,flats:50,scans:1, not '%s'",
                MAX_STEPS, text);
}

static struct range in_round(const struct sequence *sequence, struct range positions, int64_t position) {
    const int64_t round = position - position % sequence->period;
    return (struct range){round + positions.first, round + positions.end};
}

struct stretch sequence_locate(const struct sequence *sequence, int64_t position) {
    const struct stretch *step = sequence->steps;
    while (position % sequence->period >= step->positions.end)
        step++;
    struct range found = in_round(sequence, step->positions, position);
    if (step->stack == STACK_PROJECTIONS) {
        found.first = position - (position - found.first) % sequence->projections;
        found.end = found.first + sequence->projections;
    }
    return (struct stretch){step->stack, found};
}

struct range sequence_reference(const struct sequence *sequence, int64_t position, int stack) {
    struct range found = {0, 0};
    for (const struct stretch *step = sequence->steps; step < sequence->steps + sequence->count; step++)
        if (step->stack == stack && (found.end == 0 || step->positions.first < position % sequence->period))
            found = step->positions;
    return in_round(sequence, found, position);
}

int64_t sequence_cycle(const struct sequence *sequence) {
    return sequence->period < ENDLESS ? sequence->period : sequence->period - ENDLESS + sequence->projections;
}
