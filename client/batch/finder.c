#include "client/batch/finder.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/draft_lock.h"
#include "client/formats/file_io.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/record.h"
#include "client/formats/scanner.h"

#define MOST_DEPTH 16
/* Fewer are taken for stray pictures. */
#define LEAST_IMAGES 3

bool finder_is_named_hdf5(const char *path) {
    static const char *const suffixes[] = {".h5", ".hdf5", ".hdf", ".nx", ".nxs", ".nx5"};
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        is |= has_suffix(path, suffixes[i]);
    return is;
}

/* Or lies in one. */
static bool is_named_as_output(const char *path) {
    return strstr(path, DRAFT_MARK) || strstr(path, PARTS_MARK) || strstr(path, ".zarr/") ||
           has_suffix(path, ".zarr");
}

static bool is_known(const struct finder *finder, const char *path) {
    return json_object_get(finder->known, path);
}

static void add(struct finder *finder, const char *path) {
    json_object_set_new_nocheck(finder->known, path, json_true());
    json_array_append_new(finder->found, json_string_nocheck(path));
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.' && !strstr(entry->d_name, DRAFT_MARK) &&
           !strstr(entry->d_name, PARTS_MARK);
}

json_t *finder_list(const char *folder) {
    struct dirent **entries = NULL;
    json_t *paths = json_array();
    const int count = scandir(folder, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s%s%s", folder, has_suffix(folder, "/") ? "" : "/",
                     entries[i]->d_name) < PATH_MAX)
            json_array_append_new(paths, json_string_nocheck(path));
        free(entries[i]);
    }
    free((void *)entries);
    return paths;
}

/* No file may say more. */
bool finder_is_series(const json_t *paths) {
    int images = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (scanner_describes_a_scan(path) || finder_is_named_hdf5(path))
            return false;
        images += is_named_tiff(path);
    }
    return images >= LEAST_IMAGES;
}

// NOLINTNEXTLINE(misc-no-recursion): to MOST_DEPTH
static void add_folder(struct finder *finder, const char *folder, int depth) {
    json_t *paths = is_known(finder, folder) || depth > MOST_DEPTH ? NULL : finder_list(folder);
    int scanners = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        const bool is_scanners = scanner_describes_a_scan(path);
        scanners += is_scanners;
        if (!is_known(finder, path) && (is_scanners || (finder_is_named_hdf5(path) && !is_folder(path))))
            add(finder, path);
    }
    const bool is_series = finder_is_series(paths) && !record_exists(folder);
    if (is_series)
        add(finder, folder);
    /* A scanner's own subfolders hold its projections, and its maker's slices. */
    for (size_t i = 0; !is_series && scanners == 0 && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (!is_named_tiff(path) && !has_suffix(path, ".zarr") && is_folder(path))
            add_folder(finder, path, depth + 1);
    }
    json_decref(paths);
}

static void add_path(struct finder *finder, const char *path) {
    if (is_known(finder, path) || is_named_as_output(path))
        return;
    if (is_folder(path))
        add_folder(finder, path, 0);
    else if (finder_is_named_hdf5(path) || is_named_tiff(path) || scanner_describes_a_scan(path) ||
             hdf5_is_file(path))
        add(finder, path);
}

bool finder_add(struct finder *finder, const char *operand, struct error *error) {
    struct place place;
    glob_t matches = {0};
    place_parse(&place, operand, "");
    if (access(place.file, F_OK) == 0) {
        if (!place.object[0])
            add_path(finder, operand);
        else if (!is_known(finder, operand))
            add(finder, operand);
        return true;
    }
    if (!strpbrk(place.file, "*?["))
        return fail(error, STATUS_NOT_FOUND, "%s: %m", place.file);
    const bool any = glob(place.file, 0, NULL, &matches) == 0;
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        snprintf(place.file, sizeof place.file, "%s", matches.gl_pathv[i]);
        if (!place.object[0])
            add_path(finder, place.file);
        else if (!is_known(finder, place_text(&place).text))
            add(finder, place_text(&place).text);
    }
    globfree(&matches);
    return any || fail(error, STATUS_NOT_FOUND, "no file matches %s", operand);
}
