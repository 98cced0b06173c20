/* Filtered frames in a GPU's memory. They go through the slabs' corrections and filter, on a high-priority
 * stream. Copy engines know no priority, and a job keeps them busy, so kernels here reach into pinned memory.
 */
#include <type_traits>

#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"

extern "C" {
#include "gpu/live/store.h"
}

struct store {
    int batch;
    int64_t bytes, work_bytes;
    char *d_block; /* holds all the rest */
    uint16_t *d_kept;
    char *d_raw, *d_filtered, *d_work;
    float *d_calibration, *d_filter_gains;
    view_shift *d_shifts;
    view *d_views;
    slice_tally *d_tallies;
};

namespace {

constexpr int THREADS = 256, ALIGNMENT = 256;
constexpr int64_t BATCH_BYTES = 256 * MIB, MOST_BATCH = 256; /* of filtered lines; frames */
constexpr int64_t SPARE_BYTES = 2 * GIB; /* beside the kept frames, for all of the above */
constexpr int64_t MOST_SLICES = 65535;   /* the depth of a grid of blocks */
constexpr int64_t STAGING_BYTES = 8 * MIB;
static_assert(MAX_JOB_FRAMES * (sizeof(ray) + sizeof(quick_sight)) <= STAGING_BYTES,
              "a picture's rays go at once");

cudaStream_t stream;
ray *d_rays;
quick_sight *d_sights;
char *staging; /* pinned, for what is not in the pool */
/* The last store's block. Freeing one waits for every stream, so the next scan takes it over instead. */
struct {
    char *d_block;
    int64_t bytes;
} spare, canvases[CANVASES];

template <class Word>
__global__ void fetch_lines(Word *to, const Word *from, int64_t words, int64_t from_pitch) {
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < words; i += gridDim.x * THREADS)
        to[blockIdx.y * words + i] = from[blockIdx.y * from_pitch + i];
}

/* Packs lines of pinned memory into the GPU's. */
void fetch(void *d_to, const void *from, int64_t line_bytes, int64_t lines = 1, int64_t from_pitch = 0) {
    const dim3 blocks(divide_up(line_bytes + 1, 64 * THREADS), lines);
    if (((uintptr_t)from | line_bytes | from_pitch) % sizeof(uint4) == 0)
        fetch_lines<<<blocks, THREADS, 0, stream>>>((uint4 *)d_to, (const uint4 *)from,
                                                    line_bytes / sizeof(uint4), from_pitch / sizeof(uint4));
    else
        fetch_lines<<<blocks, THREADS, 0, stream>>>((char *)d_to, (const char *)from, line_bytes, from_pitch);
}

/* Returns where the staging memory is free again. */
template <class T> char *fetch_through(char *stage, T *d_to, const T *from, int64_t count) {
    fetch(d_to, memcpy(stage, from, count * sizeof(T)), count * sizeof(T));
    return stage + count * sizeof(T);
}

/* Gives each part its place in the block, and returns the block's size. */
int64_t lay_out(store &store, const recipe &recipe, int64_t rows, int64_t raw_bytes, int64_t line_bytes) {
    int64_t used = 0;
    const auto place = [&](auto *&d_part, int64_t bytes) {
        d_part = (std::remove_reference_t<decltype(d_part)>)((uintptr_t)store.d_block + used);
        used += round_up(bytes, ALIGNMENT);
    };
    place(store.d_kept, kept_bytes(&recipe));
    place(store.d_raw, store.batch * raw_bytes);
    place(store.d_filtered, store.batch * line_bytes);
    place(store.d_work, store.work_bytes);
    place(store.d_calibration, rows * slab_row_calibration(&recipe) * sizeof(float));
    place(store.d_filter_gains, recipe.row.padded * sizeof(float));
    place(store.d_shifts, store.batch * sizeof(view_shift));
    place(store.d_views, store.batch * sizeof(view));
    place(store.d_tallies, range_count(recipe_sinograms_for(&recipe, recipe.slices)) * sizeof(slice_tally));
    return used;
}

