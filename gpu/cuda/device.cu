/* A CUDA GPU as a device: opening it, and its memory. */
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/stages.cuh"

gpu_state gpu;

namespace {

constexpr int64_t MOST_DEFAULT_BYTES = 32 * GIB;
/* Of the memory allowed, this is left for the context, cuFFT and the small buffers. */
constexpr int64_t RESERVED_BYTES = 1 * GIB;

kernel_info infos[MAX_KERNELS];

bool allocate(int64_t allowed_bytes, device_info *info, struct error *error) {
    size_t free_bytes, total_bytes;
    TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    const int64_t bytes = allowed_bytes > 0 ? allowed_bytes - RESERVED_BYTES
                                            : min64((int64_t)free_bytes / 2, MOST_DEFAULT_BYTES);
    if (bytes > (int64_t)free_bytes)
        return fail(error, STATUS_NO_MEMORY, "gpu_memory is %s, but the GPU has %s free",
                    bytes_text(allowed_bytes).text, bytes_text((int64_t)free_bytes).text);
    const int64_t part = bytes / 40 / ALIGNMENT * ALIGNMENT;
    gpu.room = {5 * part, 14 * part, 8 * part};
    char *d_memory;
    TRY(cudaMalloc(&d_memory, bytes));
    gpu.d_work = d_memory + 2 * (gpu.room.input_bytes + gpu.room.output_bytes);
    for (int i = 0; i < 2; i++) {
        gpu.d_inputs[i] = d_memory + i * gpu.room.input_bytes;
        gpu.d_outputs[i] = d_memory + 2 * gpu.room.input_bytes + i * gpu.room.output_bytes;
    }
    for (task &task : gpu.tasks) {
        TRY(cudaMallocHost(&task.pinned, sizeof(parameters)));
        TRY(cudaMalloc(&task.d_parameters, sizeof(parameters)));
        for (cudaEvent_t &event : task.events)
            TRY(cudaEventCreate(&event));
    }
    info->memory_bytes = bytes + RESERVED_BYTES;
    return true;
}

} // namespace

bool device_list(FILE *out, struct error *error) {
    int count;
    TRY(cudaGetDeviceCount(&count));
    for (int index = 0; index < count; index++) {
        cudaDeviceProp device;
        TRY(cudaGetDeviceProperties(&device, index));
        fprintf(out, "%d GPU", index); /* as nvidia-smi spells it */
        for (int i = 0; i < 16; i++)
            fprintf(out, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                    (unsigned char)device.uuid.bytes[i]);
        fputc('\n', out);
    }
    return true;
}

bool device_open(const device_config *config, device_info *info, struct error *error) {
    cudaDeviceProp device;
    TRY(cudaSetDevice(config->index));
    TRY(cudaGetDeviceProperties(&device, config->index));
    for (int i = 0; i < cuda_kernel_count; i++) {
        infos[i] = cuda_kernels[i]->info;
        infos[i].missing = cuda_kernels[i]->missing ? cuda_kernels[i]->missing(device) : nullptr;
    }
    *info = {};
    snprintf(info->model, sizeof info->model, "%.127s", device.name);
    snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.0", device.pciDomainID,
             device.pciBusID, device.pciDeviceID);
    info->depth = DEPTH;
    info->trial_columns = 1024;
    for (cudaStream_t *stream : {&gpu.upload, &gpu.compute, &gpu.download})
        TRY(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    return filter_open(gpu.compute, error) && allocate(config->memory_bytes, info, error);
}

void device_close() {
    filter_close();
    free(gpu.spectrum.gains);
    gpu = {};
    cudaDeviceReset();
}

int device_kernels(const kernel_info **list) {
    *list = infos;
    return cuda_kernel_count;
}

int64_t device_slab_limit(const recipe *recipe, int kernel) {
    return room_for_slices(gpu.room, *recipe, kernel);
}
