/* The host's device_algebra(). */
#ifndef GPU_HOST_ALGEBRA_H
#define GPU_HOST_ALGEBRA_H

void host_algebra_free(void);

#endif
