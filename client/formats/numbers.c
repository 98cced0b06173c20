#include "client/formats/numbers.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "proto/limits.h"

#define BLANKS " \t,;\"'[]"
#define LINE_ENDS "\r\n"

/* NaN unless the word is a finite decimal number, perhaps with a degree sign. */
static double word_value(const char *word, size_t length) {
    if (length > 2 && strncmp(word + length - 2, "\u00b0", 2) == 0)
        length -= 2;
    char *end;
    const double value = strtod(word, &end);
    return end == word + length && strspn(word, "0123456789+-.eE") == length && isfinite(value) ? value : NAN;
}

/* A header such as "theta (rad)" states the unit. One that speaks of both units leaves it degrees. */
static void look_for_units(struct numbers *numbers, const char *line, const char *end) {
    while (line < end) {
        size_t length = 0;
        while (isalpha((unsigned char)line[length]))
            length++;
        if (length == 3 || length == 6 || length == 7) {
            if (strncasecmp(line, "degrees", length) == 0)
                snprintf(numbers->units, sizeof numbers->units, "deg");
            else if (strncasecmp(line, "radians", length) == 0 && !numbers->units[0])
                snprintf(numbers->units, sizeof numbers->units, "rad");
        }
        line += length + 1;
    }
}

/* Rather than a number that is spelled wrongly, which must not be passed over. */
static bool begins_a_header(const char *word, size_t length) {
    return isalpha((unsigned char)*word) || strcspn(word, "0123456789") >= length;
}

/* As in "0,5;1,0": commas within numbers, and something else between them. */
static bool has_decimal_commas(const char *line, const char *end) {
    bool bare_comma = false, no_comma = false;
    for (const char *at = line + strspn(line, BLANKS);
         (at += strcspn(at, BLANKS LINE_ENDS "#")) < end && *at != '#';) {
        const size_t gap = strspn(at, BLANKS);
        if (at + gap < end && at[gap] != '#') {
            bare_comma |= gap == 1 && *at == ',';
            no_comma |= !memchr(at, ',', gap);
        }
        at += gap;
    }
    return bare_comma && no_comma;
}

static bool parse_line(struct numbers *numbers, const char *line, const char *end, int number,
                       struct error *error) {
    const int64_t before = numbers->count;
    for (const char *word = line + strspn(line, BLANKS); word < end && *word != '#';
         word += strspn(word, BLANKS)) {
        const size_t length = strcspn(word, BLANKS LINE_ENDS "#");
        const double value = word_value(word, length);
        if (isnan(value) && numbers->count == 0 && begins_a_header(word, length))
            break;
        if (isnan(value))
            return fail(error, STATUS_INVALID, "line %d has '%.*s', which is not a number", number,
                        (int)min64((int64_t)length, 40), word);
        if (numbers->count == MAX_FRAMES)
            return fail(error, STATUS_LIMIT, "it has more than %d numbers", MAX_FRAMES);
        numbers->values[numbers->count++] = value;
        word += length;
    }
    if (before == 0 && numbers->count == 0)
        look_for_units(numbers, line, end);
    return true;
}

bool numbers_parse(struct numbers *numbers, const char *text, size_t size, struct error *error) {
    *numbers = (struct numbers){.values = calloc((size_t)min64((int64_t)size / 2 + 1, MAX_FRAMES), 8)};
    if (!numbers->values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (strlen(text) != size)
        return fail(error, STATUS_INVALID, "it is not plain text: save it as UTF-8");
    int filled_lines = 0, crowded_line = 0;
    text = skip_byte_order_mark(text);
    for (int number = 1; *text; number++) {
        const char *end = text + strcspn(text, LINE_ENDS);
        const int64_t before = numbers->count;
        if (!parse_line(numbers, text, end, number, error))
            return false;
        if (numbers->count > before && has_decimal_commas(text, end))
            return fail(error, STATUS_INVALID, "line %d has decimal commas: write decimal points", number);
        filled_lines += numbers->count > before;
        if (numbers->count > before + 1 && !crowded_line)
            crowded_line = number;
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0);
    }
    /* "1,5" may be one number or two, and of a table's columns any may be meant. */
    if (crowded_line && filled_lines > 1)
        return fail(
            error, STATUS_INVALID,
            "line %d has several numbers: write one to a line or all on one line, with decimal points",
            crowded_line);
    return numbers->count > 0 || fail(error, STATUS_INVALID, "it has no line that begins with a number");
}

bool numbers_read(struct numbers *numbers, const char *path, struct error *error) {
    size_t size;
    *numbers = (struct numbers){0};
    char *text = read_text_file(path, &size, error);
    const bool ok = text && (numbers_parse(numbers, text, size, error) ||
                             fail(error, error->status, "%s: %s", path, error->text));
    free(text);
    return ok;
}
