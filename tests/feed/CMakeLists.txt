add_fuzzer(feed-frame fuzz_frame.c frames)
add_fuzzer(feed-compression fuzz_compression.c frames)
add_executable(decode-recording decode_recording.c)
target_link_libraries(decode-recording PRIVATE frames)
