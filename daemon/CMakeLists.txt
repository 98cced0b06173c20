pkg_check_modules(libconfig REQUIRED IMPORTED_TARGET libconfig)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

add_library(scheduler STATIC scheduler.c)
target_link_libraries(scheduler PUBLIC proto)

add_library(
  server STATIC
  ../proto/keys.c
  access.c
  activation.c
  client.c
  config.c
  copier.c
  delivery.c
  devices.c
  dispatch.c
  door.c
  drain.c
  ingest.c
  job.c
  job_events.c
  job_inputs.c
  job_requests.c
  listen.c
  log.c
  pool.c
  request.c
  ring.c
  scan.c
  scan_memory.c
  scan_requests.c
  server.c
  service.c
  session_requests.c
  snapshot.c
  stack.c
  status.c
  view.c
  view_plan.c
  view_requests.c
  watch.c
  worker.c)
target_link_libraries(server PUBLIC recipe scheduler PkgConfig::libconfig PkgConfig::systemd PkgConfig::zmq)

add_executable(tomod main.c)
target_link_libraries(tomod PRIVATE server)
