add_library(maths STATIC center/center.c center/mirror.c center/rebin.c filter.c fourier/fft.c fourier/gridding.c
                         quartets.c rays.c slab.c worker/ray_reference.c worker/reference.c)
target_link_libraries(maths PUBLIC proto)

# These call a device, which the program that links them provides.
file(GLOB methods CONFIGURE_DEPENDS methods/*.c)
add_library(heat OBJECT ${methods} worker/heat.c worker/offer.c worker/projector_trial.c worker/trial.c)
target_link_libraries(heat PUBLIC maths)
add_library(worker OBJECT worker/calibration.c worker/main.c worker/slab_look.c worker/staging.c worker/tasks.c)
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
