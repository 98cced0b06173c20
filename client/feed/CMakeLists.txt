pkg_check_modules(cbor REQUIRED IMPORTED_TARGET libcbor)

add_library(frames STATIC cbor_json.c dectris.c frame.c json_header.c mean.c name.c sequence.c sieve.c)
target_link_libraries(frames PUBLIC formats PkgConfig::cbor)

add_library(feed STATIC control.c cutter.c endpoints.c feed.c impersonate.c journal.c lane.c outlet.c player.c
                        receiver.c rolling.c run.c takes.c)
target_link_libraries(feed PUBLIC frames formats libtomod PkgConfig::zmq Threads::Threads)
target_link_libraries(tomoctl PRIVATE feed)
