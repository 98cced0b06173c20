#include "client/formats/angle_table.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "proto/limits.h"

#define LINE_ENDS "\r\n"
#define MOST_CELLS 64
#define LONGEST_LINE 2047

struct row {
    char text[LONGEST_LINE + 1];
    const char *cells[MOST_CELLS];
    int count;
};

struct table {
    const char *body; /* its first line of numbers; NULL if there is no table */
    char separator;
    int columns, angle_column, angle_names;
    bool in_radians;
};

static const char *next_line(const char *line) {
    line += strcspn(line, LINE_ENDS);
    return line + strspn(line, LINE_ENDS);
}

/* As in "12: 0.5". */
static bool is_numbered(const char *line) {
    line += strspn(line, " \t");
    const size_t digits = strspn(line, "0123456789");
    return digits > 0 && line[digits] == ':' && isblank((unsigned char)line[digits + 1]);
}

static char separator_of(const char *line) {
    for (const char *kind = "\t;,"; *kind; kind++)
        if (memchr(line, *kind, strcspn(line, LINE_ENDS)))
            return *kind;
    return ' ';
}

/* Between blanks, a unit in brackets stays with its name. */
static void split(struct row *row, const char *line, char separator) {
    snprintf(row->text, sizeof row->text, "%.*s", (int)min64(LONGEST_LINE, (int64_t)strcspn(line, LINE_ENDS)),
             line);
    row->count = 0;
    for (char *at = row->text; *(at += strspn(at, " #\"")) && row->count < MOST_CELLS;) {
        row->cells[row->count++] = at;
        while (*at && (*at != separator || (separator == ' ' && at[1] && strchr("([", at[1]))))
            at++;
        if (*at)
            *at++ = 0;
    }
}

static double value_of(const char *cell) {
    char *end;
    const double value = strtod(cell, &end);
    return end > cell && !end[strspn(end, " \t\"")] && isfinite(value) ? value : NAN;
}

static bool has_word(const char *name, const char *word) {
    for (const char *at = name; (at = strcasestr(at, word)); at++)
        if (at == name || !isalpha((unsigned char)at[-1]))
            return true;
    return false;
}

static bool names_an_angle(const char *name) {
    return strcasestr(name, "angle") || has_word(name, "theta") || has_word(name, "omega") ||
           has_word(name, "rotation");
}

static bool in_radians(const char *name) {
    return has_word(name, "rad") && !has_word(name, "deg");
}

static struct table find_table(const char *text) {
    struct row header, first;
    for (const char *line = skip_byte_order_mark(text), *before = ""; *line;
         before = line, line = next_line(line)) {
        struct table table = {line, ':', 2, 1, 1, false};
        if (is_numbered(line)) {
            split(&header, before, '\n');
            table.in_radians = in_radians(header.text);
            return table;
        }
        table = (struct table){.body = line, .separator = separator_of(before)};
        split(&header, before, table.separator);
        split(&first, line, table.separator);
        for (int i = 0; i < header.count; i++)
            if (names_an_angle(header.cells[i])) {
                table.angle_names++;
                table.angle_column = i;
                table.in_radians = in_radians(header.cells[i]);
            }
        table.columns = header.count;
        if (table.angle_names > 0 && header.count > 1 && first.count == header.count &&
            !isnan(value_of(first.cells[table.angle_column])))
            return table;
    }
    return (struct table){0};
}

bool angle_table_is_in(const char *text) {
    return find_table(text).body;
}

bool angle_table_parse(struct numbers *angles, const char *text, struct error *error) {
    const struct table table = find_table(text);
    const int64_t most = min64((int64_t)strlen(text) / 2 + 1, MAX_FRAMES);
    *angles = (struct numbers){.values = calloc((size_t)most, sizeof(double))};
    if (!angles->values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    if (table.angle_names != 1)
        return fail(error, STATUS_INVALID, "%d of its columns are named like an angle: keep one",
                    table.angle_names);
    snprintf(angles->units, sizeof angles->units, "%s", table.in_radians ? "rad" : "deg");
    struct row row;
    for (const char *line = table.body; *line; line = next_line(line)) {
        const char *start = line + strspn(line, " \t");
        if (strchr("#" LINE_ENDS, *start))
            continue;
        split(&row, line, table.separator);
        const double value = row.count == table.columns ? value_of(row.cells[table.angle_column]) : NAN;
        if (isnan(value))
            return fail(error, STATUS_INVALID,
                        "the line '%.*s' does not have %d cells with an angle in cell %d",
                        (int)min64(60, (int64_t)strcspn(line, LINE_ENDS)), line, table.columns,
                        table.angle_column + 1);
        if (angles->count == most)
            return fail(error, STATUS_LIMIT, "it has more than %d angles", MAX_FRAMES);
        angles->values[angles->count++] = value;
    }
    return true;
}
