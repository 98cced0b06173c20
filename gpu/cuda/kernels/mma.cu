/* Back-projection as a matrix product on the tensor cores of any GPU since Turing.
 * Method    all slices share their geometry, and a tile of 4 x 4 voxels sees at most 7 adjacent bins of a
 *           view. So each view adds  weights[16 voxels x 8 bins] * filtered[8 bins x 8 slices]  to the tile,
 *           with the linear-interpolation weights made in registers, float16 operands and float32 sums.
 *           One instruction takes two views. While the block sums one stage of views from shared memory,
 *           the next is on its way there through registers.
 * Needs     compute capability 7.5, and the 64 KiB of shared memory that it has. */
#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int LANES = 8, TILE = 4;
constexpr int TILES = 8; /* side by side, for each warp */
constexpr int WARPS_ACROSS = BLOCK / TILE / TILES, THREADS = 32 * WARPS_ACROSS * BLOCK / TILE;
constexpr int STRIPS = 32; /* in a stage; a strip is one view's window for one group of slices */
constexpr int LOADS = STRIPS * WINDOW / THREADS;
constexpr int CHUNK = 128; /* views whose geometry is worked out together */
static_assert(LOADS * THREADS == STRIPS * WINDOW && CHUNK % STRIPS == 0 && CHUNK <= THREADS, "even shares");

/* A view as a tile sees it, in one word. The high half is the offset in bytes of the first of the tile's 8
 * bins. The tile's middle falls MIDDLE + nudge above that bin, and the low half is the nudge as a float16,
 * which holds it well because it is small. */
using tile_view = uint32_t;
constexpr float MIDDLE = 2.7F;

struct alignas(16) warp_view {
    tile_view tiles[TILES];
};

struct shared_memory {
    uint4 stages[2][STRIPS * WINDOW];      /* [view][group][bin] */
    block_view views[2 * CHUNK];           /* used in a circle */
    warp_view warps[THREADS / 32][STRIPS]; /* for each view of the stage */
};
static_assert(sizeof(shared_memory) <= 64 * KIB, "Turing has no more");

/* Loads COUNT matrices of 8 bins x 8 slices. Lane 8 * m + b gives the address of bin b of matrix m. */
template <int COUNT> __device__ inline void load_matrices(uint32_t *to, uint32_t address) {
    if constexpr (COUNT == 2)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(to[0]), "=r"(to[1])
                     : "r"(address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address));
}

/* A thread has voxels (x, y) and (x, y + 2) of each of its warp's tiles; of the weights, bins k and k + 1;
 * of the sums, slices k and k + 1 of each group. */
struct thread_place {
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int x = lane / 4 % TILE, y = lane / 4 / TILE, k = lane % 4 * 2;
    int left = warp % WARPS_ACROSS * TILES * TILE, top = warp / WARPS_ACROSS * TILE; /* of the first tile */
};

__device__ inline tile_view tile_view_of(const block_view &view, int left, int top) {
    const float middle = fmaf(left + 1.5F, view.step_x, fmaf(top + 1.5F, view.step_y, view.corner));
    const whole_part first(fmaxf(0, middle - MIDDLE + 0.5F));
    return 16 * first.as_int() << 16 | __half_as_ushort(__float2half(middle - MIDDLE - first.as_float()));
}

/* Adds two views. `strips` is the shared-memory address of the first. */
template <int GROUPS>
__device__ inline void add_views(float (&sums)[TILES][GROUPS][2][2], const block_view *views,
                                 const warp_view *seen, uint32_t strips, const thread_place &at) {
    constexpr int TOGETHER = GROUPS == 1 ? 1 : 2; /* groups in one load */
    const int own_view = at.lane / 8 % 2, own_group = at.lane / 16 % TOGETHER;
    const uint32_t address = strips + 16 * ((own_view * GROUPS + own_group) * WINDOW + at.lane % 8);
    const warp_view pair[] = {seen[0], seen[1]};
    __half2 distances[2][2]; /* of the thread's voxels from its bins, but for the nudge */
    for (int i = 0; i < 2; i++) {
        const block_view view = views[i];
        const float distance = fmaf(at.x - 1.5F, view.step_x, fmaf(at.y - 1.5F, view.step_y, MIDDLE - at.k));
        distances[i][0] = distance_pair(distance);
        distances[i][1] = distance_pair(fmaf(2, view.step_y, distance));
    }
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        uint32_t weights[2][2], bins[2 * GROUPS];
        for (int i = 0; i < 2; i++) {
            const __half2 nudge = __low2half2(*(const __half2 *)&pair[i].tiles[tile]);
            for (int voxel = 0; voxel < 2; voxel++)
                weights[i][voxel] = weights_at(distances[i][voxel] + nudge);
        }
        const uint32_t from = address + ((own_view ? pair[1].tiles[tile] : pair[0].tiles[tile]) >> 16);
        for (int group = 0; group < GROUPS; group += TOGETHER)
            load_matrices<2 * TOGETHER>(&bins[2 * group], from + 16 * WINDOW * group);
        for (int group = 0; group < GROUPS; group++)
            add_products(sums[tile][group], weights, &bins[2 * group]);
    }
}

