pkg_check_modules(cbor REQUIRED IMPORTED_TARGET libcbor)

add_library(frames STATIC cbor_json.c dectris.c frame.c json_header.c loose_json.c mean.c name.c profile.c sieve.c)
target_link_libraries(frames PUBLIC formats PkgConfig::cbor)

add_library(cutter STATIC cutter/cutter.c cutter/judge.c cutter/origin.c cutter/run.c cutter/sequence.c cutter/track.c)
target_link_libraries(cutter PUBLIC frames)

add_library(feed STATIC control.c cut_flats.c cut_losses.c cut_plan.c cuts.c endpoints.c feed.c impersonate.c journal.c
                        lane.c memo.c outlet.c player.c receiver.c rolling.c takes.c)
target_link_libraries(feed PUBLIC cutter frames formats libtomod PkgConfig::zmq Threads::Threads)
target_link_libraries(tomoctl PRIVATE feed)
