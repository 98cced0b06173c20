/* Changing bytes at random mostly breaks JSON before anything reads it. So this more often changes a number,
 * or repeats a line elsewhere. */
#include <ctype.h>

#include "tests/fuzz/fuzz.h"

#pragma GCC visibility push(default)
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
#pragma GCC visibility pop

static const char *const numbers[] = {"0",
                                      "1",
                                      "2",
                                      "3",
                                      "4",
                                      "8",
                                      "16",
                                      "32",
                                      "-1",
                                      "0.5",
                                      "63",
                                      "65",
                                      "1e-30",
                                      "1e30",
                                      "32768",
                                      "65536",
                                      "1048576",
                                      "4194304",
                                      "9007199254740991",
                                      "null"};

/* Puts `text` in the place of data[first, end), if that fits. */
static size_t splice(uint8_t *data, size_t size, size_t most, size_t first, size_t end, const char *text,
                     size_t length) {
    if (size - (end - first) + length > most)
        return size;
    memmove(data + first + length, data + end, size - end);
    memcpy(data + first, text, length);
    return size - (end - first) + length;
}

static size_t line_start(const uint8_t *data, size_t at) {
    while (at > 0 && data[at - 1] != '\n')
        at--;
    return at;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    const int choice = rand_r(&seed) % 4;
    if (size == 0 || choice == 0)
        return LLVMFuzzerMutate(data, size, most);
    size_t first = (size_t)rand_r(&seed) % size;
    if (choice == 1) {
        first = line_start(data, first);
        const uint8_t *end = memchr(data + first, '\n', size - first);
        /* A header that has the input to itself is only spoilt by a second. */
        if (!end || (first == 0 && end + 1 == data + size))
            return LLVMFuzzerMutate(data, size, most);
        char *line = as_text(data + first, (size_t)(end + 1 - data) - first);
        const size_t place = line_start(data, (size_t)rand_r(&seed) % (size + 1));
        size = splice(data, size, most, place, place, line, strlen(line));
        free(line);
        return size;
    }
    while (first < size && !(first > 0 && isdigit(data[first]) && strchr(":[,|\"", data[first - 1])))
        first++;
    size_t end = first;
    while (end < size && (isdigit(data[end]) || data[end] == '.'))
        end++;
    const char *number = numbers[(size_t)rand_r(&seed) % COUNT_OF(numbers)];
    return first < size ? splice(data, size, most, first, end, number, strlen(number))
                        : LLVMFuzzerMutate(data, size, most);
}
