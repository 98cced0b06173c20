/* Copying pixels that this processor will not read again soon. */
#ifndef PROTO_BULK_COPY_H
#define PROTO_BULK_COPY_H

#include <stdint.h>

/* Like memcpy, but other threads are sure to see the bytes only after bulk_copy_finish. */
void bulk_copy(void *to, const void *from, int64_t bytes);
void bulk_copy_finish(void);

#endif
