#include "client/formats/hdf5_storage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/hdf5_chunks.h"
#include "client/formats/hdf5_filters.h"
#include "client/formats/hdf5_read.h"

#define MOST_VIRTUAL_LEVELS 8
/* For sockets, outputs and the like. */
#define SPARE_FILES 200

static const struct {
    H5Z_filter_t id;
    const char *name, *package;
} plugins[] = {
    {307, "bzip2", "hdf5-filter-plugin"},
    {32001, "Blosc", "hdf5-filter-plugin-blosc-serial"},
    {32004, "LZ4", "hdf5-filter-plugin"},
    {32008, "bitshuffle", "bitshuffle"},
};

struct study {
    struct storage *storage;
    struct findings *findings;
    struct error *error;
};

static bool check_filters(hid_t layout, struct error *error) {
    /* Debian's plugin takes such chunks for uncompressed ones. */
    if (filters_have_bitshuffle_zstd(layout) && !getenv("HDF5_PLUGIN_PATH"))
        return fail(error, STATUS_UNSUPPORTED,
                    "it needs a bitshuffle plugin that has zstd: set HDF5_PLUGIN_PATH to one, such as that "
                    "of the Python package hdf5plugin");
    for (int i = 0; i < H5Pget_nfilters(layout); i++) {
        char name[64] = "";
        unsigned flags;
        const H5Z_filter_t id =
            H5Pget_filter2(layout, (unsigned)i, &flags, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(id) > 0)
            continue;
        for (size_t k = 0; k < COUNT_OF(plugins); k++)
            if (plugins[k].id == id)
                return fail(error, STATUS_UNSUPPORTED,
                            "it needs the HDF5 filter plugin for %s (%d): install the package %s, or set "
                            "HDF5_PLUGIN_PATH",
                            plugins[k].name, id, plugins[k].package);
        return fail(error, STATUS_UNSUPPORTED,
                    "it needs the HDF5 filter plugin %d (%s): set HDF5_PLUGIN_PATH to a folder that has it",
                    id, name[0] ? name : "unnamed");
    }
    return true;
}

static void study_chunks(hid_t dataset, hid_t layout, hid_t space, struct storage *storage) {
    hsize_t chunk[H5S_MAX_RANK], shape[H5S_MAX_RANK], wanted = 1, stored = 0;
    const int rank = H5Pget_chunk(layout, H5S_MAX_RANK, chunk);
    H5Sget_simple_extent_dims(space, shape, NULL);
    for (int i = 0; i < rank; i++)
        wanted *= chunk[i] ? (shape[i] + chunk[i] - 1) / chunk[i] : 0;
    if (H5Dget_num_chunks(dataset, space, &stored) < 0)
        stored = wanted;
    storage->has_values |= stored > 0;
    storage->has_holes |= stored < wanted;
    if (rank < 2 || rank > 4 || H5Pget_nfilters(layout) <= 0)
        return;
    hdf5_to_stack(rank, chunk);
    for (int i = 0; i < 2; i++)
        storage->block[i] = max64(storage->block[i], (int64_t)chunk[i]);
}

/* Looks where HDF5 does: at an absolute name, under $HDF5_VDS_PREFIX, beside the file that refers to it, and
 * in the working folder. */
