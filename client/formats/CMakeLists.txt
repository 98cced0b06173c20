pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET GLOBAL hdf5-serial hdf5)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(blosc REQUIRED IMPORTED_TARGET blosc)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(formats STATIC ${sources})
target_link_libraries(formats PUBLIC proto PRIVATE PkgConfig::hdf5 PkgConfig::tiff PkgConfig::png PkgConfig::lz4
                                                   PkgConfig::zstd PkgConfig::deflate PkgConfig::blosc m)
