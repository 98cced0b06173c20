# Each release's client includes the header beside it, and runs with today's library.
file(GLOB clients CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */client.c)
foreach(client ${clients})
  cmake_path(GET client PARENT_PATH release)
  add_executable(client-${release} ${client})
  target_link_libraries(client-${release} PRIVATE libtomod m)
endforeach()
