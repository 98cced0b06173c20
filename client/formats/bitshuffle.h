/* Between pixels and bit planes. Plane 8j + b holds bit b of byte j of every pixel, pixel i at bit i % 8 of
 * the plane's byte i / 8. `count` pixels, a multiple of 8, have `element` bytes each: 1, 2 or 4. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void bit_shuffle(uint8_t *planes, const uint8_t *pixels, size_t count, int element);
void bit_unshuffle(uint8_t *pixels, const uint8_t *planes, size_t count, int element);
