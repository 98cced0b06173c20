/* The stages on arrays. */
#include <assert.h>
#include <omp.h>
#include <string.h>
#include <unistd.h>

#include "gpu/host/convolve.h"
#include "gpu/host/correct.h"
#include "gpu/host/stages.h"
#include "gpu/shift.h"

/* Sums are made in this many shares, whatever the number of threads, so that they come out alike. */
#define DOT_SHARES 64

static struct scratch arrays, padded;
static struct convolution convolution;

static struct paused {
    const struct slab *slab; /* NULL in a free place */
    struct scratch arrays;
} paused[MAX_PAUSED_SLABS];

void host_arrays_free(void) {
    scratch_free(&arrays);
    scratch_free(&padded);
    convolution_free(&convolution);
}

bool host_begin(struct slab *slab, int64_t count, float **out, struct error *error) {
    (void)slab;
    const bool ok = scratch_reserve(&arrays, 4 * count, error);
    *out = arrays.memory;
    return ok;
}

static struct paused *place_of(const struct slab *slab) {
    struct paused *place = paused;
    while (place->slab != slab) {
        place++;
        assert(place < paused + MAX_PAUSED_SLABS);
    }
    return place;
}

bool host_pause(struct slab *slab, struct error *error) {
    (void)error;
    *place_of(NULL) = (struct paused){slab, arrays};
    arrays = (struct scratch){0};
    return true;
}

bool host_resume(struct slab *slab, float **out, struct error *error) {
    struct paused *place = place_of(slab);
    (void)error;
    scratch_free(&arrays);
    arrays = place->arrays;
    place->slab = NULL;
    *out = arrays.memory;
    return true;
}

void host_forget(struct slab *slab) {
    struct paused *place = place_of(slab);
    scratch_free(&place->arrays);
    place->slab = NULL;
}

/* The other half is for the pool, the stages' own room and the rest of the machine. */
int64_t host_array_room(const struct recipe *recipe, int kernel, int64_t slices, enum array_room room) {
    (void)recipe, (void)kernel, (void)slices;
    return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) /
           (room == ROOM_SHARED ? 8
            : room == ROOM_OWN  ? 4
                                : 2);
}

bool host_correct_lines(struct slab *slab, float *lines, struct error *error) {
    const struct corrections *plan = &slab->recipe.corrections;
    const struct range all = recipe_sinograms_for(&slab->recipe, slab->slices);
    struct slab part = slab_part(slab, all);
    for (int64_t slice = all.first; slice < all.end; slice++) {
        const float *corrected;
        if (slice == part.slices.end)
            part = slab_part(slab, (struct range){slice, all.end});
        if (!host_correct(&part, slice, &corrected, error))
            return false;
        slab_count_repairs(slab, slice, part.repaired[slice - part.slices.first]);
#pragma omp parallel for
        for (int64_t view = 0; view < slab->views.count; view++) {
            const struct shift shift = shift_for(plan, (int)slice, slab->view_shifts[view]);
            for (int k = 0; k < plan->columns; k++)
                lines[view * plan->columns + k] = shifted_value(corrected + view * plan->pitch, plan->columns,
                                                                slab->recipe.row.zero_padding, &shift, k);
        }
        lines += (int64_t)slab->views.count * plan->columns;
    }
    return true;
}

bool host_convolve(const struct convolving *job, struct error *error) {
    const int64_t thread_floats = (int64_t)CONVOLVE_ROWS * job->length;
    if (!convolution_take(&convolution, job->gains, job->length))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    if (!scratch_reserve(&padded, 4 * thread_floats * omp_get_max_threads(), error))
        return false;
#pragma omp parallel for collapse(2)
    for (int64_t sinogram = 0; sinogram < job->sinograms; sinogram++)
        for (int view = 0; view < job->views; view += CONVOLVE_ROWS) {
            float(*rows)[CONVOLVE_ROWS] =
                (void *)((float *)padded.memory + omp_get_thread_num() * thread_floats);
            const int64_t first = (sinogram * job->views + view) * job->columns,
                          count = min64(CONVOLVE_ROWS, job->views - view);
            for (int lane = 0; lane < CONVOLVE_ROWS; lane++)
                for (int p = 0; p < job->length; p++)
                    rows[p][lane] =
                        convolving_value(job, job->in + first + min64(lane, count - 1) * job->columns, p);
            convolve(&convolution, rows);
            for (int64_t lane = 0; lane < count; lane++) {
                float *out = job->out + first + lane * job->columns;
                for (int k = 0; k < job->columns; k++)
                    out[k] = rows[k][lane] + (job->adds ? out[k] : 0);
            }
            report_progress();
        }
    return true;
}

bool host_cut_out(const struct cutout *job, struct error *error) {
    (void)error;
#pragma omp parallel for collapse(2)
    for (int slice = 0; slice < job->slices; slice++)
        for (int row = 0; row < job->grid.height; row++)
            for (int col = 0; col < job->grid.width; col++)
                cut_out_voxel(job, col, row, slice);
    report_progress();
    return true;
}

bool host_vary(const struct variation *shared, struct error *error) {
    (void)error;
#pragma omp parallel
    {
        const struct variation own = *shared; /* which no store can change */
#pragma omp for collapse(2)
        for (int slice = 0; slice < own.slices; slice++)
            for (int row = 0; row < own.height; row++)
                for (int col = 0; col < own.width; col++)
                    vary_dual(&own, col, row, slice);
        report_progress();
#pragma omp for collapse(2)
        for (int slice = 0; slice < own.slices; slice++)
            for (int row = 0; row < own.height; row++)
                for (int col = 0; col < own.width; col++)
                    vary_voxel(&own, col, row, slice);
    }
    return true;
}

bool host_mix(const struct mix *shared, struct error *error) {
    (void)error;
#pragma omp parallel
    {
        const struct mix own = *shared; /* which no store can change */
        for (int part = 0; part < own.parts; part++)
#pragma omp for simd nowait
            for (int64_t at = part * own.count; at < (part + 1) * own.count; at++)
                own.out[at] = mix_value(&own, part, at);
    }
    return true;
}

bool host_dot(const float *a, const float *b, int64_t count, int parts, double *sums, struct error *error) {
    (void)error;
    for (int part = 0; part < parts; part++, a += count, b += count) {
        double shares[DOT_SHARES];
#pragma omp parallel for
        for (int share = 0; share < DOT_SHARES; share++) {
            double sum = 0;
            for (int64_t i = count * share / DOT_SHARES; i < count * (share + 1) / DOT_SHARES; i++)
                sum += (double)a[i] * b[i];
            shares[share] = sum;
        }
        sums[part] = 0;
        for (int share = 0; share < DOT_SHARES; share++)
            sums[part] += shares[share];
    }
    report_progress();
    return true;
}

bool host_is_finite(const float *values, struct runs runs, bool *is_finite, struct error *error) {
    (void)error;
    int bad = 0;
    for (int64_t run = 0; run < runs.count; run++)
        for (int64_t i = 0; i < runs.length; i++)
            bad |= !(fabsf(values[run * runs.step + i]) < INFINITY);
    *is_finite = !bad;
    return true;
}

bool host_copy(void *to, int64_t to_step, const void *from, struct runs runs, struct error *error) {
    (void)error;
    for (int64_t run = 0; run < runs.count; run++)
        memcpy((char *)to + run * to_step, (const char *)from + run * runs.step, (size_t)runs.length);
    return true;
}
