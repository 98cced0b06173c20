find_library(CIVETWEB_LIBRARY civetweb REQUIRED)

# Each of the pages' files becomes a row of the table in page.c.
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/page page/*)
foreach(name ${page_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND page_rows "PAGE_FILE(\"${name}\", ${bytes})\n")
endforeach()
file(CONFIGURE OUTPUT page.rows CONTENT "${page_rows}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(web STATIC ${sources})
target_include_directories(web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(web PUBLIC workbench PRIVATE ${CIVETWEB_LIBRARY} Threads::Threads)
target_link_libraries(tomoctl PRIVATE web)
