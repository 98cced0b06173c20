pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET hdf5-serial hdf5)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)

add_library(
  formats STATIC
  angles.c
  draft.c
  file_io.c
  hdf5_sink.c
  hdf5_source.c
  hdf5_util.c
  png_sink.c
  scan_file.c
  sink.c
  source.c
  tiff_sink.c)
target_link_libraries(formats PUBLIC proto PRIVATE PkgConfig::hdf5 PkgConfig::tiff PkgConfig::png)
