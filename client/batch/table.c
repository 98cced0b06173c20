#include "client/batch/table.h"

#include <csv.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/source.h"
#include "proto/settings.h"

#define DIGITS "0123456789"
#define BLANKS " \t\r\n"
#define NO_BREAK_SPACE "\u00a0"

static const struct field extra_fields[] = {{"mask_from", FIELD_TEXT, 0, "", .max = PATH_MAX - 1}, {0}};
static const struct group {
    const char *name;
    const struct field *table;
} groups[] = {{"settings", settings_table}, {"options", source_fields}, {"extras", extra_fields}};

/* ---- Cells */

static void add_cell(void *bytes, size_t size, void *lines) {
    const char *text = size > 0 ? bytes : "", *end = text + size;
    const size_t wide = strlen(NO_BREAK_SPACE);
    while (text < end && (strchr(BLANKS, *text) || strncmp(text, NO_BREAK_SPACE, wide) == 0))
        text += strchr(BLANKS, *text) ? 1 : wide;
    while (text < end && (strchr(BLANKS, end[-1]) ||
                          ((size_t)(end - text) >= wide && strncmp(end - wide, NO_BREAK_SPACE, wide) == 0)))
        end -= strchr(BLANKS, end[-1]) ? 1 : wide;
    json_array_append_new(json_array_get(lines, json_array_size(lines) - 1),
                          json_stringn_nocheck(text, (size_t)(end - text)));
}

static void end_line(int ending, void *lines) {
    (void)ending;
    json_array_append_new(lines, json_array());
}

/* Where numbers have decimal commas, spreadsheets part the cells by semicolons. */
static char find_separator(const char *text) {
    for (; *text == '#' || *text == '\r' || *text == '\n'; text += text[0] != 0)
        text += strcspn(text, "\r\n");
    const char found = text[strcspn(text, ",;\t\r\n")];
    return found == ';' || found == '\t' ? found : ',';
}

static const char *cell_of(const json_t *line, size_t index) {
    const char *text = json_string_value(json_array_get(line, index));
    return text ? text : "";
}

static bool says_nothing(const json_t *line) {
    bool is_blank = true;
    for (size_t i = 0; i < json_array_size(line); i++)
        is_blank &= !cell_of(line, i)[0];
    return is_blank || cell_of(line, 0)[0] == '#';
}

/* ---- The header */

static bool is_one_of(const char *name, const char *const *names) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static bool names_scans(const char *heading) {
    return is_one_of(heading, (const char *[]){"name", "scan", "file", "input", NULL});
}

static bool is_for_people(const char *heading) {
    return heading[0] == '#' ||
           is_one_of(heading, (const char *[]){"note", "notes", "comment", "comments", "remarks", NULL});
}

static const struct group *group_of(const char *heading) {
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (fields_find(groups[i].table, heading))
            return &groups[i];
    return NULL;
}

/* Makes "Pixel size" and "--pixel-size" pixel_size. */
static bool tidy_header(json_t *header, struct error *error) {
    int name_columns = 0;
    for (size_t i = 0; i < json_array_size(header); i++) {
        char heading[64];
        snprintf(heading, sizeof heading, "%s", cell_of(header, i) + strspn(cell_of(header, i), "-"));
        for (char *at = heading; *at; at++)
            *at = (char)(*at == ' ' || *at == '-' ? '_' : tolower((unsigned char)*at));
        if (heading[0] && !names_scans(heading) && !is_for_people(heading) && !group_of(heading))
            return fail(error, STATUS_INVALID,
                        "the column '%s' is no setting: mend its heading, or put # before it",
                        cell_of(header, i));
        for (size_t k = 0; k < i; k++)
            if (group_of(heading) && strcmp(cell_of(header, k), heading) == 0)
                return fail(error, STATUS_INVALID, "two columns have the heading %s", heading);
        name_columns += names_scans(heading);
        json_array_set_new(header, i, json_string_nocheck(heading));
    }
    return name_columns == 1 || fail(error, STATUS_INVALID,
                                     "its first line must have one column headed 'name', and then settings");
}

/* ---- Rows */

/* Such as 40.000, where numbers have decimal commas. */
static bool may_be_thousands(const char *cell) {
    const size_t before = strspn(cell, DIGITS);
    return before >= 1 && before <= 3 && cell[0] != '0' && cell[before] == '.' &&
           strspn(cell + before + 1, DIGITS) == 3;
}

