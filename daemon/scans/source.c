#include "daemon/scans/source.h"

#include <stdlib.h>
#include <string.h>

#include "proto/warnings.h"

struct source *source_find(const struct server *server, const char *name) {
    struct source *source = server->sources;
    while (source && strcmp(source->name, name) != 0)
        source = source->next;
    return source;
}

struct source *source_lending(const struct server *server, int64_t scan_id) {
    struct source *source = server->sources;
    while (source && source->flats_scan != scan_id)
        source = source->next;
    return source;
}

void source_drop_flats(struct server *server, struct source *source) {
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++) {
        stack_release(&server->pool, source->stacks[i]);
        source->stacks[i] = NULL;
    }
    source->flats_scan = 0;
    server->sources_changed = true;
}

static void forget(struct server *server, struct source **at) {
    struct source *source = *at;
    *at = source->next;
    source_drop_flats(server, source);
    json_decref(source->last_seen);
    json_decref(source->tuning);
    free(source);
}

void sources_free(struct server *server) {
    while (server->sources)
        forget(server, &server->sources);
}

struct source *source_create(struct server *server, const char *name) {
    struct source **oldest = &server->sources;
    int count = 0;
    for (struct source **at = &server->sources; *at; at = &(*at)->next, count++)
        if ((*at)->newest_scan < (*oldest)->newest_scan)
            oldest = at;
    if (count >= MOST_SOURCES)
        forget(server, oldest);
    struct source *source = allocate(sizeof *source);
    snprintf(source->name, sizeof source->name, "%s", name);
    LIST_APPEND(server->sources, source);
    return source;
}

void source_note_opened(struct server *server, const struct scan *scan) {
    if (!scan->source[0])
        return;
    struct source *source = source_find(server, scan->source);
    if (!source)
        source = source_create(server, scan->source);
    if (scan->id <= source->newest_scan)
        return;
    server->sources_changed = true;
    source->newest_scan = scan->id;
    json_decref(source->last_seen);
    source->last_seen = NULL;
}

void source_apply_tuning(const struct server *server, struct scan *scan) {
    const struct source *source = source_find(server, scan->source);
    if (!source || !source->tuning)
        return;
    const bool was_cleaned = !isnan(scan->settings.zingers);
    struct error error;
    if (!fields_update(settings_table, &scan->settings, source->tuning, "setting", &error))
        scan_abort(scan, &error); /* as from another release's state */
    if (!was_cleaned && !isnan(scan->settings.zingers) && scan->shape.flats == 1)
        warnings_add(scan->warnings, WARNING_FLAT_ZINGERS_KEPT);
}

bool source_tune(struct server *server, struct source *source, json_t *settings, struct error *error) {
    const struct scan *newest = scan_find(server, source->newest_scan, error);
    struct settings tuned;
    struct recipe recipe;
    fields_set_defaults(settings_table, &tuned);
    if (newest)
        tuned = newest->settings;
    if (!fields_update(settings_table, &tuned, settings, "setting", error))
        return false;
    const bool is_empty = json_object_size(settings) == 0;
    if (!is_empty && newest && newest->kind != SCAN_ROLLING) {
        const struct scan_shape shape = scan_planned_shape(newest);
        if (!recipe_begin(&recipe, &tuned, &shape, error))
            return false;
    }
    json_decref(source->tuning);
    source->tuning = is_empty ? NULL : json_incref(settings);
    server->sources_changed = true;
    return true;
}

json_t *sources_describe_tuning(const struct server *server) {
    json_t *all = json_object();
    for (const struct source *source = server->sources; source; source = source->next)
        json_object_set(all, source->name, source->tuning);
    return all;
}

static bool has_whole_flats(const struct scan *scan) {
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        if (scan->stacks[i] && scan->stacks[i]->whole_frames < scan->stacks[i]->shape.frames)
            return false;
    return scan->stacks[STACK_FLATS] || scan->stacks[STACK_DARKS];
}

void source_note_flats(struct server *server, const struct scan *scan) {
    struct source *source = scan->source[0] ? source_find(server, scan->source) : NULL;
    if (!source || scan->id <= source->flats_seen || !has_whole_flats(scan))
        return;
    source->flats_seen = scan->id;
    server->sources_changed = true;
    if (source->stacks[STACK_FLATS] == scan->stacks[STACK_FLATS] &&
        source->stacks[STACK_DARKS] == scan->stacks[STACK_DARKS])
        return;
    source_drop_flats(server, source);
    source->flats_scan = scan->id;
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        if ((source->stacks[i] = scan->stacks[i]))
            source->stacks[i]->users++;
}

static json_t *describe_scan(const struct scan *scan) {
    json_t *described = scan_describe_fully(scan);
    json_object_update_new(described, json_deep_copy(scan->warnings));
    json_object_set_new(described, "has_whole_flats", json_boolean(has_whole_flats(scan)));
    return described;
}

void source_note_gone(struct server *server, const struct scan *scan) {
    struct source *source = source_find(server, scan->source);
    source_note_flats(server, scan);
    if (source && source->newest_scan == scan->id && !source->last_seen) {
        source->last_seen = describe_scan(scan);
        server->sources_changed = true;
    }
}

json_t *source_describe(struct server *server, struct source *source) {
    json_t *described = json_copy(source->last_seen), *open = json_array();
    bool gone = true;
    for (const struct scan *scan = server->scans; scan; scan = scan->next) {
        if (strcmp(scan->source, source->name) != 0)
            continue;
        source_note_flats(server, scan);
        if (scan->id == source->newest_scan && !described) {
            described = describe_scan(scan);
            gone = scan->deleted;
        } else if (scan->state == SCAN_OPEN) {
            json_array_append_new(open, json_integer(scan->id));
        }
    }
    server->sources_changed = true;
    if (!described)
        described = scan_describe_lost(source->newest_scan, "");
    if (source->flats_scan)
        source->flats_scan = source->flats_seen;
    json_object_set_new(described, "gone", json_boolean(gone));
    json_object_set_new(described, "older_open_scans", open);
    json_object_set_new(described, "flats_from",
                        source->flats_scan ? json_integer(source->flats_scan) : json_null());
    return described;
}
