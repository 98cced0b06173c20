# What the daemon shares with the workers.
add_library(recipe STATIC cone_plan.c corrections.c projection.c recipe.c views.c)
target_link_libraries(recipe PUBLIC proto)

add_library(maths STATIC center.c fft.c filter.c mirror.c quartets.c rebin.c reference.c slab.c)
target_link_libraries(maths PUBLIC recipe)

# These call a device, which the program that links them provides.
add_library(heat OBJECT heat.c solver.c trial.c)
target_link_libraries(heat PUBLIC maths)
add_library(worker OBJECT tasks.c worker.c)
target_link_libraries(worker PUBLIC maths)

function(add_worker kind)
  add_executable(tomod-worker-${kind})
  target_link_libraries(tomod-worker-${kind} PRIVATE worker heat device_${kind})
  set_property(GLOBAL APPEND PROPERTY TOMOD_DEVICE_KINDS ${kind})
endfunction()

add_subdirectory(host)
if(TOMOD_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(opencl)
add_subdirectory(live)