__global__ void keep(const gpu_slab slab, uint16_t *kept) {
    const int bin = blockIdx.x * THREADS + threadIdx.x, view = blockIdx.y, slice = blockIdx.z;
    const float *line = (const float *)(slab.filtered + slice * slab.group_bytes) + view * slab.pitch_bins;
    if (bin < slab.row.bins)
        kept[((int64_t)view * slab.slices + slice) * slab.row.bins + bin] =
            keep_value(line[bin] / half_scale(slab.tallies[slice]));
}

/* A warp draws 32 pixels of a line, which see neighbouring bins. */

__global__ void draw(const __grid_constant__ drawing what, const uint16_t *__restrict__ kept,
                     const ray *__restrict__ rays, const quick_sight *__restrict__ sights, float *canvas,
                     float *out) {
    const int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col >= what.plane.width || row >= what.plane.height)
        return;
    const spot at = spot_of(&what, col, row);
    const float sum = at.inside ? sum_rays(&what, kept, rays, sights, what.ray_count, at) : 0;
    const int64_t pixel = (int64_t)row * what.plane.width + col;
    const float total = (what.adds ? canvas[pixel] : 0) + sum;
    canvas[pixel] = total;
    out[pixel] = what.scale * total;
}

bool upload(float *d_to, const float *from, int64_t count, struct error *error) {
    constexpr int64_t MOST = STAGING_BYTES / sizeof(float);
    for (int64_t first = 0; first < count; first += MOST) {
        fetch_through(staging, d_to + first, from + first, min64(MOST, count - first));
        TRY(cudaStreamSynchronize(stream));
    }
    return true;
}

/* Slices, views and bins as the filter leaves them, in float32. */
gpu_slab describe(const store &store, const slab &slab) {
    gpu_slab made = gpu_slab_of(slab, store.d_raw, store.d_calibration);
    made.views = store.d_views;
    made.shifts = store.d_shifts;
    made.tallies = store.d_tallies;
    made.filter_gains = store.d_filter_gains;
    made.filtered = store.d_filtered;
    made.pitch_bins = made.row.bins;
    made.group_bytes = (int64_t)made.view_count * made.pitch_bins * sizeof(float);
    return made;
}

__global__ void reset_tallies(slice_tally *tallies, float largest) {
    tallies[blockIdx.x] = {largest, 0};
}

} // namespace

int64_t store_room() {
    size_t free_bytes = 0, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return max64(64 * MIB, (int64_t)free_bytes / 4 * 3 - SPARE_BYTES);
}

bool store_thread_begin(const device_config *config, struct error *error) {
    int lowest, highest;
    TRY(cudaSetDevice(config->index));
    TRY(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    TRY(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest));
    TRY(cudaMalloc(&d_rays, MAX_JOB_FRAMES * sizeof(ray)));
    TRY(cudaMalloc(&d_sights, MAX_JOB_FRAMES * sizeof(quick_sight)));
    TRY(cudaMallocHost(&staging, STAGING_BYTES));
    return filter_open(stream, error);
}

bool store_open(store **out, const slab *slab, struct error *error) {
    store *made = *out = (store *)calloc(1, sizeof(store));
    recipe recipe = slab->recipe;
    const int64_t slices = range_count(slab->slices), rows = range_count(slab->rows);
    const int64_t raw_bytes = rows * slab->stacks[STACK_PROJECTIONS].line_bytes,
                  line_bytes = 4 * slices * recipe.row.bins;
    if (!made)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (rows > MOST_SLICES)
        return fail(error, STATUS_LIMIT, "a view on a GPU takes at most %ld rows: set rows", MOST_SLICES);
    made->batch = (int)clamp64(BATCH_BYTES / max64(raw_bytes, line_bytes), 2, MOST_BATCH) / 2 * 2;
    recipe.settings.frames = {0, made->batch};
    made->work_bytes = correct_least_bytes(recipe, slices);
    made->bytes = lay_out(*made, slab->recipe, rows, raw_bytes, line_bytes);
    if (spare.bytes == made->bytes) {
        made->d_block = spare.d_block;
        spare = {};
    } else {
        store_free_spare();
        TRY(cudaMalloc(&made->d_block, made->bytes));
    }
    lay_out(*made, slab->recipe, rows, raw_bytes, line_bytes);

    struct spectrum spectrum = {};
    if (!spectrum_update(&spectrum, recipe.settings.filter, recipe.row.padded, recipe.row.arc_step_rad))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    const bool ok = upload(made->d_filter_gains, spectrum.gains, recipe.row.padded, error) &&
                    (!slab->gain || upload(made->d_calibration, slab->calibration,
                                           rows * slab_row_calibration(&recipe), error));
    free(spectrum.gains);
    return ok;
}

