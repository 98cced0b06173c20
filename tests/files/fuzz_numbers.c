/* Lists and tables. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/numbers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct numbers numbers;
    struct error error;
    char *text = calloc(size + 1, 1);
    assert(text);
    memcpy(text, data, size);
    if (numbers_parse(&numbers, text, size, &error))
        for (int64_t i = 0; i < numbers.count; i++)
            assert(isfinite(numbers.values[i]));
    free(numbers.values);
    if (numbers_parse_table(&numbers, text, size, &error))
        assert(numbers.width > 0 && numbers.count > 0 && numbers.count % numbers.width == 0);
    free(numbers.values);
    free(text);
    return 0;
}
