/* All the corrections in their order. The work is cut into pieces that fit the scratch memory: batches of
 * views up to the logarithm, and then groups of slices for the passes over whole sinograms and for the turn.
 */
#pragma once

#include "gpu/steps/air.h"
#include "gpu/steps/stripes_sorting.h"
#include "gpu/steps/stripes_wavelet.h"
#include "gpu/steps/turn.h"
#include "gpu/steps/unsharp.h"

static inline int64_t batch_bytes(const struct sinograms *of, int views) {
    struct arena arena = {NULL, 0};
    retrieval_lay_out(of, views, &arena);
    return arena.used;
}

/* Lays out its scratch memory, and runs unless the arena has no base and only counts. */
typedef bool sinogram_pass(const struct sinograms *of, struct arena *arena, struct error *error);

static inline bool sort_stripes(const struct sinograms *of, struct arena *arena, struct error *error) {
    const struct stripes job = stripes_lay_out(of, arena);
    return !arena->base || remove_stripes_by_sorting(&job, error);
}

static inline bool damp_stripes(const struct sinograms *of, struct arena *arena, struct error *error) {
    (void)error;
    struct waves job = waves_lay_out(of, arena);
    if (arena->base)
        remove_stripes_by_wavelets(&job);
    return true;
}

static const struct {
    enum correction correction;
    sinogram_pass *run;
} passes[] = {{CORRECTION_STRIPES_SORTING, sort_stripes}, {CORRECTION_STRIPES_WAVELET, damp_stripes}};

static inline int64_t passes_bytes(struct sinograms of, int slices) {
    int64_t most = 0;
    of.slices = slices;
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        struct arena arena = {NULL, 0};
        if (APPLIES(of.plan, passes[i].correction))
            passes[i].run(&of, &arena, NULL);
        most = max64(most, arena.used);
    }
    return most;
}

/* What the turn keeps of the scratch memory while the other steps use the rest. */
static inline int64_t kept_scratch_bytes(const struct sinograms *of) {
    struct arena arena = {NULL, 0};
    if (APPLIES(of->plan, CORRECTION_TURN))
        turn_lay_out(of, &arena);
    return arena.used;
}

/* Looks at no pointer. */
static inline int64_t least_scratch_bytes(const struct sinograms *of) {
    struct arena kept = {NULL, 0};
    const bool turns = APPLIES(of->plan, CORRECTION_TURN);
    const struct sinograms stored = turns ? turn_lay_out(of, &kept) : *of;
    return kept.used + max64(turns * sinogram_bytes(of),
                             max64(batch_bytes(&stored, VIEW_LANES), passes_bytes(stored, 1)));
}

/* From a measured batch to its part of the sinograms, by way of the filters that work across rows. */
static inline bool filter_projections(const struct retrieval *job, struct error *error) {
    const struct sinograms *of = &job->batch.of;
    const int groups = (int)divide_up(job->batch.views, VIEW_LANES);
    gather_views(job, (int)divide_up(of->plan.columns, LANES), groups, job->rows);
    if (APPLIES(of->plan, CORRECTION_UNSHARP))
        sharpen_views(job, groups);
    if (APPLIES(of->plan, CORRECTION_PHASE))
        return retrieve_phase(job, groups, error);
    store_sharpened(job, of->plan.columns, job->batch.views, of->slices);
    return true;
}

static inline bool make_lines(const struct sinograms *of, char *scratch, int64_t bytes, struct error *error) {
    int most = VIEW_LANES;
    while (most < of->view_count && batch_bytes(of, 2 * most) <= bytes)
        most *= 2;
    struct arena arena = {scratch, 0};
    struct retrieval job = retrieval_lay_out(of, most, &arena);
    struct batch *batch = &job.batch;
    for (; batch->first_view < of->view_count; batch->first_view += most) {
        batch->views = (int)min64(most, of->view_count - batch->first_view);
        measure(batch, of->raw.columns + 2 * batch->margin, batch->views + 2 * batch->margin, batch->rows);
        if (APPLIES(of->plan, CORRECTION_AIR))
            normalize_by_air(batch);
        if (!APPLIES(of->plan, CORRECTION_PHASE) && !APPLIES(of->plan, CORRECTION_UNSHARP))
            store_binned(batch, (int)divide_up(of->plan.columns, LANES), batch->views, of->slices);
        else if (!filter_projections(&job, error))
            return false;
    }
    return true;
}

static inline bool run_passes(const struct sinograms *of, char *scratch, int64_t bytes, struct error *error) {
    int most = 1;
    while (most < of->slices && passes_bytes(*of, 2 * most) <= bytes)
        most *= 2;
    for (int first = 0; first < of->slices; first += most) {
        struct sinograms group = *of;
        group.slices = (int)min64(most, of->slices - first);
        group.values = sinogram_line(of, first, 0);
        for (size_t i = 0; i < COUNT_OF(passes); i++) {
            struct arena arena = {scratch, 0};
            if (APPLIES(of->plan, passes[i].correction) && !passes[i].run(&group, &arena, error))
                return false;
        }
    }
    return true;
}

/* Fills the sinograms, using scratch memory of at least least_scratch_bytes. */
static inline bool run_corrections(struct sinograms *of, char *scratch, int64_t bytes, struct error *error) {
    const bool turns = APPLIES(of->plan, CORRECTION_TURN);
    struct arena kept = {scratch, 0};
    of->counted.end = (of->counted.first = of->first_slice) + of->slices;
    const struct sinograms stored = turns ? turn_lay_out(of, &kept) : *of;
    scratch += kept.used;
    bytes -= kept.used;
    if (!make_lines(&stored, scratch, bytes, error) || !run_passes(&stored, scratch, bytes, error))
        return false;
    if (turns)
        turn_frames(&stored, of, scratch, bytes);
    return true;
}
