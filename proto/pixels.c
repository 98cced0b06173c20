#include "proto/pixels.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#define HALF_NAN 0x7e00

const char *const pixel_type_names[] = {"float32", "float16", "uint16", "uint8", "uint32", NULL};

int pixel_type_from_name(const char *name) {
    int type = 0;
    while (type < PIXEL_TYPE_COUNT && strcmp(pixel_type_names[type], name) != 0)
        type++;
    return type;
}

static float half_to_float(uint16_t bits) {
    const uint32_t moved = (uint32_t)(bits & 0x7fff) << 13;
    float size;
    memcpy(&size, &moved, sizeof size);
    /* The product mends the exponent's bias, and so serves for subnormal numbers too. */
    size = (bits >> 10 & 31) < 31 ? size * 0x1p112F : bits & 1023 ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

void pixels_to_float(float *out, const void *pixels, int type, int64_t count) {
    typedef uint16_t __attribute__((aligned(1))) loose_uint16;
    typedef uint32_t __attribute__((aligned(1))) loose_uint32;
    switch (type) {
    case PIXEL_FLOAT32:
        memcpy(out, pixels, (size_t)count * sizeof *out);
        break;
    case PIXEL_FLOAT16:
        for (int64_t i = 0; i < count; i++)
            out[i] = half_to_float(((const loose_uint16 *)pixels)[i]);
        break;
    case PIXEL_UINT16:
        for (int64_t i = 0; i < count; i++)
            out[i] = ((const loose_uint16 *)pixels)[i];
        break;
    case PIXEL_UINT8:
        for (int64_t i = 0; i < count; i++)
            out[i] = ((const uint8_t *)pixels)[i];
        break;
    default:
        for (int64_t i = 0; i < count; i++)
            out[i] = (float)((const loose_uint32 *)pixels)[i];
    }
}

uint16_t float_to_half(float value) {
    const float size = fminf(65504.0F, fabsf(value));
    int exponent;
    frexpf(fmaxf(size, 0x1p-14F), &exponent);
    /* The leading one of the rounded significand carries into the exponent's field. */
    const int bits = (exponent + 13) * 1024 + (int)nearbyintf(ldexpf(size, 11 - exponent));
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

static float rounded(float value, float top) {
    value += 0.5F;
    return value > top ? top : value > 0 ? value : 0;
}

void pixels_from_float(void *out, const float *values, int type, int64_t count, float low, float scale) {
    if (type == PIXEL_FLOAT32)
        memcpy(out, values, (size_t)count * sizeof *values);
    for (int64_t i = 0; type == PIXEL_FLOAT16 && i < count; i++)
        ((uint16_t *)out)[i] = isnan(values[i]) ? HALF_NAN : float_to_half(values[i]);
    for (int64_t i = 0; type == PIXEL_UINT16 && i < count; i++)
        ((uint16_t *)out)[i] = (uint16_t)rounded((values[i] - low) * scale, UINT16_MAX);
    for (int64_t i = 0; type == PIXEL_UINT8 && i < count; i++)
        ((uint8_t *)out)[i] = (uint8_t)rounded((values[i] - low) * scale, UINT8_MAX);
}
