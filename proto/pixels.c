#include "proto/pixels.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

const char *const pixel_type_names[] = {"float32", "float16", "uint16", "uint8", "uint32", NULL};

int pixel_type_from_name(const char *name) {
    int type = 0;
    while (type < PIXEL_TYPE_COUNT && strcmp(pixel_type_names[type], name) != 0)
        type++;
    return type;
}

static float half_to_float(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? ldexpf((float)fraction, -24)
                                       : ldexpf((float)(1024 + fraction), exponent - 25);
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
