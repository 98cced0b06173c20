#include "client/volumes/align.h"

#include <math.h>
#include <stdlib.h>

#define COARSE_WIDTH 32
#define COARSE_LAYERS 192
/* The search goes this many coarse cells to each side. */
#define REACH 4
#define PITCH (COARSE_WIDTH + REACH)
#define LAYER_CELLS ((int64_t)PITCH * (COARSE_WIDTH + 2 * REACH + 2))
#define LANES 8
#define GUESSES 8
/* A stage may be off by this share of a part, or by three cells. */
#define STAGE_SLACK 0.05
#define FINE_WIDTH 160
#define FINE_LAYERS 48
/* At this standard error in voxels, and at this match, the confidence is a half. */
#define DOUBTFUL_ERROR 0.3
#define DOUBTFUL_MATCH 0.7

void align_plan_blocks(struct part *parts, int count) {
    int64_t slices = 1, widest = 1;
    for (const struct part *part = parts; part < parts + count; part++) {
        slices = max64(slices, part_size(part, 0));
        widest = max64(widest, max64(part_size(part, 1), part_size(part, 2)));
    }
    const int64_t deep = max64(1, divide_up(slices, COARSE_LAYERS)), bin = divide_up(widest, COARSE_WIDTH);
    for (struct part *part = parts; part < parts + count; part++)
        part->coarse = (struct block){
            {0, (part_size(part, 1) - bin * COARSE_WIDTH) / 2, (part_size(part, 2) - bin * COARSE_WIDTH) / 2},
            {deep, bin, bin},
            {max64(1, part_size(part, 0) / deep), COARSE_WIDTH, COARSE_WIDTH},
            NULL};
}

/* ---- The search */

/* Each layer's change along z, its square, and whether it is known, with zeros about them for the shifts. */
struct layer {
    float slopes[LAYER_CELLS], squares[LAYER_CELLS], known[LAYER_CELLS];
};
#define LAYER_START ((REACH + 1) * PITCH)

static struct layer *make_layers(const struct block *block) {
    const int64_t cells = (int64_t)COARSE_WIDTH * COARSE_WIDTH;
    struct layer *layers = calloc((size_t)block->size[0], sizeof *layers);
    for (int64_t z = 1; layers && z < block->size[0] - 1; z++)
        for (int64_t i = 0; i < cells; i++) {
            const float slope = block->values[(z + 1) * cells + i] - block->values[(z - 1) * cells + i];
            const int64_t at = (int64_t)LAYER_START + i / COARSE_WIDTH * PITCH + i % COARSE_WIDTH;
            layers[z].known[at] = isfinite(slope) ? 1 : 0;
            layers[z].slopes[at] = isfinite(slope) ? slope : 0;
            layers[z].squares[at] = layers[z].slopes[at] * layers[z].slopes[at];
        }
    return layers;
}

static double dot(const float *first, const float *second, int shift) {
    float sums[LANES] = {0};
    for (int i = LAYER_START; i < LAYER_START + PITCH * COARSE_WIDTH; i += LANES)
        for (int k = 0; k < LANES; k++)
            sums[k] += first[i + k] * second[i + k - shift];
    double sum = 0;
    for (int k = 0; k < LANES; k++)
        sum += sums[k];
    return sum;
}

/* A few layers may match by chance. */
static double merit_of(const struct fit *fit) {
    return fit->match - 0.3 / (double)max64(1, fit->layers);
}

/* The best place for the second part if it begins at this layer of the first. */
static struct fit guess_at(const struct block *blocks[2], struct layer *layers[2], int64_t start) {
    const struct range shared = {max64(0, start) + 2,
                                 min64(blocks[0]->size[0], start + blocks[1]->size[0]) - 2};
    struct fit best = {.layers = range_count(shared)};
    double energy = 0;
    for (int64_t z = shared.first; z < shared.end; z++)
        energy += dot(layers[0][z].squares, layers[1][z - start].known, 0) +
                  dot(layers[0][z].known, layers[1][z - start].squares, 0);
    for (int y = -REACH; energy > 0 && y <= REACH; y++)
        for (int x = -REACH; x <= REACH; x++) {
            double sum = 0;
            for (int64_t z = shared.first; z < shared.end; z++)
                sum += dot(layers[0][z].slopes, layers[1][z - start].slopes, y * PITCH + x);
            const int64_t cells[] = {start, y, x};
            for (int k = 0; 2 * sum / energy > best.match && k < 3; k++)
                best.offset[k] =
                    (double)(blocks[0]->first[k] - blocks[1]->first[k] + cells[k] * blocks[0]->bin[k]);
            best.match = fmax(best.match, 2 * sum / energy);
        }
    return best;
}

struct search {
    const struct block *blocks[2];
    struct fit *guesses;
    int64_t count;
};

static bool is_near(const struct search *search, const struct fit *fit, const double expected[2]) {
    const struct block *block = search->blocks[0];
    const double slack = (double)block->bin[0] * fmax(3, STAGE_SLACK * (double)block->size[0]);
    return fabs(fit->offset[0] - expected[0]) <= slack || fabs(fit->offset[0] - expected[1]) <= slack;
}

