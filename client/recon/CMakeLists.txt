file(GLOB sources CONFIGURE_DEPENDS *.c ../volumes/*.c)
add_library(recon STATIC ${sources})
target_link_libraries(recon PUBLIC formats libtomod)
