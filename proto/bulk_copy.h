/* Copying pixels that this processor will not read again soon. */
#pragma once

#include <stdint.h>

/* Like memcpy, but other threads are sure to see the bytes only after bulk_copy_finish. */
void bulk_copy(void *to, const void *from, int64_t bytes);
void bulk_copy_finish(void);