void store_close(store *store) {
    if (!store)
        return;
    if (store->d_block) {
        store_free_spare();
        spare = {store->d_block, store->bytes};
    }
    free(store);
}

void store_free_spare() {
    if (spare.d_block)
        cudaFree(spare.d_block);
    spare = {};
}

void store_free_canvases() {
    for (auto &canvas : canvases) {
        cudaFree(canvas.d_block);
        canvas = {};
    }
}

int store_group() {
    return 2;
}

int store_batch(const store *store) {
    return store->batch;
}

bool store_add(store *store, slab *slab, struct error *error) {
    const stack_data &stack = slab->stacks[STACK_PROJECTIONS];
    const gpu_slab on_gpu = describe(*store, *slab);
    const int64_t first = slab->recipe.settings.frames.first, run_bytes = on_gpu.frames * stack.line_bytes;
    const char *lines = (const char *)stack_line(&stack, slab->rows.first, first);
    if (is_pinned(lines))
        fetch(store->d_raw, lines, run_bytes, range_count(slab->rows), stack_row_bytes(&stack));
    else
        for (int64_t row = 0; row < range_count(slab->rows); row++)
            TRY(cudaMemcpyAsync(store->d_raw + row * run_bytes, lines + row * stack_row_bytes(&stack),
                                run_bytes, cudaMemcpyHostToDevice, stream));
    char *stage = fetch_through(staging, store->d_views, slab->views.list, on_gpu.frames);
    fetch_through(stage, store->d_shifts, slab->view_shifts, on_gpu.frames);
    reset_tallies<<<on_gpu.slices, 1, 0, stream>>>(store->d_tallies,
                                                   slab->gain && !slab->corrects ? LARGEST_LOGARITHM : 0);
    if ((slab->corrects && !correct_launch(*slab, on_gpu, store->d_work, store->work_bytes, stream, error)) ||
        !filter_launch(on_gpu, corrected_lines_of(*slab, slab->corrects ? store->d_work : nullptr),
                       {1, false}, error))
        return false;
    keep<<<dim3(divide_up(on_gpu.row.bins, THREADS), on_gpu.frames, on_gpu.slices), THREADS, 0, stream>>>(
        on_gpu, store->d_kept + first * on_gpu.slices * on_gpu.row.bins);
    TRY(cudaGetLastError());
    TRY(cudaStreamSynchronize(stream));
    return true;
}

bool store_draw(store *store, const drawing *drawing, const ray *rays, const quick_sight *sights, float *out,
                struct error *error) {
    const plane &plane = drawing->plane;
    auto &canvas = canvases[drawing->canvas];
    const int64_t bytes = (int64_t)plane.width * plane.height * sizeof(float);
    /* The canvas has room for the picture too, in case that must be copied. */
    if (bytes > canvas.bytes) {
        if (canvas.d_block)
            cudaFree(canvas.d_block);
        canvas = {};
        TRY(cudaMalloc(&canvas.d_block, 2 * bytes));
        canvas.bytes = bytes;
    }
    char *stage = fetch_through(staging, d_rays, rays, drawing->ray_count);
    if (drawing->has_sights)
        fetch_through(stage, d_sights, sights, drawing->ray_count);
    const dim3 threads(32, THREADS / 32),
        blocks(divide_up(plane.width, threads.x), divide_up(plane.height, threads.y));
    float *picture = is_pinned(out) ? out : (float *)(canvas.d_block + bytes);
    draw<<<blocks, threads, 0, stream>>>(*drawing, store->d_kept, d_rays, d_sights, (float *)canvas.d_block,
                                         picture);
    TRY(cudaGetLastError());
    if (picture != out)
        TRY(cudaMemcpyAsync(out, picture, bytes, cudaMemcpyDeviceToHost, stream));
    TRY(cudaStreamSynchronize(stream));
    return true;
}
