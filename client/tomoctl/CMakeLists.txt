file(GLOB sources CONFIGURE_DEPENDS *.c ../recon/*.c)
add_executable(tomoctl ${sources})
target_link_libraries(tomoctl PRIVATE formats libtomod phantom PkgConfig::zmq)
