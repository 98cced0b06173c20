/* Opens the state and the spool, and takes up what an earlier daemon left there. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/scans/scan_memory.h"
#include "daemon/state/files.h"
#include "daemon/state/records.h"

/* A daemon that was killed needs a moment to go, and a GPU's worker longer. */
#define DAEMON_GOES_S 5.0
#define WORKERS_GO_S 60.0

/* What the folder had, read before the pool is opened. Any may be NULL. */
struct found {
    json_t *head, *sources, *watchers;
    json_t *scans; /* by their files' names, in the order of their ids */
    bool is_stale; /* the machine has restarted, so a disk may have lost any page */
};

static void report_damage(struct server *server, const char *name, const struct error *error) {
    log_line(LOG_ERR, "the state's record %s/%s is damaged, and is set aside: %s", server->config.state, name,
             error->text);
    set_aside(server->state.folder, name);
    server->state.damaged++;
}

static json_t *read_record(struct server *server, const char *name) {
    struct error error;
    json_t *record = record_file_read(server->state.folder, name, &error);
    if (!record && error.status != STATUS_NOT_FOUND)
        report_damage(server, name, &error);
    return record;
}

static int is_scan_record(const struct dirent *entry) {
    return strncmp(entry->d_name, SCAN_RECORD, strlen(SCAN_RECORD)) == 0;
}

static json_t *read_scans(struct server *server) {
    json_t *scans = json_object();
    struct dirent **entries = NULL;
    const int count = scandirat(server->state.folder, ".", &entries, is_scan_record, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const int64_t id = strtoll(name + strlen(SCAN_RECORD), NULL, 10);
        json_t *record = read_record(server, name);
        char own[32];
        snprintf(own, sizeof own, SCAN_RECORD "%" PRId64,
                 message_integer(json_object_get(record, "scan"), "id"));
        if (record && strcmp(own, name) != 0)
            report_damage(server, name, &(struct error){STATUS_INVALID, "it is another scan's"});
        else if (record)
            json_object_set(scans, name, record);
        if (id < INT32_MAX)
            server->last_scan_id = max64(server->last_scan_id, id);
        json_decref(record);
        free(entries[i]);
    }
    free((void *)entries);
    return scans;
}

static void read_boot_id(char *boot, size_t size) {
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, boot, size - 1) > 0)
        boot[strcspn(boot, "\n")] = 0;
    if (fd >= 0)
        close(fd);
}

/* Without its head, the state may have lost the highest id, so ids may come again: that is a new epoch. */
static struct found read_records(struct server *server) {
    struct state *state = &server->state;
    struct found found = {read_record(server, HEAD_RECORD), read_record(server, SOURCES_RECORD),
                          read_record(server, WATCHERS_RECORD), read_scans(server), false};
    read_boot_id(state->boot, sizeof state->boot);
    found.is_stale = found.head && strcmp(message_text(found.head, "boot"), state->boot) != 0;
    if (!found.is_stale && strlen(message_text(found.head, "epoch")) == SESSION_TOKEN_LENGTH)
        memcpy(server->epoch, message_text(found.head, "epoch"), SESSION_TOKEN_LENGTH);
    server->last_scan_id = max64(server->last_scan_id, message_integer(found.head, "last_scan"));
    server->scans_lost = message_integer(found.head, "scans_lost");
    return found;
}

static bool has_unsaved_scans(const struct found *found) {
    const char *name;
    json_t *record;
    json_object_foreach(found->scans, name, record) {
        if (strcmp(message_text(json_object_get(record, "scan"), "state"), "open") == 0)
            return true;
    }
    for (size_t i = 0; i < json_array_size(found->watchers); i++) {
        const json_t *claims = json_object_get(json_array_get(found->watchers, i), "claims");
        for (size_t k = 0; k < json_array_size(claims); k++)
            if (!json_object_get(json_array_get(claims, k), "loss"))
                return true;
    }
    return false;
}

/* The configuration stays as it was stated, for reloads to compare with. */
static struct config sizes_for(const struct server *server, const struct found *found) {
    struct config config = server->config;
    const int64_t before = message_integer(found->head, "scan_bytes");
    if (before > pool_border(&config) && !found->is_stale && has_unsaved_scans(found)) {
        log_line(LOG_WARNING, "the pool keeps its %s for scans until a restart finds none open or unsaved",
                 bytes_text(before).text);
        config.memory = before + config.slice_memory;
    }
    return config;
}

static void restore_scans(struct restoration *restoration, const struct found *found) {
    struct server *server = restoration->server;
    const char *name;
    json_t *record;
    json_object_foreach(found->scans, name, record) {
        struct error error = {STATUS_NO_MEMORY, "the machine has restarted"};
        if (!found->is_stale && scan_from_record(restoration, record, &error))
            continue;
        if (error.status != STATUS_NO_MEMORY) {
            report_damage(server, name, &error);
            continue;
        }
        log_line(LOG_WARNING, "%s '%s' is not kept: %s", name,
                 message_text(json_object_get(record, "scan"), "name"), error.text);
        unlinkat(server->state.folder, name, 0);
    }
}