/* Rings and other faults of the detector match where the parts lie at the same height. */
static bool is_plausible(const struct search *search, const struct fit *fit, const double *expected) {
    return fit->match > 0 &&
           (expected ? is_near(search, fit, expected) : !is_near(search, fit, (double[]){0, 0}));
}

/* The best peak that is worse than `limit`, or NULL. */
static const struct fit *next_peak(const struct search *search, double limit, const double *expected) {
    const struct fit *best = NULL;
    for (const struct fit *guess = search->guesses + 1; guess < search->guesses + search->count - 1; guess++)
        if (guess->match >= fmax(guess[-1].match, guess[1].match) && merit_of(guess) < limit &&
            is_plausible(search, guess, expected) && (!best || merit_of(guess) > merit_of(best)))
            best = guess;
    return best;
}

/* Correlations are compared after Fisher's transform, which gives them all one scatter. */
static double confidence_of(const struct fit *best, double rival) {
    const double lead = 1 - atanh(fmin(0.99, fmax(0, rival))) / atanh(fmin(0.99, fmax(1e-3, merit_of(best))));
    return fmax(0, fmin(1, fmin(1.5 * lead, 1 - 0.5 * (1 - best->match) / (1 - DOUBTFUL_MATCH))));
}

/* Of all the guesses, or of those near what is expected. */
static bool choose(struct link *link, const struct search *search, const double *expected,
                   struct error *error) {
    struct fit fits[GUESSES];
    int count = 0;
    *link = (struct link){.is_expected = expected};
    const struct fit *peak = next_peak(search, INFINITY, expected);
    for (; peak && count < GUESSES; peak = next_peak(search, merit_of(peak), expected)) {
        fits[count] = *peak;
        if (!fit_refine(&fits[count], search->blocks[0], search->blocks[1], error))
            return false;
        if (!is_plausible(search, &fits[count], expected))
            continue;
        if (count == 0 || merit_of(&fits[count]) > merit_of(&link->fit))
            link->fit = fits[count];
        count++;
    }
    double rival = 0;
    for (int i = 0; i < count; i++)
        if (fabs(fits[i].offset[0] - link->fit.offset[0]) > (double)search->blocks[0]->bin[0])
            rival = fmax(rival, merit_of(&fits[i]));
    link->confidence = count > 0 ? confidence_of(&link->fit, rival) : 0;
    return true;
}

bool align_search(struct link *link, const struct part *first, const struct part *second,
                  const double expected[2], struct error *error) {
    struct search search = {
        {&first->coarse, &second->coarse}, NULL, first->coarse.size[0] + second->coarse.size[0]};
    struct layer *layers[] = {make_layers(&first->coarse), make_layers(&second->coarse)};
    struct link near;
    search.guesses = calloc((size_t)search.count, sizeof *search.guesses);
    bool ok = (search.guesses && layers[0] && layers[1]) || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 0; ok && i < search.count; i++)
        search.guesses[i] = guess_at(search.blocks, layers, i - second->coarse.size[0]);
    ok = ok && choose(link, &search, NULL, error) && choose(&near, &search, expected, error);
    /* Only a sure and better match overrules the stage. */
    if (ok && !isnan(expected[0]) && (link->confidence < 0.5 || is_near(&search, &link->fit, expected)))
        *link = near;
    free(search.guesses);
    free(layers[0]);
    free(layers[1]);
    return ok;
}

/* ---- Finer blocks */

/* Of the overlap, as much about the focus as a block holds. */
static void place_blocks(struct block blocks[2], const struct fit *fit, const struct part *first,
                         const struct part *second) {
    for (int k = 0; k < 3; k++) {
        const int64_t bin = divide_up(blocks[0].bin[k], 2), offset = llround(fit->offset[k]);
        const struct range shared = {max64(0, offset),
                                     min64(part_size(first, k), offset + part_size(second, k))};
        const int64_t size = clamp64(range_count(shared) / bin + 4, 1, k == 0 ? FINE_LAYERS : FINE_WIDTH);
        const int64_t start = clamp64(llround(fit->focus[k]) - size * bin / 2, shared.first - 2 * bin,
                                      shared.end - (size - 2) * bin);
        for (int i = 0; i < 2; i++) {
            blocks[i].first[k] = start - i * offset;
            blocks[i].bin[k] = bin;
            blocks[i].size[k] = size;
        }
    }
}

bool align_refine(struct link *link, struct part *first, struct part *second, struct crew *crew,
                  struct error *error) {
    struct block blocks[2] = {first->coarse, second->coarse};
    bool ok = true;
    while (ok && max64(blocks[0].bin[0], blocks[0].bin[1]) > 1) {
        struct fit finer = link->fit;
        place_blocks(blocks, &finer, first, second);
        blocks[0].values = blocks[1].values = NULL;
        ok = part_read_block(first, &blocks[0], crew, error) &&
             part_read_block(second, &blocks[1], crew, error) &&
             fit_refine(&finer, &blocks[0], &blocks[1], error);
        free(blocks[0].values);
        free(blocks[1].values);
        /* A smooth sample in noise is best judged coarsely. */
        if (finer.error < fmax(2 * link->fit.error, DOUBTFUL_ERROR / 3))
            link->fit = finer;
    }
    link->confidence = fmin(link->confidence, DOUBTFUL_ERROR / (DOUBTFUL_ERROR + link->fit.error));
    return ok;
}
