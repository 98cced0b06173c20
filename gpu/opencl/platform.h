/* Finding an OpenCL device, and what the rest of the worker needs of it. */
#pragma once

#include <CL/cl.h>

#include "gpu/device.h"

struct opencl {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue; /* in order, with profiling */
    bool is_cpu;
    int64_t memory_bytes, largest_buffer_bytes;
    int64_t largest_image_width; /* 0 without images */
};

bool opencl_ok(cl_int result, const char *call, struct error *error);

/* In a function that returns bool and has an `error`. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        if (!opencl_ok((call), #call, error))                                                                \
            return false;                                                                                    \
    } while (0)

/* Devices are numbered across all platforms, GPUs first. Call opencl_close even after a failure. */
bool opencl_open(struct opencl *opencl, int index, struct device_info *info, struct error *error);
void opencl_close(struct opencl *opencl);
