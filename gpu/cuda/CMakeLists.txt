add_subdirectory(kernels)

add_library(device_cuda STATIC arrays.cu convert.cu correct.cu device.cu filter.cu import.cu passes.cu paused.cu pipeline.cu room.cu)
target_link_libraries(device_cuda PUBLIC cuda_kernels maths CUDA::cufft ${CMAKE_DL_LIBS})
add_worker(cuda)
