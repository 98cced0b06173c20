#include "gpu/host/correct.h"

#include <omp.h>

#include "gpu/device.h"
#include "gpu/filter.h"
#include "gpu/fourier/fft.h"
#include "gpu/host/scratch.h"

/* Slices are made together, to share their halo, while their sinograms stay under this. */
#define GROUP_BYTES (512 * MIB)
#define SCRATCH_BYTES (48 * MIB)
/* A step with fewer lines than this is also cut along them, so that every thread gets a part. */
#define LEAST_PARTS 64

#define LANES LINE_ALIGNMENT
#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)
#define UNROLL
#define VIEW_LANES (2 * FFT_LANES)
#define SPECTRUM_SKEW 16 /* or all rows would crowd into one of the cache's sets */
#define TRANSFORM_BYTES 1
#define SHORT_SORT INT32_MAX

// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define STEP(name, type)                                                                                     \
    EVERYWHERE void name##_item(const type *job, int x, int y, int z);                                       \
    static void name(const type *shared, int nx, int ny, int nz) {                                           \
        const int64_t lines = (int64_t)ny * nz, cuts = divide_up(LEAST_PARTS, lines);                        \
        _Pragma("omp parallel for schedule(guided)") for (int64_t part = 0; part < lines * cuts; part++) {   \
            const type job = *shared;                                                                        \
            const int y = (int)(part / cuts % ny), z = (int)(part / cuts / ny);                              \
            const int end = (int)((part % cuts + 1) * nx / cuts);                                            \
            for (int x = (int)(part % cuts * nx / cuts); x < end; x++)                                       \
                name##_item(&job, x, y, z);                                                                  \
            report_progress();                                                                               \
        }                                                                                                    \
    }                                                                                                        \
    EVERYWHERE void name##_item(const type *job, __attribute__((unused)) int x,                              \
                                __attribute__((unused)) int y, __attribute__((unused)) int z)
// NOLINTEND(bugprone-macro-parentheses)

#include "gpu/steps/chain.h"

/* Slabs and pictures are worked on by different threads. OpenMP's threads must be handed what they need of
 * it.
 */
static _Thread_local struct {
    struct scratch values, scratch, keys;
    struct fft fft;
    /* What `values` holds. */
    int64_t serial;
    struct range slices;
} host;

EVERYWHERE float lesser(float a, float b) {
    return a < b ? a : b;
}

EVERYWHERE float greater(float a, float b) {
    return a > b ? a : b;
}

EVERYWHERE void add_to_count(unsigned *count, unsigned more) {
#pragma omp atomic
    *count += more;
}

EVERYWHERE int frequency_at(int position, int length) {
    return reverse_bits(position, length);
}

static bool transform_lines(float *lines, int length, int64_t count, bool forward, struct error *error) {
    if (!fft_update(&host.fft, length))
        return fail(error, STATUS_NO_MEMORY, "no memory for an FFT");
    const struct fft *fft = &host.fft;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) {
        struct points *points = (struct points *)(lines + i * (length * VIEW_LANES + SPECTRUM_SKEW));
        (forward ? fft_forward : fft_inverse)(fft, points);
        report_progress();
    }
    return true;
}

/* By each byte above the place in turn, through `spare` and back. */
static void radix_sort(uint64_t *keys, uint64_t *spare, int count) {
    enum { PASSES = 6 };
    int starts[PASSES][257] = {{0}};
    for (int i = 0; i < count; i++)
        for (int pass = 0; pass < PASSES; pass++)
            starts[pass][(keys[i] >> (16 + 8 * pass) & 255) + 1]++;
    for (int pass = 0; pass < PASSES; pass++) {
        const uint64_t *from = pass % 2 ? spare : keys;
        uint64_t *to = pass % 2 ? keys : spare;
        for (int digit = 1; digit < 256; digit++)
            starts[pass][digit] += starts[pass][digit - 1];
        for (int i = 0; i < count; i++)
            to[starts[pass][from[i] >> (16 + 8 * pass) & 255]++] = from[i];
    }
}

static bool sort_lines(const struct sorting *sorting, int depth, struct error *error) {
    const int length = sorting->length;
    if (!scratch_reserve(&host.keys, 16 * (int64_t)length * omp_get_max_threads(), error))
        return false;
    uint64_t *const all_keys = host.keys.memory;
#pragma omp parallel for collapse(2)
    for (int z = 0; z < depth; z++)
        for (int y = 0; y < sorting->lines; y++) {
            uint64_t *keys = all_keys + 2 * (int64_t)length * omp_get_thread_num();
            const float *in = sorting->in + y * sorting->y_stride + z * sorting->z_stride;
            for (int i = 0; i < length; i++)
                keys[i] = sort_key(in[i * sorting->stride], i);
            radix_sort(keys, keys + length, length);
            for (int rank = 0; rank < length; rank++)
                store_sorted(sorting, y, z, rank, keys[rank]);
            report_progress();
        }
    return true;
}

static bool correct_from(struct slab *slab, int64_t first, int64_t slice_floats, struct error *error) {
    const struct corrections *plan = &slab->recipe.corrections;
    const int64_t most = plan->halo > 0 ? max64(1, GROUP_BYTES / (4 * slice_floats)) : 1;
    unsigned repaired[MAX_SLAB_SLICES] = {0};
    struct sinograms sinograms = {.plan = *plan,
                                  .first_slice = (int)first,
                                  .slices = (int)min64(most, slab->slices.end - first),
                                  .view_count = slab->views.count,
                                  .raw = slab_raw_rows(slab),
                                  .views = slab->views.list,
                                  .shifts = slab->view_shifts,
                                  .repaired = repaired,
                                  .repaired_stride = 1};
    const int64_t bytes =
        max64(kept_scratch_bytes(&sinograms) + SCRATCH_BYTES, least_scratch_bytes(&sinograms));
    host.serial = 0;
    if (!scratch_reserve(&host.values, 4 * slice_floats * sinograms.slices, error) ||
        !scratch_reserve(&host.scratch, bytes, error))
        return false;
    sinograms.values = host.values.memory;
    if (!run_corrections(&sinograms, host.scratch.memory, bytes, error))
        return false;
    for (int i = 0; i < sinograms.slices; i++)
        slab->repaired[first - slab->slices.first + i] = repaired[i];
    host.serial = slab->serial;
    host.slices = (struct range){first, first + sinograms.slices};
    return true;
}

bool host_correct(struct slab *slab, int64_t slice, const float **sinogram, struct error *error) {
    const int64_t slice_floats = (int64_t)slab->views.count * slab->recipe.corrections.pitch;
    const bool known = host.serial == slab->serial && slice >= host.slices.first && slice < host.slices.end;
    if (!known && !correct_from(slab, slice, slice_floats, error))
        return false;
    *sinogram = (const float *)host.values.memory + (slice - host.slices.first) * slice_floats;
    return true;
}

void host_correct_free(void) {
    scratch_free(&host.values);
    scratch_free(&host.scratch);
    scratch_free(&host.keys);
    fft_free(&host.fft);
    host.serial = 0;
}
