#include "gpu/opencl/backproject.h"

#include "gpu/host/scratch.h"
#include "gpu/position.h"

#define BLOCK 32  /* voxels along the side of a work-group's block */
#define ITEMS 128 /* in a work-group */
/* A launch takes a batch of views, few enough that neither the daemon nor a display's watchdog takes the
 * device for hung. Every device's images may be this high. */
#define MOST_BATCH_VIEWS 2048
#define GPU_BATCH_UPDATES (INT64_C(1) << 34)
#define CPU_BATCH_UPDATES (INT64_C(1) << 28)

extern const unsigned char opencl_source[];

/* `batch` in backproject.cl is the same. */
struct batch {
    cl_int width, height, bins, first_view, view_count, interpolation;
    cl_float scale;
};

/* In the order of the kernels' arguments, after the batch. */
enum { VIEWS, SPANS, VOXELS, FILTERED, BUFFER_COUNT };

static struct {
    const struct opencl *device;
    cl_program program;
    cl_kernel kernels[KERNEL_COUNT];
    /* Kept while their sizes stay the same, so that the steady state allocates nothing. */
    cl_mem buffers[BUFFER_COUNT], image;
    int64_t buffer_bytes[BUFFER_COUNT], image_width, image_height;
    struct scratch geometry;
    cl_event first_launch, last_launch;
} cl;

static bool build_program(struct error *error) {
    cl_int result;
    const char *source = (const char *)opencl_source;
    cl.program = clCreateProgramWithSource(cl.device->context, 1, &source, NULL, &result);
    if (!opencl_ok(result, "clCreateProgramWithSource", error))
        return false;
    char options[128], log[16 * KIB] = "";
    snprintf(options, sizeof options,
             "-DBLOCK=%d -DITEMS=%d -DPOSITION_BITS=%d -DNEAREST=%d -DOVERSAMPLED=%d", BLOCK, ITEMS,
             POSITION_BITS, INTERPOLATION_NEAREST, INTERPOLATION_OVERSAMPLED);
    if (clBuildProgram(cl.program, 0, NULL, options, NULL, NULL) == CL_SUCCESS)
        return true;
    clGetProgramBuildInfo(cl.program, cl.device->device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    return fail(error, STATUS_DEVICE, "the OpenCL driver cannot compile the kernels: %s", log);
}

bool backproject_open(const struct opencl *device, struct error *error) {
    cl.device = device;
    if (!build_program(error))
        return false;
    cl_int result;
    cl.kernels[KERNEL_LOCAL] = clCreateKernel(cl.program, "by_local", &result);
    if (result == CL_SUCCESS && device->largest_image_width > 0)
        cl.kernels[KERNEL_IMAGE] = clCreateKernel(cl.program, "by_image", &result);
    return opencl_ok(result, "clCreateKernel", error);
}

static void release(cl_mem *memory) {
    if (*memory)
        clReleaseMemObject(*memory);
    *memory = NULL;
}

static void forget(cl_event *event) {
    if (*event)
        clReleaseEvent(*event);
    *event = NULL;
}

void backproject_close(void) {
    forget(&cl.first_launch);
    forget(&cl.last_launch);
    release(&cl.image);
    for (int i = 0; i < BUFFER_COUNT; i++)
        release(&cl.buffers[i]);
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (cl.kernels[i])
            clReleaseKernel(cl.kernels[i]);
    if (cl.program)
        clReleaseProgram(cl.program);
    scratch_free(&cl.geometry);
}

static int64_t batch_views(const struct recipe *recipe) {
    const int64_t updates = cl.device->is_cpu ? CPU_BATCH_UPDATES : GPU_BATCH_UPDATES;
    return clamp64(updates / recipe_slice_voxels(recipe), 1,
                   min64(MOST_BATCH_VIEWS, range_count(recipe->settings.frames)));
}

static int64_t buffer_bytes(const struct recipe *recipe, int buffer) {
    const int64_t frames = range_count(recipe->settings.frames);
    return buffer == VIEWS    ? frames * (int64_t)sizeof(struct fixed_view)
           : buffer == SPANS  ? recipe->grid.height * (int64_t)sizeof(cl_int2)
           : buffer == VOXELS ? 4 * recipe_slice_voxels(recipe)
                              : 4 * frames * recipe->row.bins;
}

bool backproject_fits(const struct recipe *recipe, int kernel) {
    int64_t bytes = kernel == KERNEL_IMAGE ? 4 * batch_views(recipe) * recipe->row.bins : 0;
    for (int i = 0; i < BUFFER_COUNT; i++) {
        if (buffer_bytes(recipe, i) > cl.device->largest_buffer_bytes)
            return false;
        bytes += buffer_bytes(recipe, i);
    }
    return bytes <= cl.device->memory_bytes &&
           (kernel != KERNEL_IMAGE || recipe->row.bins <= cl.device->largest_image_width);
}

static bool allocate(const struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const int kernel = slab->kernel;
    /* No row of the image may stay unwritten: sampling takes the next one times zero, and it might be NaN. */
    const int64_t width = recipe->row.bins, height = clamp64(slab->views.count, 1, batch_views(recipe));
    if (kernel != KERNEL_IMAGE || cl.image_width != width || cl.image_height != height)
        release(&cl.image);
    for (int i = 0; i < BUFFER_COUNT; i++)
        if (cl.buffer_bytes[i] != buffer_bytes(recipe, i))
            release(&cl.buffers[i]);

    cl_int result = CL_SUCCESS;
    for (int i = 0; i < BUFFER_COUNT && result == CL_SUCCESS; i++)
        if (!cl.buffers[i]) {
            cl.buffer_bytes[i] = buffer_bytes(recipe, i);
            cl.buffers[i] = clCreateBuffer(cl.device->context, CL_MEM_READ_WRITE, (size_t)cl.buffer_bytes[i],
                                           NULL, &result);
        }
    if (result != CL_SUCCESS || kernel != KERNEL_IMAGE || cl.image)
        return opencl_ok(result, "clCreateBuffer", error);
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = (size_t)width, .image_height = (size_t)height};
    cl.image = clCreateImage(cl.device->context, CL_MEM_READ_ONLY, &(cl_image_format){CL_R, CL_FLOAT}, &shape,
                             NULL, &result);
    cl.image_width = width;
    cl.image_height = height;
    return opencl_ok(result, "clCreateImage", error);
}

