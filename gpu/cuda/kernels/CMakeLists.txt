add_library(hopper OBJECT wgmma.cu)
set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)

add_library(cuda_kernels STATIC classic.cu cone.cu joseph.cu mma.cu pack.cu table.cu texture.cu)
target_link_libraries(cuda_kernels PUBLIC hopper maths)
