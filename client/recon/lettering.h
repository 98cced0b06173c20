/* Labels in pictures, in a dot font that has what settings are spelled with. */
#pragma once

#include <stdint.h>

/* In dots, with the space between letters. */
#define LETTER_WIDTH 6
#define LETTER_HEIGHT 9

/* A dot is `dot` pixels each way. `corner` is the top left pixel, and `pitch` leads to the next row. */
void lettering_draw(const char *text, int64_t dot, float ink, float *corner, int64_t pitch);