static bool upload(int buffer, const void *from, int64_t bytes, struct error *error) {
    TRY(clEnqueueWriteBuffer(cl.device->queue, cl.buffers[buffer], CL_TRUE, 0, (size_t)bytes, from, 0, NULL,
                             NULL));
    return true;
}

/* The columns of a row that lie inside the mask, whose edge takes float64 to find. */
static cl_int2 live_span(const struct slice_grid *grid, int row) {
    const double y = grid->y0 - row, half = sqrt(fmax(0, grid->mask_radius * grid->mask_radius - y * y));
    int first = (int)fmax(0, floor(-half - grid->x0)),
        end = (int)fmin(grid->width, ceil(half - grid->x0) + 1);
    while (first < end && !grid_block_is_live(grid, first, row, 1, 1))
        first++;
    while (first < end && !grid_block_is_live(grid, end - 1, row, 1, 1))
        end--;
    return (cl_int2){{first, end}};
}

bool backproject_prepare(const struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const int64_t view_bytes = buffer_bytes(recipe, VIEWS), span_bytes = buffer_bytes(recipe, SPANS);
    if (!allocate(slab, error) || !scratch_reserve(&cl.geometry, view_bytes + span_bytes, error))
        return false;
    struct fixed_view *views = cl.geometry.memory;
    cl_int2 *spans = (cl_int2 *)((char *)cl.geometry.memory + view_bytes);
    for (int i = 0; i < slab->views.count; i++)
        views[i] =
            fixed_view_of(&recipe->grid, &recipe->row, &slab->views.list[i], recipe->settings.interpolation);
    for (int row = 0; row < recipe->grid.height; row++)
        spans[row] = live_span(&recipe->grid, row);
    return upload(VIEWS, views, view_bytes, error) && upload(SPANS, spans, span_bytes, error);
}

static void CL_CALLBACK on_launch_done(cl_event event, cl_int status, void *data) {
    (void)event, (void)status, (void)data;
    report_progress();
}

static bool launch(int index, const struct batch *batch, struct error *error) {
    cl_kernel kernel = cl.kernels[index];
    const size_t bins = (size_t)batch->bins;
    if (index == KERNEL_IMAGE)
        TRY(clEnqueueCopyBufferToImage(cl.device->queue, cl.buffers[FILTERED], cl.image,
                                       4 * bins * (size_t)batch->first_view, (size_t[]){0, 0, 0},
                                       (size_t[]){bins, (size_t)batch->view_count, 1}, 0, NULL, NULL));
    TRY(clSetKernelArg(kernel, 0, sizeof *batch, batch));
    for (int i = 0; i < BUFFER_COUNT; i++)
        TRY(clSetKernelArg(kernel, 1 + i, sizeof(cl_mem),
                           i == FILTERED && index == KERNEL_IMAGE ? &cl.image : &cl.buffers[i]));
    const size_t all[] = {ITEMS * (size_t)divide_up(batch->width, BLOCK),
                          (size_t)divide_up(batch->height, BLOCK)};
    cl_event *event = batch->first_view == 0 ? &cl.first_launch : &cl.last_launch;
    forget(event);
    TRY(clEnqueueNDRangeKernel(cl.device->queue, kernel, 2, NULL, all, (size_t[]){ITEMS, 1}, 0, NULL, event));
    TRY(clSetEventCallback(*event, CL_COMPLETE, on_launch_done, NULL));
    return true;
}

bool backproject_start(const struct slab *slab, const float *filtered, double scale, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    struct batch batch = {.width = recipe->grid.width,
                          .height = recipe->grid.height,
                          .bins = recipe->row.bins,
                          .interpolation = recipe->settings.interpolation,
                          .scale = (float)scale};
    forget(&cl.last_launch);
    if (!upload(FILTERED, filtered, INT64_C(4) * slab->views.count * batch.bins, error))
        return false;
    for (; batch.first_view < slab->views.count; batch.first_view += batch.view_count) {
        batch.view_count = (int)min64(batch_views(recipe), slab->views.count - batch.first_view);
        if (!launch(slab->kernel, &batch, error))
            return false;
    }
    TRY(clFlush(cl.device->queue));
    return true;
}

bool backproject_finish(struct slab *slab, float *voxels, struct error *error) {
    TRY(clEnqueueReadBuffer(cl.device->queue, cl.buffers[VOXELS], CL_TRUE, 0, (size_t)cl.buffer_bytes[VOXELS],
                            voxels, 0, NULL, NULL));
    cl_event last = cl.last_launch ? cl.last_launch : cl.first_launch;
    cl_ulong start_ns, end_ns;
    TRY(clWaitForEvents(1, &last));
    TRY(clGetEventProfilingInfo(cl.first_launch, CL_PROFILING_COMMAND_START, sizeof start_ns, &start_ns,
                                NULL));
    TRY(clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end_ns, &end_ns, NULL));
    slab->kernel_s += 1e-9 * (double)(end_ns - start_ns);
    return true;
}
