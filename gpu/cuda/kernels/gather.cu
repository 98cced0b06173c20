/* The Fourier method's gathering, as a matrix product on the tensor cores.
 * Computes  cell(x, y) = sum over samples of window(x - its x) * window(y - its y) * sample.
 * Method    a warp owns a tile of 16 cells. Its lanes cross 32 spokes with the tile, and then take one sample
 * each to weigh. All slices share those weights, so 16 samples add weights[16 cells x 16 samples] *
 * samples[16 x (32 slices, re and im)]. Undoing the window magnifies a weight's rounding, so each goes in as
 * two float16 parts. Tiles near the middle meet most spokes, and are shared by a block's warps. All sums have
 * a fixed order. Twin      reference_error(). */
#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/gather.cuh"

namespace {

constexpr int TILE = GRIDDING_TILE, LANES = GRIDDING_LANES, WARPS = 8;
constexpr unsigned ALL = ~0U;
/* A block's warps lie this many tiles along y. */
constexpr int DOWN = 4, ACROSS = WARPS / DOWN;
/* The tiles from x = 0 and on both sides of y = 0, up to this many cells, have a block each. */
constexpr int CROWDED = 32, CROWDED_TILES = 2 * (CROWDED / TILE) * (CROWDED / TILE);

/* A batch of 32 samples. Sample 4 i + t of each half is kept in place 4 t + i, where its thread reads it. */
struct alignas(16) batch {
    float across[TILE][32 + 4], down[TILE][32 + 4];
    int samples[32];
};

/* Of cells g and g + 8, and of slices 8 t to 8 t + 7: re and im. */
using tile_sums = float[LANES][2][2];

__device__ inline uint32_t as_bits(__half2 pair) {
    return *(const uint32_t *)&pair;
}

/* The two parts of two weights. */
__device__ inline void split(float first, float second, uint32_t &rounded, uint32_t &rest) {
    const __half2 pair = __floats2half2_rn(first, second);
    rounded = as_bits(pair);
    rest = as_bits(__floats2half2_rn(first - __low2float(pair), second - __high2float(pair)));
}

__device__ inline void add_half_batch(const batch &batch, int first, const uint4 (&loaded)[4],
                                      tile_sums &sums) {
    const int g = threadIdx.x % 32 / 4, at = first + threadIdx.x % 4 * 4;
    const float4 down = *(const float4 *)&batch.down[g % TILE][at];
    uint32_t rounded[2][2], rest[2][2];
    for (int row = 0; row < 2; row++) {
        const float4 across = *(const float4 *)&batch.across[g / TILE + 2 * row][at];
        split(across.x * down.x, across.y * down.y, rounded[0][row], rest[0][row]);
        split(across.z * down.z, across.w * down.w, rounded[1][row], rest[1][row]);
    }
    const auto word = [&](int i, int lane) {
        return lane < 2 ? loaded[i].x : lane < 4 ? loaded[i].y : lane < 6 ? loaded[i].z : loaded[i].w;
    };
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        const int pick = lane % 2 ? 0x7632 : 0x5410;
        const uint32_t values[] = {__byte_perm(word(0, lane), word(1, lane), pick),
                                   __byte_perm(word(2, lane), word(3, lane), pick)};
        add_products(sums[lane], rest, values);
        add_products(sums[lane], rounded, values);
    }
}

/* The tensor cores round towards zero, so they sum only a batch. */
template <int PARTS>
__device__ inline void add_batch(const gather_job &job, const batch &batch, int count, float sign,
                                 tile_sums &totals) {
    const int g = threadIdx.x % 32 / 4;
    const bool has_slices = g / 2 * LANES < job.slices;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        const uint4 *samples =
            (const uint4 *)(job.samples + g / 2 * job.group_bytes + part * job.part_bytes) + g % 2;
        uint4 loaded[2][4] = {};
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int4 at = *(const int4 *)&batch.samples[16 * half + threadIdx.x % 4 * 4];
            const int places[] = {at.x, at.y, at.z, at.w};
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (has_slices && places[i] >= 0)
                    loaded[half][i] = __ldg(samples + 2 * (int64_t)places[i]);
        }
        tile_sums sums = {};
        add_half_batch(batch, 0, loaded[0], sums);
        if (count > 16)
            add_half_batch(batch, 16, loaded[1], sums);
        const float factor = part ? 1 / REST_SCALE : 1;
#pragma unroll
        for (int i = 0; i < 2 * LANES; i++) {
            totals[i / 2][i % 2][0] += factor * sums[i / 2][i % 2][0];
            totals[i / 2][i % 2][1] += sign * factor * sums[i / 2][i % 2][1];
        }
    }
}

