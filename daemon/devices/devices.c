#include "daemon/devices/devices.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/log.h"

static const char *const kinds[] = {"cuda", "opencl", "host", NULL};

#define INSTANCE_PREFIX "MIG-"
#define VISIBLE_DEVICES "CUDA_VISIBLE_DEVICES="

/* CUDA shows a process only one MIG instance of its own choosing, unless the environment names one. */
static bool is_instance(const char *kind, const char *uuid) {
    return strcmp(kind, "cuda") == 0 && strncmp(uuid, INSTANCE_PREFIX, strlen(INSTANCE_PREFIX)) == 0;
}

/* The daemon's own, with `visible` unless that is NULL. The caller frees the list. */
static char **environment_with(char *visible) {
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **entries = allocate((count + 2) * sizeof *entries);
    for (size_t i = 0; i < count; i++)
        if (!visible || strncmp(environ[i], VISIBLE_DEVICES, strlen(VISIBLE_DEVICES)) != 0)
            entries[kept++] = environ[i];
    entries[kept] = visible;
    return entries;
}

bool devices_spawn(const struct config *config, const char *kind, const char *uuid, const char *argument,
                   int fd, int as, pid_t *pid, struct error *error) {
    char visible[sizeof VISIBLE_DEVICES + sizeof config->devices];
    snprintf(visible, sizeof visible, VISIBLE_DEVICES "%s", uuid);
    char **environment = environment_with(is_instance(kind, uuid) ? visible : NULL);
    char program[MAX_PATH_BYTES + 64];
    snprintf(program, sizeof program, "%s/tomod-worker-%s", config->worker_directory, kind);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, as);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    const int failure =
        posix_spawn(pid, program, &actions, NULL, (char *[]){program, (char *)argument, NULL}, environment);
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    if (failure == ENOENT)
        return fail(error, STATUS_DEVICE, "this install has no %s", program);
    return failure == 0 || fail(error, STATUS_DEVICE, "cannot run %s: %s", program, strerror(failure));
}

/* Fills `listing` with a line "INDEX UUID" for each device of the kind. */
static bool list_devices(const struct config *config, const char *kind, const char *wanted, char *listing,
                         size_t size, struct error *error) {
    int ends[2], status = 0;
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, STATUS_SYSTEM, "cannot make a pipe: %m");
    const bool started = devices_spawn(config, kind, wanted, "--list", ends[1], STDOUT_FILENO, &pid, error);
    close(ends[1]);
    size_t used = 0;
    for (ssize_t got; (got = read(ends[0], listing + used, size - 1 - used)) > 0;)
        used += (size_t)got;
    listing[used] = 0;
    close(ends[0]);
    if (!started)
        return false;
    waitpid(pid, &status, 0);
    if (status == 0 && used > 0)
        return true;
    return fail(error, STATUS_DEVICE, "%.*s", used ? (int)strcspn(listing, "\n") : 64,
                used     ? listing
                : status ? "its worker program does not run"
                         : "there are none");
}

/* Adds the devices that `wanted`, an index or the start of a UUID, names; all of them if it is empty. */
static bool add_devices(const struct config *config, const char *kind, const char *wanted,
                        struct worker *workers, int *count, struct error *error) {
    char listing[8192], *rest;
    const bool instance = is_instance(kind, wanted);
    if (!list_devices(config, kind, wanted, listing, sizeof listing, error))
        return instance ? fail(error, STATUS_DEVICE,
                               "no %s device %s: %s; give the whole UUID, from `nvidia-smi -L`", kind, wanted,
                               error->text)
                        : fail(error, STATUS_DEVICE, "no %s device: %s", kind, error->text);
    int listed = 0, matches = 0;
    for (char *line = strtok_r(listing, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest), listed++) {
        const char *index = strsep(&line, " "), *uuid = instance ? wanted : line ? line : "";
        const bool by_uuid = wanted[strspn(wanted, "0123456789")];
        if (by_uuid ? strncasecmp(wanted, uuid, strlen(wanted)) != 0
                    : wanted[0] && strcmp(wanted, index) != 0)
            continue;
        if (*count == MAX_DEVICES)
            return fail(error, STATUS_LIMIT, "devices may name at most %d", MAX_DEVICES);
        struct worker *worker = &workers[(*count)++];
        *worker = (struct worker){.index = (int)strtol(index, NULL, 10), .channel = -1, .since = -INFINITY};
        snprintf(worker->kind, sizeof worker->kind, "%s", kind);
        snprintf(worker->uuid, sizeof worker->uuid, "%s", uuid);
        if (instance) /* each has the index 0 */
            snprintf(worker->name, sizeof worker->name, "%s:%.12s", kind, uuid);
        else
            snprintf(worker->name, sizeof worker->name, strcmp(kind, "host") == 0 ? "%s" : "%s:%d", kind,
                     worker->index);
        matches++;
    }
    return matches == 1 || !wanted[0] ||
           fail(error, STATUS_DEVICE,
                "%s:%s names %d of the %d %s devices; `tomod-worker-%s --list` shows them", kind, wanted,
                matches, listed, kind, kind);
}

/* Without `workers`, only checks the spelling. */
static bool walk_list(const struct config *config, struct worker *workers, int *count, struct error *error) {
    char list[sizeof config->devices], *rest;
    memcpy(list, config->devices, sizeof list);
    char *item = strtok_r(list, ", ", &rest);
    if (!item)
        return fail(error, STATUS_INVALID, "devices names none");
    for (; item; item = strtok_r(NULL, ", ", &rest)) {
        const char *kind = strsep(&item, ":"), *const *known = kinds;
        while (*known && strcmp(*known, kind) != 0)
            known++;
        if (!*known)
            return fail(error, STATUS_INVALID,
                        "devices must be auto, or a list of cuda, opencl and host, not '%s'", kind);
        if (workers && !add_devices(config, kind, item ? item : "", workers, count, error))
            return false;
    }
    return true;
}

bool devices_check(const struct config *config, struct error *error) {
    return strcmp(config->devices, "auto") == 0 || walk_list(config, NULL, NULL, error);
}

bool devices_find(const struct config *config, struct worker *workers, int *count, struct error *error) {
    if (strcmp(config->devices, "auto") != 0)
        return walk_list(config, workers, count, error) ||
               fail(error, error->status, "%s. Mend that, or set devices to others, such as host",
                    error->text);
    if (add_devices(config, "cuda", "", workers, count, error))
        return true;
    log_line(LOG_NOTICE, "using the host's cores, since there is %s", error->text);
    return add_devices(config, "host", "", workers, count, error);
}
