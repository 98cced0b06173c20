#include "proto/calibrate/lines.h"

#include <math.h>

float median_around(const float *line, int columns, int column, int reach) {
    float sorted[2 * MEDIAN_REACH + 1];
    for (int n = 0; n <= 2 * reach; n++) {
        const float value = line[clamp64(column - reach + n, 0, columns - 1)];
        int at = n;
        for (; at > 0 && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = value;
    }
    return sorted[reach];
}

bool fill_holes(float *values, int count, ptrdiff_t step) {
    int last = -1;
    for (int i = 0; i <= count; i++) {
        if (i < count && isnan(values[i * step]))
            continue;
        if (last < 0 && i == count)
            return false;
        const float before = values[(last < 0 ? i : last) * step],
                    after = values[(i < count ? i : last) * step];
        for (int k = last + 1; k < i; k++)
            values[k * step] = before + (after - before) * (float)(k - last) / (float)(i - last);
        last = i;
    }
    return true;
}
