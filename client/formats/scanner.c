#include "client/formats/scanner.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "proto/settings.h"

static bool is_nikon(const char *path) {
    return has_suffix(path, ".xtekct") || has_suffix(path, ".xtekhelixct");
}

/* Other programs leave logs too, and NRecon copies the scan's log for each reconstruction and preview. */
bool scanner_describes_a_scan(const char *path) {
    if (!has_suffix(path, ".log"))
        return is_nikon(path);
    struct ini ini = {0};
    const bool is_scan = !has_suffix(path, "_rec.log") && !has_suffix(path, "_rectmp.log") &&
                         !bruker_has_whole(path) && ini_read(&ini, path) &&
                         ini_text(&ini, "Acquisition", "Object to Source (mm)", NULL);
    ini_free(&ini);
    return is_scan;
}

/* Copies to other file systems leave hidden twins, such as ._scan.xtekct. */
static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

bool scanner_find(struct scanner *scanner, const char *input, struct error *error) {
    if (!is_folder(input)) {
        if (is_nikon(input) || has_suffix(input, ".log"))
            snprintf(scanner->path, sizeof scanner->path, "%s", input);
        return true;
    }
    struct dirent **entries = NULL;
    char path[PATH_MAX], names[256] = "";
    int found = 0;
    const int count = scandir(input, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        if (snprintf(path, sizeof path, "%s%s%s", input, has_suffix(input, "/") ? "" : "/",
                     entries[i]->d_name) < (int)sizeof path &&
            scanner_describes_a_scan(path)) {
            memcpy(scanner->path, path, sizeof path);
            const size_t used = strlen(names);
            snprintf(names + used, sizeof names - used, "%s%.100s", found++ ? ", " : "", last_name(path));
        }
        free(entries[i]);
    }
    free((void *)entries);
    return found < 2 ||
           fail(error, STATUS_INVALID, "%s has %d scan files: name one, from %s", input, found, names);
}

void scanner_set(struct scanner *scanner, const char *setting, const char *key, json_t *value) {
    struct settings settings;
    struct error error = {STATUS_INVALID, "it is too large"};
    if (!value || !field_set(fields_find(settings_table, setting), &settings, value, &error))
        ini_refuse(&scanner->ini, error.status, "%s cannot be right: %s", key, error.text);
    json_object_set_new(scanner->source->settings, setting, value);
}

void scanner_set_mm(struct scanner *scanner, const char *setting, const char *key, double mm) {
    if (!isnan(mm))
        scanner_set(scanner, setting, key, json_sprintf("%.12gmm", mm));
}

double scanner_positive(struct scanner *scanner, const char *section, const char *key, const char *setting) {
    if (ini_text(&scanner->ini, section, key, NULL))
        return ini_positive(&scanner->ini, section, key);
    char flag[64];
    snprintf(flag, sizeof flag, "%s", setting);
    for (char *at = flag; (at = strchr(at, '_'));)
        *at = '-';
    scanner_need(scanner, setting, "[%s] has no %s: give --%s", section, key, flag);
    return NAN;
}

void scanner_note(struct scanner *scanner, const char *name, const char *text) {
    if (text && strlen(text) < 4 * KIB)
        json_object_set_new(scanner->source->metadata, name, json_string(text));
}

void scanner_need(struct scanner *scanner, const char *setting, const char *format, ...) {
    char text[sizeof scanner->ini.error.text];
    va_list arguments;
    va_start(arguments, format);
    const int used = snprintf(text, sizeof text, "%.150s: ", last_name(scanner->path));
    vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    va_end(arguments);
    json_object_set_new(scanner->source->needs, setting, json_string_nocheck(text));
}

