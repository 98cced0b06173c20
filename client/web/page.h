/* The page's files, which are built into the program. */
#pragma once

#include <stddef.h>

struct page_file {
    const char *path, *type;
    const unsigned char *bytes;
    size_t size;
};

/* NULL if there is none at that path. */
const struct page_file *page_find(const char *path);
