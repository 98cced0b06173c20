add_executable(tomoctl
  axis.c center.c command.c cone.c crew.c download.c feed.c input.c keygen.c main.c phantom.c progress.c
  project.c recon.c replay.c save.c sender.c status.c sweep.c upload.c web.c)
target_link_libraries(tomoctl PRIVATE formats libtomod phantom PkgConfig::zmq)
