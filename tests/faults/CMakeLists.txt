# Workers that fail on demand, for a daemon with worker_directory = bin/sabotaged.
foreach(kind host cuda)
  if(kind IN_LIST device_kinds)
    add_executable(sabotaged-${kind} saboteur.c)
    target_link_libraries(sabotaged-${kind} PRIVATE worker heat device_${kind})
    target_link_options(sabotaged-${kind} PRIVATE LINKER:--wrap=run_begin,--wrap=run_poll,--wrap=store_draw)
    set_target_properties(sabotaged-${kind} PROPERTIES OUTPUT_NAME tomod-worker-${kind}
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sabotaged)
  endif()
endforeach()
if(TOMOD_CUDA)
  target_sources(sabotaged-cuda PRIVATE illegal_address.cu)
endif()

add_executable(soak soak.c)
target_link_libraries(soak PRIVATE libtomod)
