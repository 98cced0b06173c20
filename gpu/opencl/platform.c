#include "gpu/opencl/platform.h"

#include <string.h>

#define MOST_PLATFORMS 16
#define MOST_DEVICES 64

bool opencl_ok(cl_int result, const char *call, struct error *error) {
    if (result == CL_SUCCESS)
        return true;
    const int length = (int)strcspn(call, "(");
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
        return fail(error, STATUS_NO_MEMORY, "OpenCL is out of memory, in %.*s", length, call);
    return fail(error, STATUS_DEVICE, "OpenCL's error %d, in %.*s", result, length, call);
}

static int find_devices(cl_device_id *devices) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count, found;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
    int count = 0;
    for (size_t type = 0; type < COUNT_OF(types); type++)
        for (int i = 0; i < min64(platform_count, MOST_PLATFORMS) && count < MOST_DEVICES; i++)
            if (clGetDeviceIDs(platforms[i], types[type], MOST_DEVICES - count, devices + count, &found) ==
                CL_SUCCESS)
                count = (int)min64(count + found, MOST_DEVICES);
    return count;
}

static bool get_name(cl_device_id device, struct device_info *info, struct error *error) {
    char name[1024];
    TRY(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    snprintf(info->model, sizeof info->model, "%.127s", name);
    return true;
}

/* OpenCL 1.2 gives a device no UUID, so its name stands in. */
bool device_list(FILE *out, struct error *error) {
    cl_device_id devices[MOST_DEVICES];
    const int count = find_devices(devices);
    for (int index = 0; index < count; index++) {
        struct device_info info;
        if (!get_name(devices[index], &info, error))
            return false;
        fprintf(out, "%d %s\n", index, info.model);
    }
    return count > 0 || fail(error, STATUS_DEVICE, "no installed OpenCL driver offers one");
}

static bool read_limits(struct opencl *opencl, struct error *error) {
    cl_device_id device = opencl->device;
    cl_device_type type;
    cl_ulong memory, buffer;
    cl_bool has_images;
    size_t width;
    TRY(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    TRY(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory, NULL));
    TRY(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof buffer, &buffer, NULL));
    TRY(clGetDeviceInfo(device, CL_DEVICE_IMAGE_SUPPORT, sizeof has_images, &has_images, NULL));
    TRY(clGetDeviceInfo(device, CL_DEVICE_IMAGE2D_MAX_WIDTH, sizeof width, &width, NULL));
    opencl->is_cpu = type & CL_DEVICE_TYPE_CPU;
    opencl->memory_bytes = (int64_t)memory;
    opencl->largest_buffer_bytes = (int64_t)buffer;
    opencl->largest_image_width = has_images ? (int64_t)width : 0;
    return true;
}

bool opencl_open(struct opencl *opencl, int index, struct device_info *info, struct error *error) {
    cl_device_id devices[MOST_DEVICES];
    if (index >= find_devices(devices))
        return fail(error, STATUS_DEVICE, "there is no OpenCL device %d", index);
    opencl->device = devices[index];
    cl_int result;
    opencl->context = clCreateContext(NULL, 1, &opencl->device, NULL, NULL, &result);
    if (!opencl_ok(result, "clCreateContext", error))
        return false;
    opencl->queue = clCreateCommandQueue(opencl->context, opencl->device, CL_QUEUE_PROFILING_ENABLE, &result);
    return opencl_ok(result, "clCreateCommandQueue", error) && get_name(opencl->device, info, error) &&
           read_limits(opencl, error);
}

void opencl_close(struct opencl *opencl) {
    if (opencl->queue)
        clReleaseCommandQueue(opencl->queue);
    if (opencl->context)
        clReleaseContext(opencl->context);
    *opencl = (struct opencl){0};
}
