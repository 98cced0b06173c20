# Installs libtomod, with its header and its pkg-config and CMake files.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tomod)
set_target_properties(libtomod PROPERTIES EXPORT_NAME tomod)
set_target_properties(libtomod_static PROPERTIES EXPORT_NAME tomod_static)
install(
  TARGETS libtomod libtomod_static
  EXPORT tomod
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development
  INCLUDES
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tomod NAMESPACE tomod:: FILE tomod-config.cmake DESTINATION ${package_folder} COMPONENT development)
write_basic_package_version_file(tomod-config-version.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(etc/packaging/tomod.pc.in tomod.pc @ONLY)

install(FILES client/lib/tomod.h TYPE INCLUDE COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/tomod-config-version.cmake DESTINATION ${package_folder} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/tomod.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
install(DIRECTORY client/examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT development FILES_MATCHING PATTERN *.c)
