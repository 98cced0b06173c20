foreach(kind ${device_kinds})
  add_executable(bench-corrections-${kind} bench_corrections.c)
  target_link_libraries(bench-corrections-${kind} PRIVATE heat device_${kind})
endforeach()

add_executable(settings-page settings_page.c)
target_link_libraries(settings-page PRIVATE proto)

add_fuzzer(recipe fuzz_recipe.c recipe)
