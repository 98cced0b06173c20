# `cpack` makes a Debian package of each component.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tomod project")
set(CPACK_SET_DESTDIR ON) # so that files can go to /etc
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

function(add_package component name depends description)
  string(TOUPPER ${component} component)
  set(CPACK_DEBIAN_${component}_PACKAGE_NAME ${name} PARENT_SCOPE)
  set(CPACK_DEBIAN_${component}_PACKAGE_DEPENDS "${depends}" PARENT_SCOPE)
  set(CPACK_DEBIAN_${component}_DESCRIPTION ${description} PARENT_SCOPE)
endfunction()

set(same "(= ${PROJECT_VERSION})")
add_package(library libtomod1 "" "The client library.")
add_package(development libtomod-dev "libtomod1 ${same}, libzmq3-dev, libjansson-dev"
            "The client library's header, static form, and pkg-config and CMake files.")
add_package(tools tomoctl "libtomod1 ${same}" "The command line.")
add_package(daemon tomod "tomoctl ${same}, systemd | systemd-sysusers"
            "The daemon, its systemd units, and the worker for the host's cores.")
foreach(kind ${gpu_kinds})
  add_package(${kind} tomod-${kind} "tomod ${same}" "The worker for ${kind} devices.")
endforeach()

set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # and with it, the calls to ldconfig
set(CPACK_DEBIAN_TOOLS_PACKAGE_RECOMMENDS "bitshuffle, hdf5-filter-plugin")
file(GLOB CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/*)
# cuFFT comes from packages of several names, or from none. It is a dependency only if a package owns the build's.
set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS
    "libcufft-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}, nvidia-modprobe")
include(CPack)
