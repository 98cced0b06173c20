find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(batch STATIC ${sources})
target_link_libraries(batch PUBLIC recon PRIVATE PkgConfig::hdf5 ${CSV_LIBRARY} resolv)
