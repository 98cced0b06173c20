file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(workbench STATIC ${sources})
target_link_libraries(workbench PUBLIC batch)
