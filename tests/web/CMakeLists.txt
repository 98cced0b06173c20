add_fuzzer(web fuzz_web.c web)
