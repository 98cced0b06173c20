add_library(hopper OBJECT wgmma.cu)
set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)

add_library(cuda_kernels STATIC classic.cu cone.cu fourier.cu gather.cu joseph.cu layers.cu mma.cu pack.cu poses.cu
                                spectra.cu table.cu texture.cu walk.cu)
# An exact division has a branch, which would hold up the fetches after it.
set_source_files_properties(gather.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)
set_source_files_properties(cone.cu poses.cu spectra.cu walk.cu PROPERTIES COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false")
target_link_libraries(cuda_kernels PUBLIC hopper maths CUDA::cufft)
