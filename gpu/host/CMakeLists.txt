add_library(host_stages STATIC convolve.c correct.c filter.c output.c)
target_link_libraries(host_stages PUBLIC maths OpenMP::OpenMP_C)

add_library(device_host STATIC arrays.c device.c feldkamp.c fourier.c joseph.c kernels_plain.c parallel.c spectra.c
                               walk.c)
target_link_libraries(device_host PUBLIC host_stages)
target_compile_options(device_host PRIVATE -ffp-contract=fast -Wno-psabi)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(device_host PRIVATE kernels_avx2.c kernels_avx512.c)
  set_source_files_properties(kernels_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(kernels_avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
endif()
add_worker(host)
