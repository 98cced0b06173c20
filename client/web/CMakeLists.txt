find_library(CIVETWEB_LIBRARY civetweb REQUIRED)

# Each of the page's files becomes a list of bytes, which page.c includes.
foreach(name icon.svg index.html style.css contrast.js main.js pane.js tables.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  file(CONFIGURE OUTPUT ${name}.bytes CONTENT "${bytes}\n")
endforeach()

add_library(web STATIC board.c controls.c guard.c hang_up.c http.c metrics.c page.c relay.c)
target_include_directories(web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(web PUBLIC libtomod proto PRIVATE ${CIVETWEB_LIBRARY} Threads::Threads)
target_link_libraries(tomoctl PRIVATE web)
