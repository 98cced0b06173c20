add_library(
  libtomod_objects OBJECT
  ../../proto/keys.c
  calibration.c
  client.c
  connect.c
  gpu_memory.c
  job.c
  link.c
  options.c
  parcel.c
  look.c
  plan.c
  private_daemon.c
  projector.c
  reconnect.c
  ring.c
  scan.c
  slice.c
  view.c
  watch.c)
target_link_libraries(libtomod_objects PUBLIC proto PkgConfig::zmq)

add_library(libtomod SHARED)
target_link_libraries(libtomod PRIVATE libtomod_objects)
target_link_options(libtomod PRIVATE LINKER:--as-needed)
set_target_properties(libtomod PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# One object whose internal names are local, so that they cannot clash with a program's own.
add_custom_command(
  OUTPUT tomod.o
  COMMAND ${CMAKE_LINKER} -r -o tomod.o $<TARGET_OBJECTS:libtomod_objects> $<TARGET_FILE:proto>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden tomod.o
  DEPENDS libtomod_objects $<TARGET_OBJECTS:libtomod_objects> proto
  COMMAND_EXPAND_LISTS)
add_library(libtomod_static STATIC tomod.o)
target_link_libraries(libtomod_static INTERFACE "$<BUILD_INTERFACE:PkgConfig::zmq;PkgConfig::jansson>"
                                                "$<INSTALL_INTERFACE:zmq;jansson>" -pthread m)

foreach(library libtomod libtomod_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tomod LINKER_LANGUAGE C
                                              ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()
