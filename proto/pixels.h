/* The types that pixels and voxels travel in, always little-endian. */
#pragma once

#include <stdint.h>

/* The numbers are those of tomod_type in the public header. */
enum pixel_type { PIXEL_FLOAT32, PIXEL_FLOAT16, PIXEL_UINT16, PIXEL_UINT8, PIXEL_UINT32, PIXEL_TYPE_COUNT };

/* Ends with NULL. */
extern const char *const pixel_type_names[];
/* PIXEL_TYPE_COUNT if there is no such type. */
int pixel_type_from_name(const char *name);

static inline int64_t pixel_bytes(int type) {
    return type == PIXEL_UINT8 ? 1 : type == PIXEL_UINT16 || type == PIXEL_FLOAT16 ? 2 : 4;
}

/* Widens `count` pixels, which need not be aligned. */
void pixels_to_float(float *out, const void *pixels, int type, int64_t count);
/* The largest that is finite stands for any larger. */
uint16_t float_to_half(float value);
/* To a type of voxels. An integer is (value - low) * scale, rounded and clipped. */
void pixels_from_float(void *out, const float *values, int type, int64_t count, float low, float scale);

/* Of a type of voxels; 0 for floats. */
static inline double pixel_largest(int type) {
    return type == PIXEL_UINT8 ? UINT8_MAX : type == PIXEL_UINT16 ? UINT16_MAX : 0;
}
