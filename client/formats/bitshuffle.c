#include "client/formats/bitshuffle.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* Swaps the off-diagonal squares of side `step` in a matrix of 8 x 8 bits. */
INLINE void swap_squares(uint8_t rows[8], int step, uint8_t mask) {
    UNROLLED
    for (int i = 0; i < 8; i++)
        if (!(i & step)) {
            const uint8_t change = (uint8_t)((rows[i] >> step ^ rows[i + step]) & mask);
            rows[i + step] ^= change;
            rows[i] ^= (uint8_t)(change << step);
        }
}

INLINE void transpose(uint8_t rows[8]) {
    swap_squares(rows, 4, 0x0f);
    swap_squares(rows, 2, 0x33);
    swap_squares(rows, 1, 0x55);
}

void bit_shuffle(uint8_t *planes, const uint8_t *pixels, size_t count, int element) {
    for (size_t group = 0; group < count / 8; group++)
        for (int byte = 0; byte < element; byte++) {
            uint8_t rows[8];
            for (int i = 0; i < 8; i++)
                rows[i] = pixels[(8 * group + i) * element + byte];
            transpose(rows);
            for (int i = 0; i < 8; i++)
                planes[(8 * byte + i) * (count / 8) + group] = rows[i];
        }
}

/* With a constant `element`, the compiler does a vector of groups at once. */
INLINE void unshuffle(uint8_t *restrict pixels, const uint8_t *restrict planes, size_t groups, int element) {
    for (size_t group = 0; group < groups; group++) {
        UNROLLED
        for (int byte = 0; byte < element; byte++) {
            uint8_t rows[8];
            UNROLLED
            for (int i = 0; i < 8; i++)
                rows[i] = planes[(8 * byte + i) * groups + group];
            transpose(rows);
            UNROLLED
            for (int i = 0; i < 8; i++)
                pixels[(8 * group + i) * element + byte] = rows[i];
        }
    }
}

void bit_unshuffle(uint8_t *pixels, const uint8_t *planes, size_t count, int element) {
    if (element == 1)
        unshuffle(pixels, planes, count / 8, 1);
    else if (element == 2)
        unshuffle(pixels, planes, count / 8, 2);
    else
        unshuffle(pixels, planes, count / 8, 4);
}
