/* The GPU's bus, with pinned memory. Prints one JSON object of GB/s. */
#include <chrono>
#include <cstdio>
#include <cuda_runtime.h>

int main() {
    constexpr size_t BYTES = 512 << 20;
    constexpr int COPIES = 8;
    char *host, *d_memory;
    cudaStream_t up, down;
    if (cudaMallocHost(&host, 2 * BYTES) || cudaMalloc(&d_memory, 2 * BYTES) || cudaStreamCreate(&up) ||
        cudaStreamCreate(&down))
        return 1;
    const auto rate = [&](bool uploads, bool downloads) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < COPIES; i++) {
            if (uploads)
                cudaMemcpyAsync(d_memory, host, BYTES, cudaMemcpyHostToDevice, up);
            if (downloads)
                cudaMemcpyAsync(host + BYTES, d_memory + BYTES, BYTES, cudaMemcpyDeviceToHost, down);
        }
        cudaDeviceSynchronize();
        return 1e-9 * COPIES * BYTES /
               std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    rate(true, true);
    const double to_gpu = rate(true, false), from_gpu = rate(false, true), both = rate(true, true);
    printf("{\"PCIe, up\": %.1f, \"PCIe, down\": %.1f, \"PCIe, each way at once\": %.1f}\n", to_gpu, from_gpu,
           both);
    return cudaGetLastError() != cudaSuccess;
}