static bool locate(const char *name, const char *referrer, char path[PATH_MAX]) {
    const int folder = (int)(last_name(referrer) - referrer);
    if (strcmp(name, ".") == 0 || (name[0] == '/' && access(name, F_OK) == 0))
        return snprintf(path, PATH_MAX, "%s", name[0] == '/' ? name : referrer) < PATH_MAX;
    name = name[0] == '/' ? last_name(name) : name;
    for (const char *prefix = getenv("HDF5_VDS_PREFIX"); prefix && *prefix; prefix += *prefix == ':') {
        const int length = (int)strcspn(prefix, ":"), origin = strncmp(prefix, "${ORIGIN}", 9) == 0 ? 9 : 0;
        if (snprintf(path, PATH_MAX, "%.*s%s%.*s/%s", origin ? folder : 0, referrer, origin ? "." : "",
                     length - origin, prefix + origin, name) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
        prefix += length;
    }
    char real[PATH_MAX];
    return (snprintf(path, PATH_MAX, "%.*s%s", folder, referrer, name) < PATH_MAX &&
            access(path, F_OK) == 0) ||
           (snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && access(path, F_OK) == 0) ||
           (realpath(referrer, real) &&
            snprintf(path, PATH_MAX, "%.*s%s", (int)(last_name(real) - real), real, name) < PATH_MAX &&
            access(path, F_OK) == 0);
}

/* In a mapping's names %% stands for %. False if a name has %b, and so stands for as many files as exist. */
static bool unescape(char *name) {
    for (; (name = strchr(name, '%')); name++) {
        if (name[1] != '%')
            return false;
        memmove(name, name + 1, strlen(name));
    }
    return true;
}

static bool is_large_enough(hid_t part, hid_t layout, size_t index, hssize_t mapped) {
    hsize_t shape[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(part), selection = H5Pget_virtual_srcspace(layout, index);
    const int rank = H5Sget_simple_extent_dims(space, shape, NULL);
    bool enough = H5Sget_simple_extent_npoints(space) >= mapped;
    if (H5Sget_select_type(selection) == H5S_SEL_HYPERSLABS &&
        H5Sget_simple_extent_ndims(selection) == rank && H5Sget_select_bounds(selection, first, last) >= 0)
        for (int i = 0; i < rank; i++)
            enough &= last[i] < shape[i];
    H5Sclose(selection);
    H5Sclose(space);
    return enough;
}

static bool study_dataset(hid_t dataset, int level, const struct study *study);

/* `mapped` is how many values it gives, or negative if it gives as many as there are. */
// NOLINTNEXTLINE(misc-no-recursion): MOST_VIRTUAL_LEVELS bounds it
static bool study_mapping(hid_t layout, size_t index, hssize_t mapped, const char *referrer, int level,
                          const struct study *study) {
    struct error *error = study->error;
    char name[PATH_MAX] = "";
    struct place place = {0};
    if (H5Pget_virtual_filename(layout, index, name, sizeof name - 1) < 0 ||
        H5Pget_virtual_dsetname(layout, index, place.object, sizeof place.object - 1) < 0)
        return hdf5_fail(error, "its virtual sources");
    if (!unescape(name) || !unescape(place.object)) {
        snprintf(place.file, sizeof place.file, "%.*s%s",
                 name[0] == '/' ? 0 : (int)(last_name(referrer) - referrer), referrer, name);
        study->storage->has_values = true;
        return fence_check(place.file, error);
    }
    if (!locate(name, referrer, place.file))
        return fail(error, STATUS_INVALID, "its virtual source file %s is missing", name);
    const hid_t part = fence_check(place.file, error) ? hdf5_open_dataset(&place, error) : H5I_INVALID_HID;
    if (part < 0)
        return fail(error, error->status, "its virtual source %s", error->text);
    const bool ok =
        (mapped < 0 || is_large_enough(part, layout, index, mapped) ||
         fail(error, STATUS_INVALID, "its virtual source %s is shorter than the part taken from it",
              place_text(&place).text)) &&
        study_dataset(part, level + 1, study);
    H5Dclose(part);
    return ok;
}

/* The library keeps every source open, and reads one that it cannot open as zeros. */
static bool check_open_files(const struct study *study) {
    json_t *distinct = json_object();
    for (size_t i = 0; i < json_array_size(study->findings->files); i++)
        json_object_set_new_nocheck(distinct, json_string_value(json_array_get(study->findings->files, i)),
                                    json_null());
    const size_t count = json_object_size(distinct);
    json_decref(distinct);
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) != 0 ||
           count + (count < SPARE_FILES ? count : SPARE_FILES) <= files.rlim_cur ||
           fail(study->error, STATUS_LIMIT,
                "its %zu files must be open at once: raise the limit on open files (ulimit -n) from %ju to "
                "%zu",
                count, (uintmax_t)files.rlim_cur, count + SPARE_FILES);
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool study_mappings(hid_t layout, hid_t space, const char *referrer, int level,
                           const struct study *study) {
    size_t count = 0;
    hssize_t unmapped = H5Sget_simple_extent_npoints(space);
    if (level == MOST_VIRTUAL_LEVELS)
        return fail(study->error, STATUS_INVALID, "its virtual sources go round in a circle");
    H5Pget_virtual_count(layout, &count);
    for (size_t i = 0; i < count; i++) {
        const hid_t selection = H5Pget_virtual_vspace(layout, i);
        const hssize_t mapped = H5Sget_select_npoints(selection);
        H5Sclose(selection);
        if (!study_mapping(layout, i, mapped, referrer, level, study))
            return false;
        unmapped = mapped < 0 ? 0 : unmapped - mapped;
    }
    study->storage->has_holes |= unmapped > 0;
    return level > 0 || check_open_files(study);
}

/* Values may be stored in plain files beside the HDF5 file. */
static bool check_external_files(hid_t layout, struct error *error) {
    char name[PATH_MAX] = "";
    for (int i = 0; i < H5Pget_external_count(layout); i++)
        if (H5Pget_external(layout, (unsigned)i, sizeof name - 1, name, NULL, NULL) >= 0 &&
            !fence_check(name, error))
            return false;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool study_dataset(hid_t dataset, int level, const struct study *study) {
    char path[PATH_MAX] = ""; /* of the file that holds it, which a link may have led to */
    H5Fget_name(dataset, path, sizeof path);
    findings_add_file(study->findings, path);
    const hid_t layout = H5Dget_create_plist(dataset), space = H5Dget_space(dataset);
    const H5D_layout_t kind = H5Pget_layout(layout);
    if (kind == H5D_CHUNKED) {
        study_chunks(dataset, layout, space, study->storage);
        study->storage->is_for_chunks = level == 0 && !study->storage->has_holes && chunks_can_read(dataset);
    } else if (kind != H5D_VIRTUAL) {
        const bool stored = H5Dget_storage_size(dataset) > 0 || H5Pget_external_count(layout) > 0;
        study->storage->has_values |= stored;
        study->storage->has_holes |= !stored;
    }
    const bool ok = kind == H5D_VIRTUAL
                        ? study_mappings(layout, space, path, level, study)
                        : check_external_files(layout, study->error) &&
                              (study->storage->is_for_chunks || check_filters(layout, study->error));
    H5Sclose(space);
    H5Pclose(layout);
    return ok;
}

bool hdf5_check_storage(hid_t dataset, const char *name, struct storage *storage, struct findings *findings,
                        struct error *error) {
    *storage = (struct storage){.block = {1, 1}};
    if (!study_dataset(dataset, 0, &(struct study){storage, findings, error}))
        return fail(error, error->status, "%s: %s", name, error->text);
    if (storage->has_values && storage->has_holes)
        warnings_add(findings->warnings, WARNING_UNWRITTEN_PARTS, name);
    return true;
}
