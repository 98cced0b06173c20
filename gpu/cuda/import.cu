/* A client's memory on this GPU. It comes as a descriptor, so nobody can name another's, and the driver keeps
 * it for as long as either side has it. */
#include <cuda.h>
#include <dlfcn.h>

#include "gpu/cuda/stages.cuh"

/* The worker must start without a driver, to say that there is none. The runtime has loaded it by now. */
#define DRIVER(function) ((decltype(&function))dlsym(driver(), #function))

namespace {

void *driver() {
    static void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return library;
}

CUresult map(CUmemGenericAllocationHandle handle, int64_t bytes, CUdeviceptr address) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cudaGetDevice(&access.location.id);
    CUresult result = DRIVER(cuMemMap)(address, bytes, 0, handle, 0);
    if (result == CUDA_SUCCESS &&
        (result = DRIVER(cuMemSetAccess)(address, bytes, &access, 1)) != CUDA_SUCCESS)
        DRIVER(cuMemUnmap)(address, bytes);
    return result;
}

} // namespace

bool cuda_import(int fd, int64_t bytes, char **base, struct error *error) {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = 0;
    CUresult result = DRIVER(cuMemImportFromShareableHandle)(&handle, (void *)(intptr_t)fd,
                                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result == CUDA_SUCCESS) {
        result = DRIVER(cuMemAddressReserve)(&address, bytes, 0, 0, 0);
        if (result == CUDA_SUCCESS && (result = map(handle, bytes, address)) != CUDA_SUCCESS)
            DRIVER(cuMemAddressFree)(address, bytes);
        DRIVER(cuMemRelease)(handle);
    }
    *base = (char *)address;
    const char *reason = "an unknown error";
    DRIVER(cuGetErrorString)(result, &reason);
    return result == CUDA_SUCCESS ||
           fail(error, STATUS_INVALID, "the descriptor is not %s from cuMemCreate on this GPU: %s",
                bytes_text(bytes).text, reason);
}

void cuda_release(char *base, int64_t bytes) {
    DRIVER(cuMemUnmap)((CUdeviceptr)base, bytes);
    DRIVER(cuMemAddressFree)((CUdeviceptr)base, bytes);
}
