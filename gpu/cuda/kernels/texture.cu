#include "gpu/cuda/kernels/table.cuh"

bool texture_make(void *d_texels, filtered_format format, int width, int height, int pitch_texels,
                  texture_list *textures, cudaTextureObject_t *texture, struct error *error) {
    const int bits = format.half ? 16 : 32;
    const auto channel = [&](int lane) { return lane < format.lanes ? bits : 0; };
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {d_texels,
                            {channel(0), channel(1), channel(2), channel(3), cudaChannelFormatKindFloat},
                            (size_t)width,
                            (size_t)height,
                            (size_t)pitch_texels * format.lanes * bits / 8};
    cudaTextureDesc sampling = {};
    sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeBorder;
    sampling.filterMode = cudaFilterModeLinear;
    TRY(cudaCreateTextureObject(texture, &resource, &sampling, nullptr));
    textures->objects[textures->count++] = *texture;
    return true;
}

void textures_destroy(texture_list *textures) {
    while (textures->count > 0)
        cudaDestroyTextureObject(textures->objects[--textures->count]);
}
