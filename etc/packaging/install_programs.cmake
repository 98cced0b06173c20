# Installs the programs, their man pages, and the service's files. The installed tree may be moved.
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# Programs are built with the paths that they are installed with. CMake would otherwise keep room for those with
# empty entries, each of which stands for the working folder.
set(final_paths BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(tomoctl PROPERTIES ${final_paths} INSTALL_RPATH "$ORIGIN/${lib_from_bin};$ORIGIN/../lib")
install(TARGETS tomoctl COMPONENT tools)
install(TARGETS tomod tomod-worker-host COMPONENT daemon)
install(PROGRAMS etc/tomod-nvidia-nodes TYPE BIN COMPONENT daemon)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT daemon)

# A component for each other kind of device, so that the daemon needs none of their libraries.
get_property(gpu_kinds GLOBAL PROPERTY TOMOD_DEVICE_KINDS)
list(REMOVE_ITEM gpu_kinds host)
foreach(kind ${gpu_kinds})
  install(TARGETS tomod-worker-${kind} COMPONENT ${kind})
endforeach()
if(TOMOD_CUDA)
  set_target_properties(tomod-worker-cuda PROPERTIES ${final_paths} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()

function(add_manual program section component summary)
  set(page ${PROJECT_BINARY_DIR}/${program}.${section})
  set(script ${PROJECT_SOURCE_DIR}/etc/packaging/manual.sh)
  set(ending ${PROJECT_SOURCE_DIR}/etc/packaging/${program}.${section}.end)
  add_custom_command(
    OUTPUT ${page}
    COMMAND sh ${script} $<TARGET_FILE:${program}> ${section} ${summary} ${ending} ${page}
    DEPENDS ${program} ${script} ${ending}
    VERBATIM)
  add_custom_target(manual-${program} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${component})
endfunction()
if(NOT TOMOD_SANITIZE) # what a sanitizer finds is for the tests to report, not the build
  add_manual(tomod 8 daemon "tomographic reconstruction as a service")
  add_manual(tomoctl 1 tools "reconstruct tomography scans, and work with the tomod daemon")
  set(completion ${PROJECT_BINARY_DIR}/tomoctl.bash)
  add_custom_command(OUTPUT ${completion} COMMAND tomoctl --completion > ${completion} DEPENDS tomoctl)
  add_custom_target(completion ALL DEPENDS ${completion})
  install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME tomoctl COMPONENT tools)
endif()

# `cmake --install --prefix` and CPack choose the prefix late, so these files get their paths then.
install(CODE "set(bindir [[${CMAKE_INSTALL_BINDIR}]])
  set(source [[${PROJECT_SOURCE_DIR}]])
  set(scratch [[${PROJECT_BINARY_DIR}/service-files]])
  include([[${CMAKE_CURRENT_LIST_DIR}/install_service.cmake]])" COMPONENT daemon)
install(FILES etc/tomod.sysusers DESTINATION lib/sysusers.d RENAME tomod.conf COMPONENT daemon)
