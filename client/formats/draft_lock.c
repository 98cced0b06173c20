#include "client/formats/draft_lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "proto/basics.h"

/* The 1 is the version of these rules. */
#define LOCK_NAME ".tomod-lock1-"
#define MOST_TRIES 100
/* Release 1.0 took no lock, and ended a draft's name with its process id. */
#define LONGEST_PID 7
#define UNLOCKED_DRAFT_S (24 * 3600.0)

struct folder {
    char path[PATH_MAX]; /* ends in a slash */
    struct dirent **entries;
    int count;
};

struct path {
    char text[PATH_MAX + 2 * NAME_MAX];
};

static struct path path_in(const struct folder *folder, const char *name, const char *more) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", folder->path, name, more);
    return path;
}

/* Some network mounts keep each host's locks to itself. */
static bool shares_locks(const char *folder) {
    static const char *const signs[] = {",nolock",     ",local_lock=all", ",local_lock=posix",
                                        ",localflock", ",nobrl",          " fuse.sshfs "};
    struct stat file;
    FILE *mounts = stat(folder, &file) == 0 ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!mounts)
        return true;
    char device[32], *line = NULL;
    snprintf(device, sizeof device, " %u:%u ", major(file.st_dev), minor(file.st_dev));
    bool shares = true;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        for (size_t i = 0; i < COUNT_OF(signs) && strstr(line, device); i++)
            shares &= !strstr(line, signs[i]);
    free(line);
    fclose(mounts);
    return shares;
}

/* It belongs to the open file, so it also holds against this process's other threads. */
static bool try_lock(int fd, short type) {
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_whence = SEEK_SET}) == 0;
}

/* The draft loses its name first. A writer that is alive after all then fails, and cannot publish what is
 * left. */
static bool remove_draft(const struct folder *folder, const char *name) {
    const struct path doomed = path_in(folder, ".tomod", strrchr(name, '.'));
    if (strcmp(name, last_name(doomed.text)) != 0) {
        remove_tree(doomed.text);
        if (rename(path_in(folder, name, "").text, doomed.text) != 0)
            return errno == ENOENT;
    }
    return remove_tree(doomed.text) || errno == ENOENT;
}

/* Parts take their name just before their volume does, so they go with a volume that is still a draft. */
static bool remove_drafts_of(const struct folder *folder, const char *id) {
    char mark[32], replaced_mark[32], parts[NAME_MAX + 32];
    snprintf(mark, sizeof mark, DRAFT_MARK "%.8s", id);
    snprintf(replaced_mark, sizeof replaced_mark, DRAFT_MARK "%.8s" REPLACED_MARK, id);
    bool ok = true;
    for (int i = 0; i < folder->count; i++) {
        const char *name = folder->entries[i]->d_name;
        if (!has_suffix(name, mark) && !has_suffix(name, replaced_mark))
            continue;
        snprintf(parts, sizeof parts, "%.*s" PARTS_MARK "%.8s", (int)(strrchr(name, '.') - name), name, id);
        if (access(path_in(folder, name, "").text, F_OK) == 0)
            remove_tree(path_in(folder, parts, "").text);
        ok &= remove_draft(folder, name);
    }
    return ok;
}

static int is_of_interest(const struct dirent *entry) {
    return strstr(entry->d_name, DRAFT_MARK) || strstr(entry->d_name, LOCK_NAME) == entry->d_name;
}

static bool list(struct folder *folder) {
    folder->count = scandir(folder->path, &folder->entries, is_of_interest, NULL);
    return folder->count >= 0;
}

static void forget_list(struct folder *folder) {
    for (int i = 0; i < folder->count; i++)
        free(folder->entries[i]);
    free((void *)folder->entries);
}

/* The folder is listed again, since the writer may have made its draft, and died, after the first time. */
static void remove_if_dead(struct folder folder, const char *lock_name) {
    const struct path lock = path_in(&folder, lock_name, "");
    const int fd = open(lock.text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (try_lock(fd, F_RDLCK) && list(&folder)) {
        if (remove_drafts_of(&folder, lock_name + strlen(LOCK_NAME)))
            unlink(lock.text);
        forget_list(&folder);
    }
    close(fd);
}

static bool is_old_unlocked_draft(const struct folder *folder, const char *name, const char *output_name) {
    const size_t length = strlen(output_name);
    if (strncmp(name, output_name, length) != 0 ||
        strncmp(name + length, DRAFT_MARK, strlen(DRAFT_MARK)) != 0)
        return false;
    const char *pid = name + length + strlen(DRAFT_MARK);
    struct stat file;
    return pid[0] && strlen(pid) <= LONGEST_PID && !pid[strspn(pid, "0123456789")] &&
           lstat(path_in(folder, name, "").text, &file) == 0 &&
           difftime(time(NULL), file.st_mtime) > UNLOCKED_DRAFT_S;
}

/* What cannot be removed, such as another user's, is left for a writer who can. */
static void sweep(struct folder *folder, const char *output_name) {
    if (!list(folder))
        return;
    for (int i = 0; i < folder->count; i++) {
        const char *name = folder->entries[i]->d_name;
        if (strstr(name, LOCK_NAME) == name && strlen(name) == strlen(LOCK_NAME) + DRAFT_ID_LENGTH)
            remove_if_dead(*folder, name);
        else if (is_old_unlocked_draft(folder, name, output_name))
            remove_draft(folder, name);
    }
    forget_list(folder);
}

static bool still_has_its_name(const struct draft_lock *lock) {
    struct stat held, named;
    return fstat(lock->fd, &held) == 0 && stat(lock->path, &named) == 0 && held.st_ino == named.st_ino;
}

bool draft_lock_take(struct draft_lock *lock, const char *output) {
    struct folder folder;
    folder_of(output, folder.path);
    const bool can_lock = shares_locks(folder.path);
    if (can_lock)
        sweep(&folder, last_name(output));
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        uint32_t id;
        if (getrandom(&id, sizeof id, 0) != sizeof id)
            return false;
        snprintf(lock->id, sizeof lock->id, "%08x", id);
        /* A draft that has no lock file is never taken for dead. */
        if (!can_lock)
            return true;
        const struct path path = path_in(&folder, LOCK_NAME, lock->id);
        if ((lock->fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
            return false;
        memcpy(lock->path, path.text, strlen(path.text) + 1);
        /* Until it is locked, another writer's sweep may take it for a dead one's. */
        const bool locked = try_lock(lock->fd, F_WRLCK),
                   has_no_locks = !locked && errno != EAGAIN && errno != EACCES;
        if (locked && still_has_its_name(lock))
            return true;
        draft_lock_release(lock);
        if (has_no_locks)
            return true;
    }
    errno = EAGAIN;
    return false;
}

void draft_lock_release(struct draft_lock *lock) {
    if (!lock->path[0])
        return;
    close(lock->fd); /* first, or NFS would keep it under another name */
    unlink(lock->path);
    lock->path[0] = 0;
}
