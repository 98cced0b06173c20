/* Back-projection as a matrix product on Hopper's tensor cores.
 * Method    all slices share their geometry, and a tile of 8 x 8 voxels sees at most 12 adjacent bins of a
 *           view. So each view adds  weights[64 voxels x 16 bins] * filtered[16 bins x slices]  to the tile:
 *           one instruction, with the linear-interpolation weights made in registers, float16 operands and
 *           float32 sums. One warp has the copy engine fetch the window of bins that the block sees;
 *           the other warpgroups each sum a row of tiles.
 * Needs     compute capability 9.0 exactly. */
#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/hopper.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int LANES = 8, TILE = 8;
constexpr int DOWN = 2, HEIGHT = TILE * DOWN; /* a block's rows of tiles */
constexpr int THREADS = 128 * (DOWN + 1), LOADER_REGISTERS = 40, SUMMER_REGISTERS = 232;
constexpr int STAGES = 6, STEP = 4; /* of the pipeline; views in a stage */
/* Blocks are numbered down bands of this many, so that those that run together cover a square, not a line,
 * and share most of their bins in the L2 cache. */
constexpr int BAND = 14;

constexpr int integer_root(int square) {
    int root = 0;
    while ((root + 1) * (root + 1) <= square)
        root++;
    return root;
}

template <int SLICES_, int ACROSS_, int AT_ONCE_> struct block_shape {
    static constexpr int SLICES = SLICES_, ACROSS = ACROSS_; /* tiles in a row */
    static constexpr int AT_ONCE = AT_ONCE_; /* views whose weights are in registers together */
    static constexpr int WIDTH = TILE * ACROSS;
    /* The block's diagonal, a bin for the fraction of its lowest position and one for the upper neighbour. */
    static constexpr int WINDOW =
        (integer_root((WIDTH - 1) * (WIDTH - 1) + (HEIGHT - 1) * (HEIGHT - 1)) + 4) / 2 * 2;
    static constexpr int WINDOW_BYTES = WINDOW * SLICES * 2;
    /* A tile reads 16 bins, and so past its window's end, where its weights are zero. */
    static constexpr int SHARED_BYTES = STAGES * STEP * WINDOW_BYTES + 16 * LANES * 2;
    static_assert(STEP * ACROSS * DOWN <= 32, "the loader has a lane for each tile of each view");
    static_assert(WINDOW_BYTES % 128 == 0, "the copy engine aligns its destination");
};

/* A view as one tile sees it. */
struct alignas(16) tile_view {
    float step_x, step_y; /* in bins per voxel */
    float corner;         /* where the tile's first voxel falls, counted from its first bin */
    uint32_t address;     /* of that bin, in 16-byte rows */
};

template <class Shape> struct pipeline {
    barrier full[STAGES], empty[STAGES];
    tile_view tiles[STAGES][STEP][DOWN * Shape::ACROSS];
};

template <class Shape>
__device__ void load_views(const gpu_slab &slab, const CUtensorMap *map, pipeline<Shape> &pipe,
                           uint32_t windows, int col, int row, int steps) {
    const int member = threadIdx.x % 32 / 8, tile = threadIdx.x % 8;
    const double x = slab.grid.x0 + col, y = slab.grid.y0 - row;
    const auto direction = [&](int view) {
        return *(const double2 *)&slab.views[min(view, slab.view_count - 1)];
    };
    double2 next = direction(member);
    for (int step = 0; step < steps; step++) {
        const int stage = step % STAGES, view = step * STEP + member;
        const double step_x = next.x, step_y = -next.y;
        next = direction(view + STEP);
        /* In float64, so that a tile's weights are exact on wide detectors, and alike in every block shape.
         */
        const double origin = slab.row.axis_bin + x * step_x - y * step_y;
        const double dip_x = fmin(step_x, 0.0), dip_y = fmin(step_y, 0.0);
        const int first = __double2int_rd(origin + (Shape::WIDTH - 1) * dip_x + (HEIGHT - 1) * dip_y);
        const double corner =
            origin + tile % Shape::ACROSS * TILE * step_x + tile / Shape::ACROSS * TILE * step_y;
        const int bin = max(first, __double2int_rd(corner + (TILE - 1) * (dip_x + dip_y)));
        const uint32_t window = windows + (stage * STEP + member) * Shape::WINDOW_BYTES;

        pipe.empty[stage].wait((step / STAGES + 1) % 2);
        if (tile < DOWN * Shape::ACROSS)
            pipe.tiles[stage][member][tile] = {(float)step_x, (float)step_y, (float)(corner - bin),
                                               (window / 16 + (bin - first)) & 0x3fff};
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            pipe.full[stage].arrive_and_expect(STEP * Shape::WINDOW_BYTES);
        __syncwarp();
        if (tile == 0) /* views past the last read as zeros */
            copy_box(window, map, 2 * first, view, blockIdx.y * Shape::SLICES / LANES, &pipe.full[stage]);
    }
}

