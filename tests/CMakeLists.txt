pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
get_property(device_kinds GLOBAL PROPERTY TOMOD_DEVICE_KINDS)

# Every program named test-* is run by tests/test_programs.py. It exits with 77 to be skipped.
function(add_c_test name source)
  add_executable(test-${name} ${source})
  target_link_libraries(test-${name} PRIVATE PkgConfig::cmocka ${ARGN})
endfunction()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
