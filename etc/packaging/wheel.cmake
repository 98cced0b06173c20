# What the Python package carries: libtomod, the daemon and the worker for the host's cores. pip runs this.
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

function(add_wheel_contents)
  add_subdirectory(gpu EXCLUDE_FROM_ALL)
  add_subdirectory(daemon EXCLUDE_FROM_ALL)
  add_subdirectory(client/lib EXCLUDE_FROM_ALL)
  add_custom_target(bundle ALL DEPENDS libtomod tomod tomod-worker-host)
  set_property(TARGET libtomod PROPERTY VERSION) # a wheel cannot hold the links
  set_property(TARGET libtomod PROPERTY SOVERSION)
  install(TARGETS libtomod tomod tomod-worker-host DESTINATION tomod/bundle)
endfunction()
