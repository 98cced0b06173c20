/* A picture as it is served: a line of JSON, then 16-bit pixels. It never changes. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <stdint.h>

struct print {
    atomic_int holders;
    int64_t serial;
    size_t size;
    char bytes[];
};

/* Takes the header, and adds the range of the values. One that is not finite shows as the lowest. NULL if
 * memory ran out. */
struct print *print_make(json_t *header, const float *values, size_t count);
void print_release(struct print *print); /* accepts NULL */