/* The number of a projection's file, or -1 for any other, such as a preview or a slice. */
static int64_t number_of(const struct scanner *scanner, const char *path, const char *prefix) {
    const char *name = last_name(path);
    if (strncasecmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    name += strlen(prefix);
    const int64_t digits = (int64_t)strspn(name, "0123456789");
    const int64_t number = strtoll(name, NULL, 10);
    const bool padded_so =
        !scanner->digits || digits == scanner->digits || (digits > scanner->digits && name[0] != '0');
    return digits > 0 && name + digits == strrchr(name, '.') && padded_so ? number : -1;
}

/* The files up to the first gap. Nikon's are numbered from 1, and Bruker's from 0. *next is the gap. */
static json_t *select_files(const struct scanner *scanner, const json_t *all, const char *prefix,
                            int64_t *next) {
    json_t *series = json_array();
    *next = is_nikon(scanner->path);
    for (size_t i = 0; i < json_array_size(all) && (int64_t)json_array_size(series) < scanner->most_files;
         i++) {
        const int64_t number = number_of(scanner, json_string_value(json_array_get(all, i)), prefix);
        if (number == *next) {
            json_array_append(series, json_array_get(all, i));
            (*next)++;
        }
    }
    return series;
}

struct path {
    char text[PATH_MAX];
};

/* The scan file's own path without its suffix. */
static struct path stem_of(const struct scanner *scanner) {
    struct path stem;
    memcpy(stem.text, scanner->path, sizeof stem.text);
    stem.text[strrchr(scanner->path, '.') - scanner->path] = 0;
    return stem;
}

static struct path beside(const struct scanner *scanner, const char *name, const char *suffix) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*s%.255s%s", (int)(last_name(scanner->path) - scanner->path),
             scanner->path, name, suffix);
    return path;
}

static json_t *list_projections(struct scanner *scanner, struct error *error) {
    struct path folder = beside(scanner, scanner->subfolder, "");
    if (!is_folder(folder.text))
        folder = beside(scanner, last_name(scanner->path) == scanner->path ? "." : "", "");
    json_t *all = series_list(folder.text, error), *series = NULL;
    if (!all)
        return NULL;
    /* A scan may have been renamed since, or have a name in a Windows code page. Then its file's is right. */
    const struct path stem = stem_of(scanner);
    const char *names[] = {scanner->name, last_name(stem.text)};
    char prefixes[2][NAME_MAX + 1];
    int64_t next = 0;
    size_t tried = 0;
    for (; tried < COUNT_OF(names) && json_array_size(series) == 0; tried++) {
        snprintf(prefixes[tried], sizeof prefixes[0], "%.240s%.8s", names[tried] ? names[tried] : names[1],
                 scanner->separator);
        json_decref(series);
        series = select_files(scanner, all, prefixes[tried], &next);
    }
    json_decref(all);
    const size_t count = json_array_size(series);
    if ((int64_t)count >= scanner->least_files)
        return series;
    error_set(error, STATUS_INVALID,
              "it has %" PRId64 " projections, but %s%0*" PRId64 ".tif is missing from %s",
              scanner->most_files, prefixes[count > 0 ? tried - 1 : 0],
              scanner->digits ? (int)scanner->digits : 4, next, folder.text);
    json_decref(series);
    return NULL;
}

json_t *scanner_read(struct scanner *scanner, struct error *error) {
    findings_add_file(&scanner->source->findings, scanner->path);
    if (!ini_read(&scanner->ini, scanner->path)) {
        *error = scanner->ini.error;
        return NULL;
    }
    scanner->subfolder = scanner->separator = "";
    scanner_set(scanner, "beam", "", json_string("cone"));
    (is_nikon(scanner->path) ? nikon_describe : bruker_describe)(scanner);
    json_t *series = ini_is_sound(&scanner->ini) ? list_projections(scanner, &scanner->ini.error) : NULL;
    if (!series)
        error_set(error, scanner->ini.error.status, "%s: %s", scanner->path, scanner->ini.error.text);
    return series;
}

bool scanner_complete(struct scanner *scanner, struct error *error) {
    struct source *source = scanner->source;
    const int64_t frames = source->stacks[STACK_PROJECTIONS].frames;
    if (source->rows != scanner->rows || source->columns != scanner->columns)
        return fail(error, STATUS_INVALID,
                    "%s describes images of %" PRId64 " rows and %" PRId64 " columns, but they have %" PRId64
                    " and %" PRId64,
                    scanner->path, scanner->rows, scanner->columns, source->rows, source->columns);
    if (frames > scanner->most_files)
        return fail(error, STATUS_INVALID, "%s has %" PRId64 " projections, but their files hold %" PRId64,
                    scanner->path, scanner->most_files, frames);
    if (scanner->white > 0 && source->stacks[STACK_FLATS].frames == 0)
        json_object_set_new(source->settings, "white", json_real(scanner->white));
    return true;
}

