#include "client/volumes/placing.h"

#include <math.h>
#include <stdlib.h>

#include "client/volumes/align.h"
#include "proto/warnings.h"

#define SURE 0.5
/* Below this a match is not used at all. */
#define LEAST_CONFIDENCE 0.2
/* Nearer than this to whole voxels, a part is not interpolated. */
#define NEGLIGIBLE 0.02

struct placing {
    struct part *parts;
    int count, sense;
    bool has_stage;
    /* For each pair of parts. */
    struct trial {
        bool is_made;
        struct link link;
    } * trials;
    /* For each part, how it was placed. */
    struct placement {
        bool is_by_stage;
        double surprise; /* in slices */
    } * placements;
};

static double expected_offset(const struct part *first, const struct part *second, int sense) {
    return sense * (second->stage - first->stage) +
           (double)(second->file.volume.first_slice - first->file.volume.first_slice);
}

/* NULL on failure. */
static struct link *link_of(struct placing *placing, int i, int j, struct error *error) {
    struct trial *trial = &placing->trials[i * placing->count + j];
    const struct part *first = &placing->parts[i], *second = &placing->parts[j];
    const double expected[] = {
        placing->has_stage ? expected_offset(first, second, placing->sense ? placing->sense : 1) : NAN,
        placing->has_stage ? expected_offset(first, second, placing->sense ? placing->sense : -1) : NAN};
    trial->is_made = trial->is_made || align_search(&trial->link, first, second, expected, error);
    return trial->is_made ? &trial->link : NULL;
}

/* The part that the stage puts next beyond this one, in the order of its numbers; or -1. */
static int next_by_stage(const struct placing *placing, int after) {
    const struct part *parts = placing->parts;
    int next = -1;
    for (int i = 0; i < placing->count; i++) {
        const double ahead = after < 0 ? 1 : expected_offset(&parts[after], &parts[i], 1);
        if ((ahead > 0 || (ahead == 0 && i > after)) &&
            (next < 0 || expected_offset(&parts[next], &parts[i], 1) < 0))
            next = i;
    }
    return next;
}

/* Writers differ on which way the stage counts. Unless a sure match tells, the first part is taken as the
 * higher. */
static bool find_sense(struct placing *placing, struct error *error) {
    const struct part *parts = placing->parts;
    double votes = parts[placing->count - 1].stage < parts[0].stage ? -0.1 : 0.1;
    for (int i = next_by_stage(placing, -1), j; !placing->sense && (j = next_by_stage(placing, i)) >= 0;
         i = j) {
        const struct link *link = link_of(placing, i, j, error);
        if (!link)
            return false;
        const double found = link->fit.offset[0];
        const bool rises = fabs(found - expected_offset(&parts[i], &parts[j], 1)) <=
                           fabs(found - expected_offset(&parts[i], &parts[j], -1));
        votes += link->confidence < LEAST_CONFIDENCE ? 0 : rises ? link->confidence : -link->confidence;
    }
    placing->sense = placing->sense ? placing->sense : votes > 0 ? 1 : -1;
    return true;
}

static bool place(struct placing *placing, int i, int j, struct crew *crew, struct error *error) {
    struct part *first = &placing->parts[i], *second = &placing->parts[j];
    struct link *link = link_of(placing, i, j, error);
    if (!link || (link->confidence >= LEAST_CONFIDENCE && !align_refine(link, first, second, crew, error)))
        return false;
    const double expected = expected_offset(first, second, placing->sense);
    const bool is_by_stage = link->confidence < LEAST_CONFIDENCE;
    if (is_by_stage && !placing->has_stage)
        return fail(
            error, STATUS_INVALID,
            "nothing shows where %s lies: it needs an overlap of 8 slices or more, with detail that changes "
            "along the axis. Or give each volume's first slice with --offsets",
            second->name);
    for (int k = 0; k < 3; k++) {
        const double usual = k == 0 ? expected : (double)(part_size(first, k) - part_size(second, k)) / 2;
        second->offset[k] = first->offset[k] + (is_by_stage ? usual : link->fit.offset[k]);
    }
    const bool is_surprising =
        placing->has_stage && !is_by_stage &&
        (!link->is_expected ||
         fabs(link->fit.offset[0] - expected) >
             fabs(link->fit.offset[0] - expected_offset(first, second, -placing->sense)));
    placing->placements[j] =
        (struct placement){is_by_stage, is_surprising ? fabs(link->fit.offset[0] - expected) : 0};
    second->confidence = link->confidence;
    second->is_placed = true;
    return true;
}

