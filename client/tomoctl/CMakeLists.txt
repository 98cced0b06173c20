add_executable(
  tomoctl
  command.c
  crew.c
  download.c
  main.c
  phantom.c
  progress.c
  recon.c
  status.c
  upload.c)
target_link_libraries(tomoctl PRIVATE formats libtomod phantom)