/* Up to 32 spokes, `stride` apart. */
template <int PARTS>
__device__ inline void add_spokes(const gather_job &job, const tile_image &image, int first, int stride,
                                  batch &batch, tile_sums &totals) {
    const int lane = threadIdx.x % 32, index = first + lane * stride;
    spoke_part own = {};
    if (index < image.end_spoke) {
        const spoke spoke = job.plan.spokes[index];
        own = gridding_cross(&job.plan, &image, &spoke);
        own.first += spoke.view * job.plan.samples;
    }
    int end = own.count;
    for (int distance = 1; distance < 32; distance *= 2) {
        const int before = __shfl_up_sync(ALL, end, distance);
        end += lane >= distance ? before : 0;
    }
    const int total = __shfl_sync(ALL, end, 31), start = end - own.count;
    const int place = lane / 16 * 16 + lane % 4 * 4 + lane % 16 / 4;
    for (int done = 0; done < total; done += 32) {
        const int wanted = done + lane;
        int owner = 0;
        for (int distance = 16; distance > 0; distance /= 2)
            owner += __shfl_sync(ALL, start, owner + distance) <= wanted ? distance : 0;
        const int steps = wanted - __shfl_sync(ALL, start, owner),
                  sample = __shfl_sync(ALL, own.first, owner) + steps;
        const float x = fmaf(steps, __shfl_sync(ALL, own.step_x, owner), __shfl_sync(ALL, own.x, owner));
        const float y = fmaf(steps, __shfl_sync(ALL, own.step_y, owner), __shfl_sync(ALL, own.y, owner));
        __syncwarp();
        batch.samples[place] = wanted < total ? sample : -1;
#pragma unroll
        for (int cell = 0; cell < TILE; cell++) {
            batch.across[cell][place] = gridding_window(x - cell);
            batch.down[cell][place] = GATHER_SCALE * gridding_window(y - cell);
        }
        __syncwarp();
        add_batch<PARTS>(job, batch, total - done, image.sign, totals);
    }
}

/* Leaves the sum over the block's warps with the first. */
__device__ inline void sum_over_warps(tile_sums &totals, float (&shared)[4 * LANES][32]) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int turn = WARPS - 1; turn >= 0; turn--) {
#pragma unroll
        for (int i = 0; warp == turn && i < 4 * LANES; i++)
            shared[i][lane] = totals[i / 4][i / 2 % 2][i % 2] += turn < WARPS - 1 ? shared[i][lane] : 0;
        __syncthreads();
    }
}

template <int PARTS>
__global__ __launch_bounds__(32 * WARPS, 2) void gather(const __grid_constant__ gather_job job) {
    __shared__ batch batches[WARPS];
    __shared__ float shared_sums[4 * LANES][32];
    const int warp = threadIdx.x / 32, side = job.plan.side, columns = grid_columns(side);
    const bool is_shared = blockIdx.x < CROWDED_TILES;
    int x = blockIdx.x % (CROWDED / TILE) * TILE, y = blockIdx.x / (CROWDED / TILE) * TILE - CROWDED;
    if (!is_shared) {
        /* Blocks go outwards along x, so that the longest work begins first. */
        const int down = (side + DOWN * TILE - 1) / (DOWN * TILE), block = blockIdx.x - CROWDED_TILES;
        x = (block / down * ACROSS + warp / DOWN) * TILE;
        y = (block % down * DOWN + warp % DOWN) * TILE - side / 2;
        if (x >= columns || y >= side / 2 || (x < CROWDED && y >= -CROWDED && y < CROWDED))
            return;
    }

    tile_sums totals = {};
    const int stride = is_shared ? WARPS : 1;
#pragma unroll 1
    for (int index = 0; index < TILE_IMAGES; index++) {
        const tile_image image = tile_image_of(&job.plan, x, y, index);
        for (int first = image.first_spoke + (is_shared ? warp : 0); first < image.end_spoke;
             first += 32 * stride)
            add_spokes<PARTS>(job, image, first, stride, batches[warp], totals);
    }
    if (is_shared)
        sum_over_warps(totals, shared_sums);
    if (is_shared && warp > 0)
        return;

    const int g = threadIdx.x % 32 / 4, first_slice = threadIdx.x % 4 * LANES;
    float2 *out = job.grids + ((int64_t)first_slice * columns + x + g / TILE) * side +
                  (y < 0 ? y + side : y) + g % TILE;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++, out += (int64_t)side * columns)
        for (int row = 0; row < 2 && first_slice + lane < job.slices; row++)
            out[2 * row * side] = {totals[lane][row][0], totals[lane][row][1]};
}

} // namespace

void gather_launch(const gather_job &job, int parts, cudaStream_t stream) {
    const int side = job.plan.side;
    const int blocks =
        CROWDED_TILES + divide_up(grid_columns(side), ACROSS * TILE) * divide_up(side, DOWN * TILE);
    (parts == 2 ? gather<2> : gather<1>)<<<blocks, 32 * WARPS, 0, stream>>>(job);
}
