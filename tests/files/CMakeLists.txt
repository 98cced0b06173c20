add_fuzzer(numbers fuzz_numbers.c formats)
add_fuzzer(record fuzz_record.c formats)
add_fuzzer(tiff fuzz_tiff.c formats)
add_fuzzer(ini fuzz_ini.c formats)
