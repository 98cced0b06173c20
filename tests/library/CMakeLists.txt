add_c_test(library test_library.c libtomod m)