static bool lacks_arrays(struct stack *const stacks[STACK_COUNT]) {
    bool lacks = false;
    for (int i = 0; i < STACK_COUNT; i++)
        lacks |= stacks[i] && stacks[i]->shape.frames == 0;
    return lacks;
}

static void drop_what_found_no_room(struct server *server) {
    for (struct source *source = server->sources; source; source = source->next)
        if (lacks_arrays(source->stacks))
            source_drop_flats(server, source);
    for (struct scan *scan = server->scans; scan; scan = scan->next) {
        scan->stored_signature = 2; /* it has a record, which is out of date */
        if (lacks_arrays(scan->stacks)) {
            log_line(LOG_ERR, "scan %" PRId64 " '%s' is not kept: the pool has no room to upgrade it",
                     scan->id, scan->name);
            scan->source[0] = 0;
            scan_delete(scan);
        }
        server->state.restored += !scan->deleted;
    }
}

static void restore(struct restoration *restoration, const struct found *found) {
    struct server *server = restoration->server;
    struct error error;
    restore_scans(restoration, found);
    for (size_t i = 0; i < json_array_size(found->sources) && !found->is_stale; i++)
        if (!source_from_record(restoration, json_array_get(found->sources, i), &error))
            log_line(LOG_WARNING, "a source's flats are not kept: %s", error.text);
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        source_note_opened(server, scan);
    stacks_upgrade(restoration);
    drop_what_found_no_room(server);
    stacks_finish(restoration);
    const char *cause = found->is_stale ? "the machine has restarted" : "the daemon's state was damaged";
    for (size_t i = 0; i < json_array_size(found->watchers); i++)
        if (!watcher_from_record(server, json_array_get(found->watchers, i), cause, &error))
            report_damage(server, WATCHERS_RECORD, &error);
    log_line(LOG_INFO, "state: %" PRId64 " scans are back from %s", server->state.restored,
             server->config.state);
    server->state.last_scan_id = -1;
    server->sources_changed = server->watchers_changed = true;
}

/* -1 after a failure, which `holder` then explains. */
static int open_locked(int folder, const char *path, const char *name, double seconds, const char *holder,
                       struct error *error) {
    const int fd = private_file_open(folder, path, name, error);
    if (fd < 0 || lock_within(fd, seconds))
        return fd;
    error_set(error, STATUS_STATE, "%s/%s is in use by %s", path, name, holder);
    close(fd);
    return -1;
}

static bool open_spool(const struct config *config, int *fd, struct error *error) {
    const int folder = folder_open(config->spool, false, error);
    if (folder < 0)
        return false;
    *fd = open_locked(folder, config->spool, "spool", DAEMON_GOES_S, "another daemon", error);
    close(folder);
    return *fd >= 0;
}

/* Workers share the pool's lock. So those of a dead daemon, which might still write slices, are gone once it
 * is had. */
static bool open_pool_file(struct server *server, int *fd, struct error *error) {
    const char *path = server->config.state;
    const int folder = server->state.folder = folder_open(path, true, error);
    if (folder < 0)
        return false;
    if (!lock_within(folder, DAEMON_GOES_S))
        return fail(error, STATUS_STATE, "another daemon keeps its state in %s", path);
    struct stat draft;
    if (fstatat(folder, "draft", &draft, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(draft.st_mode))
        set_aside(folder, "draft");
    *fd = open_locked(folder, path, "pool", WORKERS_GO_S, "a worker of an earlier daemon, which does not end",
                      error);
    return *fd >= 0;
}

bool state_open(struct server *server, struct error *error) {
    const struct config *config = &server->config;
    int pool_fd = -1, spool_fd = -1;
    if (!token_make(server->epoch, error) || (config->state[0] && !open_pool_file(server, &pool_fd, error)) ||
        (config->spool[0] && !open_spool(config, &spool_fd, error)))
        return false;
    if (pool_fd < 0 && spool_fd >= 0 && ftruncate(spool_fd, 0) != 0)
        return fail(error, STATUS_SYSTEM, "cannot empty the spool in %s: %m", config->spool);
    if (pool_fd < 0)
        return pool_open(&server->pool, config, -1, spool_fd, error);

    const struct found found = read_records(server);
    const struct config sizes = sizes_for(server, &found);
    struct restoration restoration = {
        server, {lseek(pool_fd, 0, SEEK_END), max64(0, lseek(spool_fd, 0, SEEK_END))}, NULL};
    const bool ok = pool_open(&server->pool, &sizes, pool_fd, spool_fd, error);
    if (ok) {
        server->now = now_s();
        restore(&restoration, &found);
        server->state.is_kept = true;
        state_commit(server);
    }
    json_t *const records[] = {found.head, found.sources, found.watchers, found.scans};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        json_decref(records[i]);
    return ok;
}
