# An OpenCL device runs the host's corrections.
list(REMOVE_ITEM device_kinds opencl)
foreach(kind ${device_kinds})
  add_c_test(corrections-${kind} test_corrections.c heat device_${kind})
  add_executable(bench-corrections-${kind} bench_corrections.c)
  target_link_libraries(bench-corrections-${kind} PRIVATE heat device_${kind})
endforeach()

add_executable(settings-page settings_page.c)
target_link_libraries(settings-page PRIVATE proto)

add_fuzzer(recipe fuzz_recipe.c proto)