/* A thread has voxels (x, y) and (x, y + 1) of each tile in its row; of the weights, bins k, k + 1, k + 8 and
 * k + 9; of the sums, slices k and k + 1 of every eight. */
template <class Shape>
__device__ void sum_views(const gpu_slab &slab, pipeline<Shape> &pipe, const float *scales, int col, int row,
                          int steps) {
    const int lane = threadIdx.x % 32, tile_row = threadIdx.x / 128;
    const int x = lane / 4, y = threadIdx.x / 32 % 4 * 2, k = lane % 4 * 2;
    float sums[Shape::ACROSS][Shape::SLICES / 2] = {};
    for (int step = 0; step < steps; step++) {
        const int stage = step % STAGES;
        pipe.full[stage].wait(step / STAGES % 2);
#pragma unroll
        for (int first = 0; first < STEP; first += Shape::AT_ONCE) {
            constexpr int PRODUCTS = Shape::AT_ONCE * Shape::ACROSS;
            uint32_t weights[PRODUCTS][4], addresses[PRODUCTS];
#pragma unroll
            for (int i = 0; i < PRODUCTS; i++) {
                const tile_view tile = pipe.tiles[stage][first + i / Shape::ACROSS]
                                                 [tile_row * Shape::ACROSS + i % Shape::ACROSS];
                const float distance = fmaf(x, tile.step_x, fmaf(y, tile.step_y, tile.corner - k));
                weights[i][0] = weights_at(distance_pair(distance));
                weights[i][1] = weights_at(distance_pair(distance + tile.step_y));
                weights[i][2] = weights_at(distance_pair(distance - 8));
                weights[i][3] = weights_at(distance_pair(distance + tile.step_y - 8));
                addresses[i] = tile.address;
            }
            products_begin();
#pragma unroll
            for (int i = 0; i < PRODUCTS; i++)
                add_product(sums[i % Shape::ACROSS], weights[i], operand_at(addresses[i], Shape::WINDOW));
            products_finish();
        }
        __syncwarp();
        if (lane == 0)
            pipe.empty[stage].arrive();
    }

    constexpr int PLACES = 2 * Shape::ACROSS;
    bool inside[PLACES], live[PLACES];
    for (int place = 0; place < PLACES; place++) {
        const int c = col + place / 2 * TILE + x, r = row + tile_row * TILE + y + place % 2;
        inside[place] = c < slab.grid.width && r < slab.grid.height;
        live[place] = voxel_is_live(slab.grid, c, r);
    }
#pragma unroll
    for (int i = 0; i < Shape::SLICES / 4; i++) {
        const int in_block = i / 2 * 8 + k + i % 2, slice = blockIdx.y * Shape::SLICES + in_block;
        if (slice >= slab.slices)
            break;
        float *out = voxel_at(slab, slice, col + x, row + tile_row * TILE + y);
        for (int place = 0; place < PLACES; place++) {
            const float sum = settled(sums[place / 2][i / 2 * 4 + place % 2 * 2 + i % 2]);
            if (inside[place])
                out[place % 2 * slab.grid.width + place / 2 * TILE] =
                    live[place] ? sum * scales[in_block] : 0;
        }
    }
}

