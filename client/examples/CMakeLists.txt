# One against each form of the library.
add_executable(example-feed feed.c)
target_link_libraries(example-feed PRIVATE libtomod m)
add_executable(example-read read.c)
target_link_libraries(example-read PRIVATE libtomod_static)
