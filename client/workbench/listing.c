#include "client/workbench/listing.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/batch/finder.h"
#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/formats/scanner.h"

static const char *kind_of_folder(const char *path) {
    json_t *paths = has_suffix(path, ".zarr") ? NULL : finder_list(path);
    const char *first = json_string_value(json_array_get(paths, 0));
    const bool is_series = finder_is_series(paths),
               may_be_volume = !paths || is_series ||
                               (first && strncmp(last_name(first), "slice_", strlen("slice_")) == 0);
    json_decref(paths);
    return may_be_volume && record_exists(path) ? "volume" : is_series ? "scan" : "folder";
}

/* A raw volume's record is no file of settings in its own right. */
static bool is_settings(const char *path) {
    json_t *record = has_suffix(path, ".json") ? record_read(path, &(struct error){0}) : NULL;
    const bool is = record && !json_object_get(record, "software");
    json_decref(record);
    return is;
}

/* NULL if it is none of them. A link that leaves the fence is listed, so that opening it says what is wrong.
 */
static const char *kind_of(const char *path, bool lists_images) {
    if (is_named_tiff(path) && (!lists_images || strncasecmp(last_name(path), "flat", 4) == 0 ||
                                strncasecmp(last_name(path), "dark", 4) == 0))
        return NULL;
    if (!fence_check(path, &(struct error){0}))
        return "outside";
    if (is_folder(path))
        return kind_of_folder(path);
    if (finder_is_named_hdf5(path) || is_named_tiff(path))
        return record_exists(path) ? "volume" : "scan";
    if (has_suffix(path, ".nrrd") || has_suffix(path, ".vgi"))
        return record_exists(path) ? "volume" : NULL;
    return scanner_describes_a_scan(path) ? "scan" : is_settings(path) ? "settings" : NULL;
}

/* They would otherwise be a scanner's or a series' frames. */
#define MOST_SINGLE_IMAGES 50

json_t *listing_of(const char *folder, struct error *error) {
    if (folder[0] && !fence_check(folder, error))
        return NULL;
    if (folder[0] && access(folder, R_OK | X_OK) != 0) {
        error_set(error, STATUS_NOT_FOUND, "%s: %m", folder);
        return NULL;
    }
    json_t *paths = folder[0] ? finder_list(folder) : json_deep_copy(fence_folders()),
           *entries = json_array();
    int images = 0, unnamed = 0;
    for (size_t i = 0; i < json_array_size(paths); i++)
        images += is_named_tiff(json_string_value(json_array_get(paths, i)));
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i)),
                   *kind = kind_of(path, images <= MOST_SINGLE_IMAGES);
        if (!kind)
            continue;
        struct stat file = {0};
        if (strcmp(kind, "outside") != 0)
            stat(path, &file);
        unnamed +=
            json_array_append_new(
                entries,
                json_pack("{ss ss ss sI sI sb}", "name", last_name(path)[0] ? last_name(path) : path, "path",
                          path, "kind", kind, "bytes", (json_int_t)(S_ISREG(file.st_mode) ? file.st_size : 0),
                          "modified", (json_int_t)file.st_mtime, "is_folder", S_ISDIR(file.st_mode))) != 0;
    }
    json_decref(paths);
    return json_pack("{so si}", "entries", entries, "not_utf8", unnamed);
}
