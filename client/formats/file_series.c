#include "client/formats/file_series.h"

#include <ctype.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"

#define DIGITS "0123456789"

static const char *path_at(const json_t *series, size_t index) {
    return json_string_value(json_array_get(series, index));
}

/* Compares runs of digits by their value, however they are padded, or else takes them all for equal. */
static int compare_names(const char *a, const char *b, bool by_value) {
    while (*a || *b) {
        if (!isdigit((unsigned char)*a) || !isdigit((unsigned char)*b)) {
            if (*a != *b)
                return (unsigned char)*a - (unsigned char)*b;
            a++, b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t a_digits = strspn(a, DIGITS), b_digits = strspn(b, DIGITS);
        const int order = a_digits == b_digits ? strncmp(a, b, a_digits) : a_digits < b_digits ? -1 : 1;
        if (by_value && order != 0)
            return order;
        a += a_digits;
        b += b_digits;
    }
    return 0;
}

int series_compare(const char *a, const char *b) {
    return compare_names(a, b, true);
}

static int compare_paths(const void *a, const void *b) {
    return compare_names(*(char *const *)a, *(char *const *)b, true);
}

/* A pattern for everything in a folder, whose own name may have wildcards in it. */
static void make_pattern(const char *folder, char pattern[2 * PATH_MAX + 4]) {
    size_t used = 0;
    for (; *folder && used < 2 * (size_t)PATH_MAX; folder++) {
        if (strchr("*?[\\", *folder))
            pattern[used++] = '\\';
        pattern[used++] = *folder;
    }
    snprintf(pattern + used, 3, "%s", used > 0 && pattern[used - 1] == '/' ? "*" : "/*");
}

json_t *series_list(const char *path, struct error *error) {
    const bool folder = is_folder(path);
    json_t *series = json_array();
    if (!folder && (access(path, F_OK) == 0 || !strpbrk(path, "*?["))) {
        json_array_append_new(series, json_string_nocheck(path));
        return series;
    }
    char pattern[2 * PATH_MAX + 4];
    glob_t found = {0};
    make_pattern(path, pattern);
    if (glob(folder ? pattern : path, GLOB_NOSORT, NULL, &found) == 0)
        qsort((void *)found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_paths);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!folder || is_named_tiff(found.gl_pathv[i]))
            json_array_append_new(series, json_string_nocheck(found.gl_pathv[i]));
    globfree(&found);
    if (json_array_size(series) > 0)
        return series;
    json_decref(series);
    error_set(error, STATUS_INVALID,
              folder ? "%s has no .tif or .tiff files: for HDF5, name the file itself" : "no file matches %s",
              path);
    return NULL;
}

json_t *series_split_off(json_t *series, const char *prefix) {
    json_t *taken = json_array();
    for (size_t i = json_array_size(series); i-- > 0;)
        if (strncasecmp(last_name(path_at(series, i)), prefix, strlen(prefix)) == 0) {
            json_array_insert(taken, 0, json_array_get(series, i));
            json_array_remove(series, i);
        }
    return taken;
}

void series_drop(json_t *series, const json_t *others) {
    for (size_t k = 0; k < json_array_size(others); k++)
        for (size_t i = json_array_size(series); i-- > 0;)
            if (strcmp(last_name(path_at(series, i)), last_name(path_at(others, k))) == 0 &&
                is_same_file(path_at(series, i), path_at(others, k)))
                json_array_remove(series, i);
}

bool series_check_names(const json_t *series, struct error *error) {
    for (size_t i = 1; i < json_array_size(series); i++)
        if (compare_names(path_at(series, 0), path_at(series, i), false) != 0)
            return fail(error, STATUS_INVALID,
                        "%s and %s are not of one series: name the files by a pattern in quotes, such as "
                        "'folder/name_*.tif'",
                        path_at(series, 0), last_name(path_at(series, i)));
    return true;
}

/* The number in `a` where the names first differ, less that in `b`. */
static double step_between(const char *a, const char *b) {
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    while (at > 0 && isdigit((unsigned char)a[at - 1]))
        at--;
    return (double)strtoull(a + at, NULL, 10) - (double)strtoull(b + at, NULL, 10);
}

void series_warn_of_gaps(const json_t *series, struct findings *findings) {
    for (size_t i = 2; i < json_array_size(series); i++)
        if (step_between(path_at(series, i), path_at(series, i - 1)) !=
            step_between(path_at(series, 1), path_at(series, 0))) {
            warnings_add(findings->warnings, WARNING_UNEVEN_NUMBERING, last_name(path_at(series, i - 2)),
                         last_name(path_at(series, i - 1)), last_name(path_at(series, i)));
            return;
        }
}
