/* Parallel-beam back-projection of a batch of views into one slice, for OpenCL 1.2 without float64.
 * Computes  voxels[row][col] += scale * sum over views of filtered(origin + col step_x + row step_y).
 * Method    a work-group makes a square block, and a work-item a column of EACH voxels. Work-items lie in
 *           Z order, so that neighbours read neighbouring bins.
 * Needs     the host defines BLOCK, ITEMS, POSITION_BITS, NEAREST and OVERSAMPLED.
 * Twin      reference_error(). */
#define EACH (BLOCK * BLOCK / ITEMS)
#define DOWN (ITEMS / BLOCK) /* rows between a work-item's voxels */
#define WINDOW 48            /* bins that hold all that a block sees of a view */
#define STAGE 16             /* views whose windows are in local memory together */
#define ONE_BIN ((long)1 << POSITION_BITS)
#define KERNEL kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void

typedef struct {
    long origin, step_x, step_y;
} fixed_view;

/* struct batch in backproject.c is the same. */
typedef struct {
    int width, height, bins, first_view, view_count, interpolation;
    float scale;
} batch;

/* A view as the block sees it, counted from the first bin of its window. */
typedef struct {
    fixed_view exact;
    float4 rough; /* the same three numbers */
    int first_bin;
} block_view;

int2 block_corner(void) {
    return (int2)((int)get_group_id(0), (int)get_group_id(1)) * BLOCK;
}

int2 item_place(void) {
    const int i = get_local_id(0);
    return (int2)((i & 1) | (i >> 1 & 2) | (i >> 2 & 28), (i >> 1 & 1) | (i >> 2 & 2));
}

block_view block_view_of(fixed_view view) {
    const int2 corner = block_corner();
    view.origin += corner.x * view.step_x + corner.y * view.step_y;
    /* The margin keeps rounding from taking a position below zero. */
    const long dip = (BLOCK - 1) * (min(view.step_x, (long)0) + min(view.step_y, (long)0)) - ONE_BIN / 128;
    const int first = (view.origin + dip) >> POSITION_BITS;
    view.origin -= first * ONE_BIN;
    const float4 rough = convert_float4((long4)(view.origin, view.step_x, view.step_y, 0)) * (1.0F / ONE_BIN);
    const block_view made = {view, rough, first};
    return made;
}

/* `spans` has the first and the end column of each row's voxels inside the mask. */
int views_to_add(batch job, global const int2 *spans) {
    const int2 corner = block_corner();
    for (int row = corner.y; row < min(corner.y + BLOCK, job.height); row++)
        if (max(spans[row].x, corner.x) < min(spans[row].y, corner.x + BLOCK))
            return job.view_count;
    return 0;
}

void add_to_slice(batch job, global const int2 *spans, global float *voxels, const float *sums) {
    const int2 place = block_corner() + item_place();
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const int row = place.y + k * DOWN;
        if (place.x < job.width && row < job.height) {
            global float *voxel = voxels + (size_t)row * job.width + place.x;
            const bool live = place.x >= spans[row].x && place.x < spans[row].y;
            *voxel = live ? (job.first_view > 0 ? *voxel : 0) + sums[k] * job.scale : 0;
        }
    }
}

/* Between a bin and the next the row is base + position * slope, which needs no fraction. */
void add_linear(float *sums, local const float4 *cells, float4 view) {
    const float2 place = convert_float2(item_place());
    const float top = view.x + place.x * view.y + place.y * view.z;
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const float position = top + k * DOWN * view.z;
        const float2 line = ((local const float2 *)cells)[(int)position];
        sums[k] += line.x + position * line.y;
    }
}

/* The cells hold the row at every position that a voxel can round to, 2^bits of them to a bin. */
void add_rounded(float *sums, local const float4 *cells, fixed_view view, int bits) {
    const int2 place = item_place();
    const long top = view.origin + place.x * view.step_x + place.y * view.step_y;
#pragma unroll
    for (int k = 0; k < EACH; k++)
        sums[k] +=
            ((local const float *)cells)[(int)((top + k * DOWN * view.step_y) >> (POSITION_BITS - bits))];
}

KERNEL by_local(batch job, global const fixed_view *views, global const int2 *spans, global float *voxels,
                global const float *filtered) {
    local block_view seen[STAGE];
    local float4 cells[STAGE][WINDOW];
    const int item = get_local_id(0), view_count = views_to_add(job, spans);
    float sums[EACH] = {0};
    for (int first = 0; first < view_count; first += STAGE) {
        const int count = min(STAGE, view_count - first);
        if (item < count)
            seen[item] = block_view_of(views[job.first_view + first + item]);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int cell = item; cell < count * WINDOW; cell += ITEMS) {
            const int i = cell / WINDOW, bin = cell % WINDOW;
            /* Only voxels that are masked or outside the slice fall off the row. */
            global const float *at = filtered + (size_t)(job.first_view + first + i) * job.bins +
                                     clamp(seen[i].first_bin + bin, 0, job.bins - 2);
            const float left = at[0], slope = at[1] - left;
            if (job.interpolation == NEAREST)
                ((local float *)cells[i])[bin] = left;
            else if (job.interpolation == OVERSAMPLED)
                cells[i][bin] = left + slope * (float4)(0, 0.25F, 0.5F, 0.75F);
            else
                ((local float2 *)cells[i])[bin] = (float2)(left - bin * slope, slope);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (job.interpolation == NEAREST || job.interpolation == OVERSAMPLED)
            for (int i = 0; i < count; i++)
                add_rounded(sums, cells[i], seen[i].exact, job.interpolation == NEAREST ? 0 : 2);
        else
            for (int i = 0; i < count; i++)
                add_linear(sums, cells[i], seen[i].rough);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    add_to_slice(job, spans, voxels, sums);
}

#ifdef __IMAGE_SUPPORT__
constant sampler_t linear = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

/* The image holds the batch's views alone. */
KERNEL by_image(batch job, global const fixed_view *views, global const int2 *spans, global float *voxels,
                read_only image2d_t filtered) {
    local float4 steps[ITEMS];
    const int item = get_local_id(0), view_count = views_to_add(job, spans);
    const float2 place = convert_float2(item_place());
    float sums[EACH] = {0};
    for (int first = 0; first < view_count; first += ITEMS) {
        const int count = min(ITEMS, view_count - first);
        if (item < count) {
            const block_view view = block_view_of(views[job.first_view + first + item]);
            steps[item] =
                (float4)(view.first_bin + (view.rough.x + 0.5F), view.rough.yz, first + item + 0.5F);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < count; i++) {
            const float4 view = steps[i];
#pragma unroll
            for (int k = 0; k < EACH; k++) {
                const float position = view.x + (place.x * view.y + (place.y + k * DOWN) * view.z);
                sums[k] += read_imagef(filtered, linear, (float2)(position, view.w)).x;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    add_to_slice(job, spans, voxels, sums);
}
#endif
