# What the Python package carries: libtomod, the daemon and its workers, and tomoctl if the libraries for
# files are there. pip runs this.
find_package(PkgConfig)
find_package(OpenMP COMPONENTS C)
if(PkgConfig_FOUND)
  pkg_check_modules(needed jansson libzmq libconfig libsystemd)
endif()
if(NOT needed_FOUND OR NOT OpenMP_C_FOUND)
  message(
    FATAL_ERROR
      "Building tomod needs pkg-config, a C compiler with OpenMP, and the headers of libzmq, jansson, libconfig "
      "and libsystemd. Install a wheel instead, or on Debian and Ubuntu:\n"
      "  sudo apt-get install build-essential pkg-config libzmq3-dev libjansson-dev libconfig-dev libsystemd-dev")
endif()

pkg_search_module(any_hdf5 QUIET hdf5-serial hdf5)
pkg_check_modules(for_files QUIET libtiff-4 libpng liblz4 libzstd libdeflate blosc libcbor)
find_library(CIVETWEB_LIBRARY civetweb)
find_library(CSV_LIBRARY csv)
if(any_hdf5_FOUND AND for_files_FOUND AND CIVETWEB_LIBRARY AND CSV_LIBRARY)
  set(files_found ON)
endif()
option(TOMOD_FILES "Carry tomoctl, for recon_file" ${files_found})

function(add_wheel_contents)
  set(carried libtomod tomod tomod-worker-host)
  add_subdirectory(gpu EXCLUDE_FROM_ALL)
  add_subdirectory(daemon EXCLUDE_FROM_ALL)
  if(TOMOD_FILES)
    add_subdirectory(client EXCLUDE_FROM_ALL)
    set_property(TARGET tomoctl PROPERTY INSTALL_RPATH $ORIGIN)
    list(APPEND carried tomoctl)
  else()
    add_subdirectory(client/lib EXCLUDE_FROM_ALL)
  endif()
  if(TOMOD_CUDA)
    # cuFFT comes from NVIDIA's package for CUDA 13 or 12, or else from the toolkit that built this.
    set_property(TARGET tomod-worker-cuda PROPERTY INSTALL_RPATH $ORIGIN/../../nvidia/cu13/lib
                                                   $ORIGIN/../../nvidia/cufft/lib ${CUDAToolkit_LIBRARY_DIR})
    list(APPEND carried tomod-worker-cuda)
  endif()
  add_custom_target(bundle ALL DEPENDS ${carried})
  set_property(TARGET libtomod PROPERTY VERSION) # a wheel cannot hold the links
  set_property(TARGET libtomod PROPERTY SOVERSION)
  install(TARGETS ${carried} DESTINATION tomod/bundle)
endfunction()
