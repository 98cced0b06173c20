#include "client/formats/draft.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What an earlier run leaves in a folder. Nothing else there is ever removed. */
static const char *const own_patterns[] = {".", "..", "slice_*.tif"};

static bool is_foreign(const struct dirent *entry) {
    for (size_t i = 0; i < sizeof own_patterns / sizeof *own_patterns; i++)
        if (fnmatch(own_patterns[i], entry->d_name, 0) == 0)
            return false;
    return true;
}

static bool check_folder(const struct draft *draft, struct error *error) {
    DIR *folder = opendir(draft->final_path);
    bool ok = folder || fail(error, STATUS_INVALID, "%s: %m", draft->final_path);
    int entries = 0;
    for (const struct dirent *entry; ok && (entry = readdir(folder)); entries++)
        ok = !is_foreign(entry) ||
             fail(error, STATUS_INVALID, "%s holds other files, such as %s: name a new folder",
                  draft->final_path, entry->d_name);
    if (folder)
        closedir(folder);
    return ok &&
           (entries <= 2 || draft->force ||
            fail(error, STATUS_INVALID, "%s already holds slices: --force replaces them", draft->final_path));
}

static bool check_replaceable(const struct draft *draft, struct error *error) {
    struct stat file;
    if (stat(draft->final_path, &file) != 0)
        return true;
    if (draft->is_folder)
        return check_folder(draft, error);
    if (!S_ISREG(file.st_mode))
        return fail(error, STATUS_INVALID, "%s exists, and is not a file", draft->final_path);
    return draft->force || fail(error, STATUS_INVALID, "%s exists: --force replaces it", draft->final_path);
}

bool draft_begin(struct draft *draft, const char *final_path, bool is_folder, bool force,
                 struct error *error) {
    int length = (int)strlen(final_path);
    while (length > 1 && final_path[length - 1] == '/')
        length--;
    *draft = (struct draft){.is_folder = is_folder, .force = force};
    snprintf(draft->final_path, sizeof draft->final_path, "%.*s", length, final_path);
    if (snprintf(draft->path, sizeof draft->path, "%.*s.partial-%d", length, final_path, getpid()) >=
        PATH_MAX)
        return fail(error, STATUS_INVALID, "the output's path is too long");
    if (!check_replaceable(draft, error))
        return false;
    const int made = is_folder ? mkdir(draft->path, 0777)
                               : open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (!is_folder && made >= 0)
        close(made);
    draft->exists = made >= 0;
    return draft->exists || fail(error, STATUS_SYSTEM, "cannot write %s: %m", draft->final_path);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static bool remove_tree(const char *path) {
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0;
}

bool draft_publish(struct draft *draft, struct error *error) {
    /* Something may have taken the name meanwhile. */
    if (!check_replaceable(draft, error))
        return false;
    char old[PATH_MAX + 8];
    snprintf(old, sizeof old, "%s-old", draft->path);
    const bool moved_old = draft->is_folder && rename(draft->final_path, old) == 0;
    if (rename(draft->path, draft->final_path) != 0)
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", draft->final_path);
    draft->exists = false;
    return !moved_old || remove_tree(old) || fail(error, STATUS_SYSTEM, "cannot remove %s: %m", old);
}

void draft_discard(struct draft *draft) {
    if (draft->exists)
        remove_tree(draft->path);
    draft->exists = false;
}
