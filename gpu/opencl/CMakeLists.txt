find_package(OpenCL 1.2)
if(NOT OpenCL_FOUND)
  message(STATUS "OpenCL is not installed, so tomod-worker-opencl is left out")
  return()
endif()

# The driver compiles the kernels when the worker starts, from a copy of their source in the program.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS backproject.cl)
file(READ backproject.cl source HEX)
string(REGEX REPLACE "(..)" "0x\\1," source ${source})
file(CONFIGURE OUTPUT source.c CONTENT "const unsigned char opencl_source[] = {${source} 0};\n")

add_library(device_opencl STATIC backproject.c device.c platform.c ${CMAKE_CURRENT_BINARY_DIR}/source.c)
target_link_libraries(device_opencl PUBLIC host_stages OpenCL::OpenCL)
target_compile_definitions(device_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
add_worker(opencl)