static bool place_by_stage(struct placing *placing, struct crew *crew, struct error *error) {
    bool ok = find_sense(placing, error);
    for (int i = next_by_stage(placing, -1), j; ok && (j = next_by_stage(placing, i)) >= 0; i = j)
        ok = place(placing, i, j, crew, error);
    return ok;
}

/* Neighbours in the order given are tried first, and the others only while no match is sure. */
static bool place_one_more(struct placing *placing, struct crew *crew, struct error *error) {
    int pair[2] = {0, 0};
    double best = -1;
    for (int apart = 1; apart < placing->count && best < SURE; apart++)
        for (int low = 0; low + apart < placing->count && best < SURE; low++) {
            const int i = placing->parts[low].is_placed ? low : low + apart, j = 2 * low + apart - i;
            if (!placing->parts[i].is_placed || placing->parts[j].is_placed)
                continue;
            const struct link *link = crew_goes_on(crew, error) ? link_of(placing, i, j, error) : NULL;
            if (!link)
                return false;
            if (link->confidence > best)
                pair[0] = i, pair[1] = j;
            best = fmax(best, link->confidence);
        }
    return place(placing, pair[0], pair[1], crew, error);
}

/* A stage that leaves a gap as long as a part has not been understood. */
static bool stage_is_of_use(const struct placing *placing) {
    const struct part *parts = placing->parts;
    bool moves = placing->sense;
    for (int i = 0; i < placing->count; i++)
        if (isnan(parts[i].stage))
            return false;
    for (int i = next_by_stage(placing, -1), j; !placing->sense && (j = next_by_stage(placing, i)) >= 0;
         i = j) {
        const double step = expected_offset(&parts[i], &parts[j], 1);
        if (step < 1 || step > 2 * (double)max64(part_size(&parts[i], 0), part_size(&parts[j], 0)))
            return false;
        moves = true;
    }
    return moves;
}

static void count_from_highest(const struct placing *placing, const struct volume *shape) {
    const struct part *highest = placing->parts;
    for (const struct part *part = placing->parts; part < placing->parts + placing->count; part++)
        highest = part->offset[0] < highest->offset[0] ? part : highest;
    const int64_t margins[] = {0, (shape->height - part_size(highest, 1)) / 2,
                               (shape->width - part_size(highest, 2)) / 2};
    for (int k = 0; k < 3; k++) {
        const double origin = highest->offset[k] - (double)margins[k];
        for (struct part *part = placing->parts; part < placing->parts + placing->count; part++) {
            const double offset = part->offset[k] - origin;
            part->offset[k] = fabs(offset - round(offset)) < NEGLIGIBLE ? round(offset) + 0 : offset;
        }
    }
}

static void warn(const struct placing *placing, json_t *record) {
    for (int i = 0; i < placing->count; i++) {
        const struct part *part = &placing->parts[i];
        const struct placement *placement = &placing->placements[i];
        if (part->confidence < SURE)
            warnings_add(record, WARNING_STITCH_DOUBTFUL, part->name,
                         placement->is_by_stage ? "since no overlap bears out what was expected"
                                                : "since its overlap matches poorly",
                         (int64_t)llround(part->offset[0]),
                         (int64_t)llround(part->offset[0]) + part_size(part, 0) - 1);
        if (placement->surprise > 0)
            warnings_add(record, WARNING_STAGE_DIFFERS, part->name, placement->surprise);
    }
}

bool placing_run(struct part *parts, int count, int sense, const struct volume *shape, json_t *record,
                 struct crew *crew, struct error *error) {
    struct placing placing = {parts, count, sense,
                              .trials = calloc((size_t)count * (size_t)count, sizeof *placing.trials),
                              .placements = calloc((size_t)count, sizeof *placing.placements)};
    placing.has_stage = stage_is_of_use(&placing);
    struct part *start = &parts[placing.has_stage ? next_by_stage(&placing, -1) : 0];
    start->is_placed = true;
    start->confidence = 1;
    bool ok = ((placing.trials && placing.placements) || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
              (!placing.has_stage || place_by_stage(&placing, crew, error));
    for (int placed = 1; ok && !placing.has_stage && placed < count; placed++)
        ok = place_one_more(&placing, crew, error);
    if (ok) {
        count_from_highest(&placing, shape);
        warn(&placing, record);
    }
    free(placing.trials);
    free(placing.placements);
    return ok;
}