template <class Shape>
__global__ __launch_bounds__(THREADS, 1) void backproject(const gpu_slab slab,
                                                          const __grid_constant__ CUtensorMap map) {
    extern __shared__ __align__(128) uint4 windows[];
    __shared__ pipeline<Shape> pipe;
    __shared__ float scales[Shape::SLICES];
    const int across = (slab.grid.width + Shape::WIDTH - 1) / Shape::WIDTH, index = blockIdx.x;
    const int col = index / BAND % across * Shape::WIDTH;
    const int row = (index / BAND / across * BAND + index % BAND) * HEIGHT;
    if (row >= slab.grid.height)
        return;
    const bool live = grid_block_is_live(&slab.grid, col, row, Shape::WIDTH, HEIGHT);
    const int steps = live ? (slab.view_count + STEP - 1) / STEP : 0;

    /* Zero times a stale NaN would be NaN. */
    for (int i = threadIdx.x; i < Shape::SHARED_BYTES / 16; i += THREADS)
        windows[i] = {};
    if (threadIdx.x < Shape::SLICES)
        scales[threadIdx.x] =
            voxel_scale(slab, min((int)(blockIdx.y * Shape::SLICES + threadIdx.x), slab.slices - 1));
    if (threadIdx.x < STAGES) {
        pipe.full[threadIdx.x].init(1);
        pipe.empty[threadIdx.x].init(4 * DOWN);
    }
    publish_shared_stores();
    __syncthreads();

    if (threadIdx.x >= 128 * DOWN) {
        give_up_registers_to<LOADER_REGISTERS>();
        if (threadIdx.x / 32 == 4 * DOWN)
            load_views(slab, &map, pipe, shared_offset(windows), col, row, steps);
    } else {
        take_registers_to<SUMMER_REGISTERS>();
        sum_views(slab, pipe, scales, col, row, steps);
    }
}

/* The filtered views as a tensor of 8-byte words: two to a bin, by views, by groups. */
bool describe_views(const gpu_slab &slab, int window, int slices, CUtensorMap *map, struct error *error) {
    static decltype(&cuTensorMapEncodeTiled) encode;
    if (!encode)
#if CUDART_VERSION >= 12050
        TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000,
                                             cudaEnableDefault));
#else
        TRY(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", (void **)&encode, cudaEnableDefault));
#endif
    const cuuint64_t sizes[] = {2 * (cuuint64_t)slab.row.bins, (cuuint64_t)slab.view_count,
                                (cuuint64_t)divide_up(slab.slices, LANES)};
    const cuuint64_t strides[] = {(cuuint64_t)slab.pitch_bins * LANES * 2, (cuuint64_t)slab.group_bytes};
    const cuuint32_t box[] = {2 * (cuuint32_t)window, 1, (cuuint32_t)slices / LANES}, dense[] = {1, 1, 1};
    const CUresult result = encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT64, 3, slab.filtered, sizes, strides, box,
                                   dense, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return result == CUDA_SUCCESS || fail(error, STATUS_DEVICE, "error %d in cuTensorMapEncodeTiled", result);
}

template <class Shape> bool launch_as(const gpu_slab &slab, cudaStream_t stream, struct error *error) {
    CUtensorMap map;
    if (!describe_views(slab, Shape::WINDOW, Shape::SLICES, &map, error))
        return false;
    TRY(cudaFuncSetAttribute(backproject<Shape>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             Shape::SHARED_BYTES));
    const dim3 blocks(divide_up(slab.grid.width, Shape::WIDTH) *
                          round_up(divide_up(slab.grid.height, HEIGHT), BAND),
                      divide_up(slab.slices, Shape::SLICES));
    backproject<Shape><<<blocks, THREADS, Shape::SHARED_BYTES, stream>>>(slab, map);
    TRY(cudaGetLastError());
    return true;
}

bool launch(const gpu_slab &slab, const backprojection &given, struct error *error) {
    return slab.slices <= 32   ? launch_as<block_shape<32, 4, 2>>(slab, given.stream, error)
           : slab.slices <= 64 ? launch_as<block_shape<64, 4, 2>>(slab, given.stream, error)
           : slab.slices <= 96 ? launch_as<block_shape<96, 3, 2>>(slab, given.stream, error)
                               : launch_as<block_shape<128, 3, 1>>(slab, given.stream, error);
}

const char *missing(const cudaDeviceProp &device) {
    return device.major == 9 ? nullptr : "needs a Hopper GPU";
}

} // namespace

extern const cuda_kernel wgmma_kernel = {.info = {.name = "wgmma",
                                                  .interpolations = ONLY_LINEAR,
                                                  .tolerance = 1e-3,
                                                  .step = 32,
                                                  .most = 128,
                                                  .geometries = FOR_PARALLEL},
                                         .format = {.lanes = LANES, .half = true},
                                         .missing = missing,
                                         .launch = launch};
