/* The stages on arrays. */
#include <assert.h>

#include "gpu/host/correct.h"
#include "gpu/host/stages.h"
#include "gpu/shift.h"

/* Sums are made in this many parts, whatever the number of threads, so that they come out alike. */
#define DOT_PARTS 64

static struct scratch arrays, padded;

static struct paused {
    const struct slab *slab; /* NULL in a free place */
    struct scratch arrays;
} paused[MAX_PAUSED_SLABS];

void host_arrays_free(void) {
    scratch_free(&arrays);
    scratch_free(&padded);
}

bool host_begin(struct slab *slab, int64_t floats, float **out, struct error *error) {
    (void)slab;
    const bool ok = scratch_reserve(&arrays, 4 * floats, error);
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

bool host_correct_lines(struct slab *slab, float *lines, struct error *error) {
    const struct corrections *plan = &slab->recipe.corrections;
    for (int64_t slice = slab->slices.first; slice < slab->slices.end; slice++) {
        const float *corrected;
        if (!host_correct(slab, slice, &corrected, error))
            return false;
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

bool host_mask(const struct slab *slab, float *volumes, struct error *error) {
    (void)error;
    for (int64_t slice = slab->slices.first; slice < slab->slices.end; slice++) {
        const uint8_t *mask = slab_mask(slab, slice);
        for (int64_t i = 0; i < recipe_slice_voxels(&slab->recipe); i++)
            *volumes++ = mask[i] ? 1 : 0;
    }
    return true;
}

/* Copies `count` lines of `length` voxels to where they have zeros on either side. */
static void pad_lines(const float *voxels, int count, int64_t line_step, int length, int64_t step,
                      float *out) {
    const int64_t pitch = length + 2 * HOST_MARGIN;
#pragma omp parallel for
    for (int line = 0; line < count; line++)
        for (int64_t i = -HOST_MARGIN; i < length + HOST_MARGIN; i++)
            out[line * pitch + i] = i >= 0 && i < length ? voxels[line * line_step + i * step] : 0;
}

bool host_project(const struct slab *slab, const float *volumes, float *sinograms, struct error *error) {
    const struct rays own = rays_of(slab), *rays = &own;
    const int width = rays->grid.width, height = rays->grid.height;
    const int64_t pitches[] = {width + 2 * HOST_MARGIN, height + 2 * HOST_MARGIN};
    if (!scratch_reserve(&padded, 4 * (pitches[0] * height + pitches[1] * width), error))
        return false;
    float *rows = (float *)padded.memory + HOST_MARGIN, *columns = rows + pitches[0] * height;
    for (int64_t i = 0; i < range_count(slab->slices); i++) {
        pad_lines(volumes + i * width * height, height, width, width, 1, rows);
        pad_lines(volumes + i * width * height, width, 1, height, width, columns);
        struct host_slice slice = {rays, {rows, columns}, {pitches[0], pitches[1]}, NULL};
        slice.sinogram = sinograms + i * rays->views->count * rays->columns;
#pragma omp parallel for collapse(2) schedule(dynamic)
        for (int view = 0; view < rays->views->count; view += PROJECT_VIEWS)
            for (int column = 0; column < rays->columns; column += PROJECT_COLUMNS) {
                host_kernels_of(slab->kernel)->project(&slice, view, column);
                host_kernel_done();
            }
    }
    return true;
}

bool host_mix(const struct mix *shared, struct error *error) {
    (void)error;
#pragma omp parallel
    {
        const struct mix own = *shared; /* which no store can change */
        for (int slice = 0; slice < own.slices; slice++)
#pragma omp for simd nowait
            for (int64_t at = slice * own.count; at < (slice + 1) * own.count; at++)
                own.out[at] = mix_value(&own, slice, at);
    }
    return true;
}

bool host_dot(const float *a, const float *b, int64_t count, int slices, double *sums, struct error *error) {
    (void)error;
    for (int slice = 0; slice < slices; slice++, a += count, b += count) {
        double parts[DOT_PARTS];
#pragma omp parallel for
        for (int part = 0; part < DOT_PARTS; part++) {
            double sum = 0;
            for (int64_t i = count * part / DOT_PARTS; i < count * (part + 1) / DOT_PARTS; i++)
                sum += (double)a[i] * b[i];
            parts[part] = sum;
        }
        sums[slice] = 0;
        for (int part = 0; part < DOT_PARTS; part++)
            sums[slice] += parts[part];
    }
    return true;
}
