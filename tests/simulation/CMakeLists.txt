add_c_test(simulation "device.c;errand.c;test_simulation.c;world.c" server)
foreach(function copier_collect copier_submit link_post link_post_pixels worker_receive worker_send)
  target_link_options(test-simulation PRIVATE LINKER:--wrap=${function})
endforeach()
