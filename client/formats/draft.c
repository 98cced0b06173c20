#include "client/formats/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/formats/file_io.h"

/* `inner` is "", or a folder inside the output with a slash after it. */
// NOLINTNEXTLINE(misc-no-recursion): it enters only the few levels that the format owns
static bool check_entries(const struct draft *draft, const char *inner, bool *any, struct error *error) {
    char path[2 * PATH_MAX], name[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", draft->final_path, inner);
    DIR *folder = opendir(path);
    if (!folder)
        return fail(error, STATUS_INVALID, "%s: %m", draft->final_path);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct stat file = {0};
        fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW);
        const bool is_folder = S_ISDIR(file.st_mode);
        snprintf(name, sizeof name, "%.1000s%s%s", inner, entry->d_name, is_folder ? "/" : "");
        *any = true;
        ok = (((is_folder || S_ISREG(file.st_mode)) && draft->owns(draft->final_path, name)) ||
              fail(error, STATUS_INVALID, "%s holds other files, such as %s: name a new folder",
                   draft->final_path, name)) &&
             (!is_folder || check_entries(draft, name, any, error));
    }
    closedir(folder);
    return ok;
}

static bool is_mount_point(const char *path) {
    struct statx file;
    return statx(AT_FDCWD, path, 0, 0, &file) == 0 && file.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool check_folder(const struct draft *draft, struct error *error) {
    bool any = false;
    if (is_same_file(draft->final_path, ".") || is_mount_point(draft->final_path))
        return fail(error, STATUS_INVALID,
                    "'%s' is the working folder or a mount point, which cannot be replaced: name a new "
                    "folder inside it",
                    draft->final_path);
    return check_entries(draft, "", &any, error) &&
           (!any || draft->force ||
            fail(error, STATUS_INVALID, "%s already holds slices: --force replaces them", draft->final_path));
}

static bool check_replaceable(const struct draft *draft, struct error *error) {
    struct stat file;
    if (stat(draft->final_path, &file) != 0)
        return true;
    if (draft->owns)
        return check_folder(draft, error);
    if (!S_ISREG(file.st_mode))
        return fail(error, STATUS_INVALID, "%s exists, and is not a file", draft->final_path);
    return draft->force || fail(error, STATUS_INVALID, "%s exists: --force replaces it", draft->final_path);
}

static bool cannot_write(const struct draft *draft, struct error *error) {
    return fail(error, STATUS_SYSTEM, "cannot write %s: %m", draft->final_path);
}

static bool make(struct draft *draft, const char *id, struct error *error) {
    if (snprintf(draft->path, sizeof draft->path, "%s" DRAFT_MARK "%s", draft->final_path, id) >= PATH_MAX)
        return fail(error, STATUS_INVALID, "the output's path is too long");
    draft->exists = draft->owns ? mkdir(draft->path, 0777) == 0 : write_new_file(draft->path, NULL, 0);
    draft->folder = draft->exists && draft->owns ? open(draft->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return draft->exists || cannot_write(draft, error);
}

static void let_go(struct draft *draft) {
    if (draft->exists && draft->folder >= 0)
        close(draft->folder);
    draft->exists = false;
}

bool draft_begin(struct draft *draft, const char *final_path, draft_owns *owns, bool force,
                 struct error *error) {
    int length = (int)strlen(final_path);
    while (length > 1 && final_path[length - 1] == '/')
        length--;
    *draft = (struct draft){.owns = owns, .force = force};
    snprintf(draft->final_path, sizeof draft->final_path, "%.*s", length, final_path);
    /* A link to a folder may lead to the disk that has room, so the slices go there. */
    char target[PATH_MAX];
    struct stat file;
    if (owns && lstat(draft->final_path, &file) == 0 && S_ISLNK(file.st_mode) &&
        realpath(draft->final_path, target))
        memcpy(draft->final_path, target, strlen(target) + 1);
    return fence_check(draft->final_path, error) &&
           (draft_lock_take(&draft->lock, draft->final_path) || cannot_write(draft, error)) &&
           check_replaceable(draft, error) && make(draft, draft->lock.id, error);
}

bool draft_begin_parts(struct draft *parts, const struct draft *output, draft_owns *owns,
                       struct error *error) {
    *parts = (struct draft){.owns = owns};
    if (snprintf(parts->final_path, PATH_MAX, "%s" PARTS_MARK "%s", output->final_path, output->lock.id) >=
        PATH_MAX)
        return fail(error, STATUS_INVALID, "the output's path is too long");
    return check_replaceable(parts, error) && make(parts, output->lock.id, error);
}

bool draft_veil(struct draft *draft, int fd, struct error *error) {
    static const char blank[sizeof draft->signature];
    return (read_at(fd, draft->signature, sizeof blank, 0) && write_at(fd, blank, sizeof blank, 0)) ||
           cannot_write(draft, error);
}

bool draft_unveil(const struct draft *draft, int fd, struct error *error) {
    return write_at(fd, draft->signature, sizeof draft->signature, 0) || cannot_write(draft, error);
}

/* NFS and some others cannot rename without replacing. */
static bool take_name(const struct draft *draft) {
    const unsigned flags = draft->force || draft->owns ? 0 : RENAME_NOREPLACE;
    return renameat2(AT_FDCWD, draft->path, AT_FDCWD, draft->final_path, flags) == 0 ||
           (errno == EINVAL && rename(draft->path, draft->final_path) == 0);
}

bool draft_publish(struct draft *draft, struct error *error) {
    /* Something may have taken the name meanwhile. */
    if (!(sync_tree(draft->path, draft->folder) || cannot_write(draft, error)) ||
        !check_replaceable(draft, error))
        return false;
    char old[PATH_MAX + 8];
    snprintf(old, sizeof old, "%s" REPLACED_MARK, draft->path);
    const bool moved_old = draft->owns && draft->force && rename(draft->final_path, old) == 0;
    if (!take_name(draft)) {
        cannot_write(draft, error);
        if (moved_old)
            rename(old, draft->final_path);
        return false;
    }
    let_go(draft);
    return (sync_name(draft->final_path) || cannot_write(draft, error)) &&
           (!moved_old || draft_remove(old, error));
}

bool draft_check_removable(const char *folder, draft_owns *owns, struct error *error) {
    struct draft draft = {.owns = owns, .force = true};
    snprintf(draft.final_path, sizeof draft.final_path, "%s", folder);
    return check_folder(&draft, error);
}

bool draft_remove(const char *folder, struct error *error) {
    return remove_tree(folder) || fail(error, STATUS_SYSTEM, "cannot remove %s: %m", folder);
}

void draft_discard(struct draft *draft) {
    if (draft->exists)
        remove_tree(draft->path);
    let_go(draft);
    draft_lock_release(&draft->lock);
}