static bool add_value(json_t *row, const char *heading, const char *cell, char separator,
                      struct error *error) {
    const struct group *group = group_of(heading);
    const struct field *field = fields_find(group->table, heading);
    const bool is_word = field->kind == FIELD_BOOL || field->kind == FIELD_CHOICE;
    union {
        struct settings settings;
        struct source_options options;
    } trial;
    char text[PATH_MAX + 1];
    if (separator == ';' && field->kind != FIELD_TEXT && may_be_thousands(cell))
        return fail(
            error, STATUS_INVALID,
            "%s is '%s', whose point may mark decimals or thousands: use a decimal comma, or no point",
            heading, cell);
    snprintf(text, sizeof text, "%s", cell + (cell[0] == '\''));
    for (char *at = text; *at; at++)
        *at = (char)(is_word ? tolower((unsigned char)*at)
                     : *at == ',' && separator == ';' && field->kind != FIELD_TEXT ? '.'
                                                                                   : *at);
    json_object_set_new(json_object_get(row, group->name), heading, json_string_nocheck(text));
    return field_set_text(field, &trial, text, error);
}

static bool add_row(json_t *rows, const json_t *header, const json_t *line, char separator,
                    struct error *error) {
    json_t *row = json_pack("{s{} s{} s{}}", groups[0].name, groups[1].name, groups[2].name);
    json_array_append_new(rows, row);
    for (size_t i = 0; i < json_array_size(line); i++) {
        const char *heading = cell_of(header, i), *cell = cell_of(line, i);
        if (!cell[0] || is_for_people(heading))
            continue;
        if (!heading[0])
            return fail(error, STATUS_INVALID,
                        "'%s' is in a column without a heading: put a value with a comma in quotes", cell);
        if (names_scans(heading))
            json_object_set_new(row, "name", json_string_nocheck(cell));
        else if (!add_value(row, heading, cell, separator, error))
            return false;
    }
    return json_object_get(row, "name") || fail(error, STATUS_INVALID, "it has no name");
}

static const char *name_in(const json_t *line, const json_t *header) {
    size_t column = 0;
    while (!names_scans(cell_of(header, column)))
        column++;
    return cell_of(line, column);
}

static json_t *take_rows(const json_t *lines, char separator, struct error *error) {
    json_t *rows = json_array(), *header = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        if (says_nothing(line))
            continue;
        if (!header)
            ok = tidy_header(header = line, error);
        else
            ok = add_row(rows, header, line, separator, error) ||
                 fail(error, error->status, "the row of '%s': %s", name_in(line, header), error->text);
    }
    if (ok && (header || fail(error, STATUS_INVALID, "it is empty")))
        return rows;
    json_decref(rows);
    return NULL;
}

json_t *table_parse(const char *whole, size_t size, struct error *error) {
    json_t *as_text = strlen(whole) == size ? json_string(whole) : NULL;
    json_decref(as_text);
    if (!as_text) {
        error_set(error, STATUS_INVALID, "it is not text in UTF-8: save it as 'CSV UTF-8'");
        return NULL;
    }
    const char *text = skip_byte_order_mark(whole);
    if (strncasecmp(text, "sep=", strlen("sep=")) == 0) /* a hint for Excel */
        text += strcspn(text, "\r\n");
    const char separator = find_separator(text);
    struct csv_parser parser;
    json_t *lines = json_pack("[[]]"), *rows = NULL;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)separator);
    if (csv_parse(&parser, text, strlen(text), add_cell, end_line, lines) == strlen(text) &&
        csv_fini(&parser, add_cell, end_line, lines) == 0)
        rows = take_rows(lines, separator, error);
    else
        error_set(error, STATUS_INVALID, "row %zu has a stray quotation mark", json_array_size(lines));
    csv_free(&parser);
    json_decref(lines);
    return rows;
}

json_t *table_read(const char *path, struct error *error) {
    size_t size;
    char *text = read_text_file(path, &size, error);
    json_t *rows = text ? table_parse(text, size, error) : NULL;
    if (text && !rows)
        error_set(error, error->status, "%s: %s", path, error->text);
    free(text);
    return rows;
}

int table_match(const json_t *row, const char *name, const char *path) {
    const char *stated = message_text(row, "name");
    if (strchr(stated, '/') && (strcmp(stated, path) == 0 || is_same_file(stated, path)))
        return TABLE_BY_PATH;
    if (strcmp(stated, name) == 0 || strcmp(stated + (stated[0] == '\''), name) == 0 ||
        strcmp(stated, last_name(path)) == 0)
        return TABLE_BY_NAME;
    const bool is_number = !name[strspn(name, DIGITS)] && !stated[strspn(stated, DIGITS)];
    return is_number && strcmp(name + strspn(name, "0"), stated + strspn(stated, "0")) == 0 ? TABLE_BY_NUMBER
                                                                                            : 0;
}
