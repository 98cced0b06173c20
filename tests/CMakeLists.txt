pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
get_property(device_kinds GLOBAL PROPERTY TOMOD_DEVICE_KINDS)

# Every program named test-* is run by tests/test_programs.py. It exits with 77 to be skipped.
function(add_c_test name source)
  add_executable(test-${name} ${source})
  target_link_libraries(test-${name} PRIVATE PkgConfig::cmocka ${ARGN})
endfunction()

# A libFuzzer target, fuzz-NAME, built only where clang builds with -DTOMOD_FUZZ=ON. tests/fuzz/test_fuzz.py runs
# each, starting from the inputs in tests/fuzz/corpus/NAME.
function(add_fuzzer name source)
  if(TOMOD_FUZZ)
    add_executable(fuzz-${name} ${source})
    target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz-${name})
  else()
    # Never built, but clang-tidy reads its flags.
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${source})
    target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
  endif()
endfunction()
add_custom_target(fuzzers)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