/* Lines of a projection's number, a colon or a tab, and its angle. The list begins where the number is 1. */
static int64_t parse_angles(const char *text, double *angles_deg, int64_t most) {
    int64_t count = 0;
    for (; *text && count < most; text += strcspn(text, "\r\n"), text += strspn(text, "\r\n")) {
        char *joint, *end;
        if (strtoll(text, &joint, 10) != count + 1 || (*joint != ':' && *joint != '\t'))
            continue;
        angles_deg[count] = strtod(joint + 1, &end);
        count += end > joint + 1 && strchr(" \t\r\n", *end) && isfinite(angles_deg[count]);
    }
    return count;
}

void scanner_follow_step(struct scanner *scanner, double *angles, double turn, const char *path) {
    const int64_t count = scanner->source->stacks[STACK_PROJECTIONS].frames;
    double travel = 0;
    for (int64_t i = 1; i < count; i++)
        travel += remainder(angles[i] - angles[i - 1], turn);
    if (!(travel * scanner->step_deg < 0))
        return;
    warnings_add(scanner->source->findings.warnings, WARNING_ANGLES_REVERSED, last_name(path));
    for (int64_t i = 1; i < count; i++)
        angles[i] = 2 * angles[0] - angles[i];
}

static bool read_angles(struct scanner *scanner, double *angles_deg, int64_t count, struct error *error) {
    const struct path stem = stem_of(scanner);
    const struct path path = beside(scanner, scanner->name ? scanner->name : last_name(stem.text), ".ang");
    size_t size;
    if (scanner->may_lack_list && access(path.text, F_OK) != 0) {
        warnings_add(scanner->source->findings.warnings, WARNING_ANGLE_FILE_MISSING, last_name(path.text));
        return true;
    }
    findings_add_file(&scanner->source->findings, path.text);
    char *text = read_text_file(path.text, &size, error);
    const int64_t listed = text ? parse_angles(skip_byte_order_mark(text), angles_deg, count) : -1;
    free(text);
    if (listed >= 0 && listed < count)
        return fail(error, STATUS_INVALID, "%s has no angle for projection %" PRId64, path.text, listed + 1);
    if (listed == count && count > 1 && angles_deg[count - 1] == angles_deg[0] &&
        angles_deg[1] == angles_deg[0])
        return fail(error, STATUS_INVALID, "the angles in %s do not change", path.text);
    if (listed == count)
        scanner_follow_step(scanner, angles_deg, 360, path.text);
    return listed >= 0;
}

double *scanner_angles(struct scanner *scanner, struct error *error) {
    const int64_t count = scanner->source->stacks[STACK_PROJECTIONS].frames;
    double *angles = calloc((size_t)count, sizeof *angles);
    bool ok = angles || fail(error, STATUS_NO_MEMORY, "out of memory");
    ok = ok && (!isnan(scanner->step_deg) ||
                fail(error, STATUS_INVALID, "%s has no %s: give --angles", scanner->path,
                     is_nikon(scanner->path) ? "AngularStep" : "Rotation Step (deg)"));
    for (int64_t i = 0; ok && i < count; i++)
        angles[i] = scanner->start_deg + scanner->step_deg * (double)i;
    if (ok && scanner->lists_angles)
        ok = read_angles(scanner, angles, count, error) ||
             fail(error, error->status, "%s has AngleFile_Use, but %s: give --angles", scanner->path,
                  error->text);
    for (int64_t i = 0; ok && i < count; i++)
        angles[i] *= M_PI / 180;
    if (ok)
        return angles;
    free(angles);
    return NULL;
}

void scanner_free(struct scanner *scanner) {
    ini_free(&scanner->ini);
}
