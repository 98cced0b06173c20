pkg_check_modules(libconfig REQUIRED IMPORTED_TARGET libconfig)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

file(GLOB parts CONFIGURE_DEPENDS */*.c)
add_library(server STATIC ../proto/keys.c config.c log.c server.c ${parts})
target_link_libraries(server PUBLIC proto PkgConfig::libconfig PkgConfig::systemd PkgConfig::zmq)

add_executable(tomod main.c)
target_link_libraries(tomod PRIVATE server)
