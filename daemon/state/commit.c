/* Keeps the records up to date. */
#include <inttypes.h>
#include <unistd.h>

#include "daemon/state/files.h"
#include "daemon/state/records.h"

struct record_name {
    char text[32];
};

static struct record_name name_of(const struct scan *scan) {
    struct record_name name;
    snprintf(name.text, sizeof name.text, SCAN_RECORD "%" PRId64, scan->id);
    return name;
}

/* Changes whenever its record would. Never 0. */
static uint64_t scan_signature(const struct scan *scan) {
    int64_t facts[] = {scan->state,
                       scan->settled,
                       scan->revision,
                       scan->center_rows.first,
                       scan->center_rows.end,
                       scan->center_frames.first,
                       scan->center_frames.end,
                       scan->center_excluded,
                       scan->center_key,
                       isnan(scan->center.column),
                       scan->was_claimed,
                       (int64_t)json_array_size(json_object_get(scan->warnings, "warnings"))};
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        sum = (sum + (uint64_t)facts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    for (int i = 0; i < STACK_COUNT; i++)
        if (scan->stacks[i])
            sum = (sum + (uint64_t)(scan->stacks[i]->extent.first + scan->stacks[i]->first_row)) *
                  UINT64_C(0x9e3779b97f4a7c15);
    return sum << 1 | 1;
}

void state_forget_scan(struct server *server, struct scan *scan) {
    if (server->state.is_kept && scan->stored_signature)
        unlinkat(server->state.folder, name_of(scan).text, 0);
    scan->stored_signature = 0;
}

static bool commit_head(struct server *server, struct error *error) {
    struct state *state = &server->state;
    if (state->last_scan_id == server->last_scan_id && state->scans_lost == server->scans_lost)
        return true;
    if (!record_file_write(state->folder, HEAD_RECORD,
                           json_pack("{ss ss sI sI sI}", "epoch", server->epoch, "boot", state->boot,
                                     "last_scan", (json_int_t)server->last_scan_id, "scans_lost",
                                     (json_int_t)server->scans_lost, "scan_bytes",
                                     (json_int_t)server->pool.scans.size),
                           error))
        return false;
    state->last_scan_id = server->last_scan_id;
    state->scans_lost = server->scans_lost;
    return true;
}

static bool commit_scan(struct server *server, struct scan *scan, struct error *error) {
    if (scan->is_copy || scan->is_private || scan->deleted || scan->state == SCAN_ABORTED) {
        state_forget_scan(server, scan);
        return true;
    }
    const uint64_t signature = scan_signature(scan);
    if (signature != scan->stored_signature && !record_file_write(server->state.folder, name_of(scan).text,
                                                                  scan_to_record(&server->pool, scan), error))
        return false;
    scan->stored_signature = signature;
    return true;
}

static bool commit_sources(struct server *server, struct error *error) {
    if (!server->sources_changed)
        return true;
    json_t *records = json_array();
    for (const struct source *source = server->sources; source; source = source->next)
        json_array_append_new(records, source_to_record(&server->pool, source));
    server->sources_changed = !record_file_write(server->state.folder, SOURCES_RECORD, records, error);
    return !server->sources_changed;
}

static bool commit_watchers(struct server *server, struct error *error) {
    for (struct watcher *watcher = server->watchers; watcher; watcher = watcher->next) {
        server->watchers_changed |= watcher->changed && watcher->name[0];
        watcher->changed = false;
    }
    if (!server->watchers_changed)
        return true;
    json_t *records = json_array();
    for (const struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        if (watcher->name[0])
            json_array_append_new(records, watcher_to_record(server, watcher));
    server->watchers_changed = !record_file_write(server->state.folder, WATCHERS_RECORD, records, error);
    return !server->watchers_changed;
}

bool state_commit(struct server *server) {
    struct state *state = &server->state;
    struct error error = {0};
    if (!state->is_kept)
        return true;
    bool ok = commit_head(server, &error);
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        ok &= commit_scan(server, scan, &error);
    ok &= commit_sources(server, &error);
    ok &= commit_watchers(server, &error);
    if (!ok && state->fault.status == STATUS_OK)
        log_line(LOG_ERR, "the state in %s falls behind: %s", server->config.state, error.text);
    state->fault = error;
    return ok;
}

void state_close(struct server *server) {
    state_commit(server);
    if (server->state.is_kept)
        close(server->state.folder);
    server->state.is_kept = false;
}
