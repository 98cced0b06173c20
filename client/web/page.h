/* The pages' files, which are built into the program. */
#pragma once

#include <stddef.h>

struct page_file {
    const char *name;
    const unsigned char *bytes;
    size_t size;
};

/* NULL if there is none at that path. */
const struct page_file *page_find(const char *path);
const char *page_type(const struct page_file *file);
