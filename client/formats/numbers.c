#include "client/formats/numbers.h"

#include <ctype.h>
#include <inttypes.h>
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

static bool parse_line(struct numbers *numbers, const char *line, const char *end, int number, int64_t most,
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
        if (numbers->count == most)
            return fail(error, STATUS_LIMIT, "it has more than %" PRId64 " numbers", most);
        numbers->values[numbers->count++] = value;
        word += length;
    }
    if (before == 0 && numbers->count == 0)
        look_for_units(numbers, line, end);
    if (numbers->count == 0 && line + strspn(line, BLANKS) < end)
        snprintf(numbers->header, sizeof numbers->header, "%.*s", (int)min64(end - line, 127), line);
    return true;
}

/* Whether `count` of the values, `step` apart, count up from `first`. */
static bool counts_up(const double *values, int64_t count, int64_t step, double first) {
    bool counts = true;
    for (int64_t i = 0; i < count; i++)
        counts &= values[i * step] == first + (double)i;
    return counts;
}

/* As in "1,5", which may be one number or two. */
static bool may_be_one_number(const char *line, const char *end) {
    const char *comma = memchr(line, ',', (size_t)(end - line));
    return comma && comma > line && isdigit((unsigned char)comma[-1]) && isdigit((unsigned char)comma[1]) &&
           !memchr(line, '.', (size_t)(end - line));
}

/* How many words a line has, if all but its first are numbers. Otherwise 0. */
static int64_t width_if_spoiled(const char *line, const char *end) {
    int64_t width = 0;
    for (const char *word = line + strspn(line, BLANKS); word < end && *word != '#';
         word += strspn(word, BLANKS)) {
        const size_t length = strcspn(word, BLANKS LINE_ENDS "#");
        if (width++ > 0 && isnan(word_value(word, length)))
            return 0;
        word += length;
    }
    return width;
}

struct lines {
    int64_t header_width; /* of the line before the first numbers, by width_if_spoiled */
    int filled, first;    /* how many have numbers, and the number of the first */
    int crowded, uneven;  /* the first with several; and with another count than the first, or 0 */
    int64_t uneven_width;
    bool may_be_fractions;
};

static void note_line(struct lines *lines, struct numbers *numbers, int64_t width, int number) {
    if (lines->filled++ == 0) {
        lines->first = number;
        numbers->width = width;
    }
    if (width > 1 && !lines->crowded)
        lines->crowded = number;
    if (width != numbers->width && !lines->uneven) {
        lines->uneven = number;
        lines->uneven_width = width;
    }
}

/* pandas heads its columns with their numbers. */
static void drop_numbered_header(struct lines *lines, struct numbers *numbers, int64_t width) {
    const int64_t heads = numbers->width;
    if (lines->filled != 1 || !(heads > 2 || width > heads) || !counts_up(numbers->values, heads, 1, 0))
        return;
    memmove(numbers->values, numbers->values + heads, (size_t)width * sizeof(double));
    numbers->count = width;
    lines->filled = 0;
}

static bool parse_lines(struct numbers *numbers, struct lines *lines, const char *text, size_t size,
                        bool is_table, struct error *error) {
    const int64_t most = min64((int64_t)size / 2 + 1, (is_table ? WIDEST_TABLE : 1L) * MAX_FRAMES);
    *numbers = (struct numbers){.values = calloc((size_t)most, sizeof(double))};
    *lines = (struct lines){.may_be_fractions = true};
    if (!numbers->values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (strlen(text) != size)
        return fail(error, STATUS_INVALID, "it is not plain text: save it as UTF-8");
    text = skip_byte_order_mark(text);
    for (int number = 1; *text; number++) {
        const char *end = text + strcspn(text, LINE_ENDS);
        const int64_t before = numbers->count;
        if (!parse_line(numbers, text, end, number, most, error))
            return false;
        const int64_t width = numbers->count - before;
        if (width > 0 && has_decimal_commas(text, end))
            return fail(error, STATUS_INVALID, "line %d has decimal commas: write decimal points", number);
        if (numbers->count == 0)
            lines->header_width = width_if_spoiled(text, end);
        if (width > 0 && is_table)
            drop_numbered_header(lines, numbers, width);
        if (width > 0)
            note_line(lines, numbers, width, number);
        lines->may_be_fractions &= width < 2 || (width == 2 && may_be_one_number(text, end));
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0);
    }
    if (lines->filled == 1)
        numbers->width = 1;
    return numbers->count > 0 || fail(error, STATUS_INVALID, "it has no line that begins with a number");
}