/* A slice's sums do not depend on GROUPS. */
template <int GROUPS>
__global__ __launch_bounds__(THREADS, 1) void backproject(const gpu_slab slab, int groups_before) {
    constexpr int STEP = STRIPS / GROUPS; /* views in a stage */
    extern __shared__ uint4 memory[];
    shared_memory &shared = *(shared_memory *)memory;
    const thread_place at = {};
    const int col = blockIdx.x * BLOCK, row = blockIdx.y * BLOCK;
    const int first_group = groups_before + blockIdx.z * GROUPS, last_group = (slab.slices - 1) / LANES;
    const int view_count = grid_block_is_live(&slab.grid, col, row, BLOCK, BLOCK) ? slab.view_count : 0;

    const auto place_views = [&](int first) {
        const int view = first + threadIdx.x;
        if (threadIdx.x < CHUNK)
            shared.views[view % (2 * CHUNK)] = block_view_of(slab, min(view, slab.view_count - 1), col, row);
    };
    uint4 arriving[LOADS];
    const auto fetch = [&](int first) {
        for (int i = 0; i < LOADS; i++) {
            const unsigned item = i * THREADS + threadIdx.x, view = first + item / WINDOW / GROUPS;
            const int group = min(first_group + (int)(item / WINDOW % GROUPS), last_group);
            const int bin = shared.views[view % (2 * CHUNK)].first_bin + item % WINDOW;
            arriving[i] = (int)view < view_count ? texel_at<uint4>(slab, group, view, bin) : uint4{};
        }
    };

    float sums[TILES][GROUPS][2][2] = {};
    place_views(0);
    __syncthreads();
    fetch(0);
    for (unsigned first = 0; (int)first < view_count; first += STEP) {
        uint4 *stage = shared.stages[first / STEP % 2];
        for (int i = 0; i < LOADS; i++)
            stage[i * THREADS + threadIdx.x] = arriving[i];
        const block_view *views = &shared.views[first % (2 * CHUNK)];
        warp_view *seen = shared.warps[at.warp];
        __syncwarp();
        for (int i = at.lane / TILES, tile = at.lane % TILES; i < STEP; i += 32 / TILES)
            seen[i].tiles[tile] = tile_view_of(views[i], at.left + tile * TILE, at.top);
        __syncthreads();
        if (first % CHUNK == 0)
            place_views(first + CHUNK);
        fetch(first + STEP);
#pragma unroll 4
        for (int i = 0; i < STEP; i += 2)
            add_views(sums, &views[i], &seen[i], __cvta_generic_to_shared(stage + i * GROUPS * WINDOW), at);
    }

#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        const int slice = (first_group + group) * LANES + at.k;
        float scales[2];
        load_scales(slab, slice, scales);
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++)
            store_voxel(slab, slice, col + at.left + i / 2 * TILE + at.x, row + at.top + at.y + i % 2 * 2,
                        sums[i / 2][group][i % 2], scales);
    }
}

template <int GROUPS>
bool launch_layers(const gpu_slab &slab, int groups_before, int layers, cudaStream_t stream,
                   struct error *error) {
    if (layers == 0)
        return true;
    TRY(cudaFuncSetAttribute(backproject<GROUPS>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sizeof(shared_memory)));
    backproject<GROUPS><<<blocks_over(slab.grid, BLOCK, layers), THREADS, sizeof(shared_memory), stream>>>(
        slab, groups_before);
    TRY(cudaGetLastError());
    return true;
}

/* Groups share the work of making weights, so three are quicker as four than as two and one. */
bool launch(const gpu_slab &slab, const backprojection &given, struct error *error) {
    const int groups = divide_up(slab.slices, LANES), fours = (groups + 1) / 4, rest = groups - 4 * fours;
    return launch_layers<4>(slab, 0, fours, given.stream, error) &&
           launch_layers<2>(slab, 4 * fours, rest == 2, given.stream, error) &&
           launch_layers<1>(slab, 4 * fours, rest == 1, given.stream, error);
}

} // namespace

extern const cuda_kernel mma_kernel = {.info = {.name = "mma",
                                                .interpolations = ONLY_LINEAR,
                                                .tolerance = 1e-3,
                                                .step = LANES,
                                                .most = 128,
                                                .geometries = FOR_PARALLEL},
                                       .format = {.lanes = LANES, .half = true},
                                       .launch = launch};
