/* Memory that only grows, so that the steady state allocates nothing. It starts zeroed. */
#pragma once

#include <stdlib.h>

#include "proto/fields.h"

struct scratch {
    void *memory;
    int64_t bytes;
};

static inline bool scratch_reserve(struct scratch *scratch, int64_t bytes, struct error *error) {
    if (scratch->memory && bytes <= scratch->bytes)
        return true;
    free(scratch->memory);
    scratch->memory = calloc(1, (size_t)max64(1, bytes));
    scratch->bytes = scratch->memory ? bytes : 0;
    return scratch->memory ||
           fail(error, STATUS_NO_MEMORY, "the worker cannot get %s", bytes_text(bytes).text);
}

static inline void scratch_free(struct scratch *scratch) {
    free(scratch->memory);
    *scratch = (struct scratch){0};
}