bool numbers_parse(struct numbers *numbers, const char *text, size_t size, struct error *error) {
    struct lines lines;
    /* "1,5" may be one number or two, and of a table's columns any may be meant. */
    return parse_lines(numbers, &lines, text, size, false, error) &&
           (!lines.crowded || lines.filled == 1 ||
            fail(error, STATUS_INVALID,
                 "line %d has several numbers: write one to a line or all on one line, with decimal points",
                 lines.crowded));
}

static void drop_line_numbers(struct numbers *numbers) {
    const int64_t width = numbers->width, lines = numbers->count / width;
    double *values = numbers->values;
    if (width == 1 || lines < 3 || !counts_up(values, lines, width, values[0] == 1))
        return;
    for (int64_t i = 0; i < lines; i++)
        memmove(values + i * (width - 1), values + i * width + 1, (size_t)(width - 1) * sizeof *values);
    numbers->count = lines * --numbers->width;
}

bool numbers_parse_table(struct numbers *numbers, const char *text, size_t size, struct error *error) {
    struct lines lines;
    if (!parse_lines(numbers, &lines, text, size, true, error))
        return false;
    if (lines.crowded && lines.filled > 1 && lines.may_be_fractions)
        return fail(error, STATUS_INVALID,
                    "line %d may have one number or two: write decimal points, or a blank after the comma",
                    lines.crowded);
    if (lines.uneven)
        return fail(error, STATUS_INVALID, "line %d has %" PRId64 " number%s, but line %d has %" PRId64,
                    lines.uneven, lines.uneven_width, lines.uneven_width == 1 ? "" : "s", lines.first,
                    numbers->width);
    if (numbers->width > 1 && lines.header_width == numbers->width)
        return fail(error, STATUS_INVALID,
                    "line %d does not begin with a number: mend it, or put # before it", lines.first - 1);
    drop_line_numbers(numbers);
    return true;
}

static bool read_file(struct numbers *numbers, const char *path, bool is_table, struct error *error) {
    size_t size;
    *numbers = (struct numbers){0};
    char *text = read_text_file(path, &size, error);
    const bool ok = text && ((is_table ? numbers_parse_table : numbers_parse)(numbers, text, size, error) ||
                             fail(error, error->status, "%s: %s", path, error->text));
    free(text);
    return ok;
}

bool numbers_read(struct numbers *numbers, const char *path, struct error *error) {
    return read_file(numbers, path, false, error);
}

bool numbers_read_table(struct numbers *numbers, const char *path, struct error *error) {
    return read_file(numbers, path, true, error);
}

const char *units_shorten(const char *units) {
    static const char *const spellings[][2] = {
        {"micron", "um"},   {"micromet", "um"}, {"nanomet", "nm"}, {"millimet", "mm"},
        {"centimet", "cm"}, {"meter", "m"},     {"metre", "m"},    {"kev", "keV"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strncasecmp(units, spellings[i][0], strlen(spellings[i][0])) == 0)
            return spellings[i][1];
    return units;
}

double units_in_metres(const char *units) {
    static const struct field length = {"", FIELD_LENGTH, 0, NULL, .max = INFINITY};
    char text[40];
    double metres = NAN;
    snprintf(text, sizeof text, "1%s", units[0] ? units_shorten(units) : "m");
    field_set_text(&length, &metres, text, &(struct error){0});
    return metres;
}
