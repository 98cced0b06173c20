file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tomoctl ${sources})
target_link_libraries(tomoctl PRIVATE batch phantom PkgConfig::zmq)
