add_fuzzer(table fuzz_table.c batch)
