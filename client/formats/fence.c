#include "client/formats/fence.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_util.h"
#include "proto/basics.h"

#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITING                                                                                              \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |             \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR)
#define ALL_OF_FIRST_VERSION (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1)

static struct {
    json_t *folders;
    int ruleset; /* negative without Landlock */
} fence = {NULL, -1};

/* For plugins and character sets, host names, and what the program asks about itself. */
static const char *const system_paths[] = {"/lib",
                                           "/lib64",
                                           "/usr/lib",
                                           "/usr/lib64",
                                           "/usr/local/lib",
                                           "/etc/ld.so.cache",
                                           "/etc/hosts",
                                           "/etc/resolv.conf",
                                           "/etc/nsswitch.conf",
                                           "/proc/self/mountinfo"};

/* The descriptor stays open, since /proc forgets a rule's file otherwise. */
static bool allow(const char *path, uint64_t access) {
    const struct landlock_path_beneath_attr rule = {is_folder(path) ? access : LANDLOCK_ACCESS_FS_READ_FILE,
                                                    open(path, O_PATH | O_CLOEXEC)};
    return syscall(SYS_landlock_add_rule, fence.ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static void allow_system(void) {
    char path[PATH_MAX];
    unsigned plugin_paths = 0;
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        allow(system_paths[i], READING);
    hdf5_be_quiet();
    H5PLsize(&plugin_paths);
    for (unsigned i = 0; i < plugin_paths; i++)
        if (H5PLget(i, path, sizeof path) > 0)
            allow(path, READING);
}

bool fence_raise(char *const *folders, int count, const char *readable, struct error *error) {
    const struct landlock_ruleset_attr handled = {.handled_access_fs = ALL_OF_FIRST_VERSION};
    fence.folders = json_array();
    fence.ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    for (int i = 0; i < count; i++) {
        char real[PATH_MAX];
        if (!realpath(folders[i], real))
            return fail(error, STATUS_NOT_FOUND, "%s: %m", folders[i]);
        if (!is_folder(real))
            return fail(error, STATUS_INVALID, "%s is no folder: name the folder that holds it", folders[i]);
        if (json_array_append_new(fence.folders, json_string(real)) != 0)
            return fail(error, STATUS_INVALID, "the path of %s is not UTF-8", folders[i]);
        if (fence_is_enforced() && !allow(real, READING | WRITING))
            return fail(error, STATUS_SYSTEM, "Landlock refuses %s: %m", real);
    }
    if (fence_is_enforced()) {
        allow_system();
        allow(readable, LANDLOCK_ACCESS_FS_READ_FILE);
    }
    return true;
}

const json_t *fence_folders(void) {
    return fence.folders;
}

bool fence_is_enforced(void) {
    return fence.ruleset >= 0;
}

bool fence_enter(struct error *error) {
    static _Thread_local bool has_entered;
    has_entered = has_entered || !fence_is_enforced() ||
                  (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                   syscall(SYS_landlock_restrict_self, fence.ruleset, 0) == 0);
    return has_entered || fail(error, STATUS_SYSTEM, "Landlock has failed: %m");
}

/* Of as much of the path as exists. False if the rest could lead elsewhere, by a dangling link or by "..". */
static bool resolve(const char *path, char real[PATH_MAX]) {
    char start[PATH_MAX];
    if (snprintf(start, sizeof start, "%s%s", path[0] == '/' ? "" : "./", path) >= PATH_MAX)
        return false;
    for (char *slash; !realpath(start[0] ? start : "/", real); *slash = 0)
        if (lstat(start, &(struct stat){0}) == 0 || !(slash = strrchr(start, '/')) ||
            strcmp(slash, "/..") == 0)
            return false;
    return true;
}

static bool is_inside(const char *real) {
    for (size_t i = 0; i < json_array_size(fence.folders); i++) {
        const char *folder = json_string_value(json_array_get(fence.folders, i));
        const size_t length = strlen(folder) - has_suffix(folder, "/");
        if (strncmp(real, folder, length) == 0 && (real[length] == '/' || !real[length]))
            return true;
    }
    return false;
}

bool fence_check(const char *path, struct error *error) {
    char real[PATH_MAX];
    if (!fence.folders || (resolve(path, real) && is_inside(real)))
        return true;
    error_set(error, STATUS_DENIED, "%s leads outside the folders that tomoctl web was given", path);
    errno = EACCES;
    return false;
}

bool fence_check_all(const json_t *paths, struct error *error) {
    for (size_t i = 0; fence.folders && i < json_array_size(paths); i++)
        if (!fence_check(json_string_value(json_array_get(paths, i)), error))
            return false;
    return true;
}
