#include "daemon/state/records.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/scans/scan_memory.h"
#include "proto/warnings.h"

/* For so long after a restart, a watcher that was there before it keeps its scans from giving way. */
#define AWAITED_S 10.0

#define COUNT(name, member)                                                                                  \
    { name, FIELD_INTEGER, AT(member), "0", .max = MAX_ID }
#define FLAG(member)                                                                                         \
    { #member, FIELD_BOOL, AT(member), .fallback = "false" }
#define TEXT(member, most)                                                                                   \
    { #member, FIELD_TEXT, AT(member), "", .max = (most) }
#define NUMBER(name, member)                                                                                 \
    { name, FIELD_REAL, AT(member), "none", .min = -INFINITY, .max = INFINITY }

/* A member that changes after a scan is opened must also change scan_signature. */
#define AT(member) offsetof(struct scan, member)
static const struct field scan_fields[] = {
    {"id", FIELD_INTEGER, AT(id), NULL, .min = 1, .max = MAX_ID},
    TEXT(name, MAX_NAME_BYTES),
    TEXT(source, MAX_NAME_BYTES),
    TEXT(token, SESSION_TOKEN_LENGTH),
    {"kind", FIELD_CHOICE, AT(kind), NULL, .choices = scan_kind_names},
    {"content", FIELD_CHOICE, AT(content), NULL, .choices = content_names},
    {"state", FIELD_CHOICE, AT(state), NULL, .choices = (const char *const[]){"open", "ended", NULL}},
    NUMBER("no_data", shape.no_data),
    NUMBER("idle_s", idle_s),
    {"borrows_flats", FIELD_BOOL, offsetof(struct scan, borrows[STACK_FLATS]), .fallback = "false"},
    {"borrows_darks", FIELD_BOOL, offsetof(struct scan, borrows[STACK_DARKS]), .fallback = "false"},
    FLAG(has_angles),
    FLAG(was_claimed),
    NUMBER("center", center.column),
    NUMBER("center_confidence", center.confidence),
    COUNT("center_first_row", center_rows.first),
    COUNT("center_end_row", center_rows.end),
    COUNT("center_first_frame", center_frames.first),
    COUNT("center_end_frame", center_frames.end),
    COUNT("center_excluded", center_excluded),
    COUNT("center_key", center_key),
    {0},
};
#undef AT

#define AT(member) offsetof(struct source, member)
static const struct field source_fields[] = {
    TEXT(name, MAX_NAME_BYTES),
    COUNT("newest_scan", newest_scan),
    COUNT("flats_scan", flats_scan),
    COUNT("flats_seen", flats_seen),
    {0},
};
#undef AT

#define AT(member) offsetof(struct watcher, member)
static const struct field watcher_fields[] = {
    TEXT(name, MAX_WATCHER_NAME),
    TEXT(key, KEY_LENGTH),
    FLAG(read_only),
    COUNT("first_scan", first_scan),
    NUMBER("keep_s", keep_s),
    COUNT("newest_scan", newest_scan),
    COUNT("lost", lost),
    {0},
};
#undef AT

/* So that a release which lacks a setting can still read the scans that do not use it. */
static json_t *stated_settings(const struct settings *settings) {
    struct settings defaults;
    fields_set_defaults(settings_table, &defaults);
    json_t *stated = fields_to_json(settings_table, settings),
           *usual = fields_to_json(settings_table, &defaults), *value;
    const char *name;
    json_object_foreach(usual, name, value) {
        if (json_equal(value, json_object_get(stated, name)))
            json_object_del(stated, name);
    }
    json_decref(usual);
    return stated;
}

json_t *scan_to_record(struct pool *pool, const struct scan *scan) {
    return json_pack("{so so sO sO so}", "scan", fields_to_json(scan_fields, scan), "settings",
                     stated_settings(&scan->settings), "metadata", scan->metadata, "warnings", scan->warnings,
                     "stacks", stacks_to_record(pool, scan->stacks));
}

static bool take_shape(struct scan *scan, struct error *error) {
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    if (!projections || projections->shape.is_rolling != (scan->kind == SCAN_ROLLING))
        return fail(error, STATUS_INVALID, "it has no projections");
    const struct stack_shape *shape = &projections->shape;
    int64_t frames[STACK_COUNT] = {0};
    for (int i = 0; i < STACK_COUNT; i++) {
        const struct stack *stack = scan->stacks[i];
        if (stack && (stack->shape.rows != shape->rows || stack->shape.columns != shape->columns))
            return fail(error, STATUS_INVALID, "its %s have another shape", stack_names[i]);
        frames[i] = stack ? stack->shape.frames : 0;
    }
    scan->shape = (struct scan_shape){shape->frames,
                                      shape->rows,
                                      shape->columns,
                                      frames[STACK_FLATS],
                                      frames[STACK_DARKS],
                                      shape->pixel_type,
                                      .no_data = scan->shape.no_data};
    return true;
}

bool scan_from_record(struct restoration *restoration, json_t *record, struct error *error) {
    struct server *server = restoration->server;
    struct scan *scan = allocate(sizeof *scan);
    if (!fields_parse(scan_fields, scan, json_object_get(record, "scan"), "field", error) ||
        !fields_parse(settings_table, &scan->settings, json_object_get(record, "settings"), "setting",
                      error) ||
        !stacks_from_record(restoration, json_object_get(record, "stacks"), scan->stacks, error) ||
        !take_shape(scan, error)) {
        scan->id = 0;
        scan_free(server, scan);
        return false;
    }
    scan->metadata = json_object();
    json_object_update(scan->metadata, json_object_get(record, "metadata"));
    scan->warnings = warnings_new();
    warnings_copy(scan->warnings, json_object_get(record, "warnings"), NULL);
    scan->fed_at = server->now;
    scan->settled = scan->state != SCAN_OPEN;
    for (int i = 0; i < STACK_COUNT; i++)
        if (scan->stacks[i] && !scan->borrows[i])
            scan->stacks[i]->settled = scan->settled;
    server->last_scan_id = max64(server->last_scan_id, scan->id);
    LIST_APPEND(server->scans, scan);
    return true;
}

json_t *source_to_record(struct pool *pool, const struct source *source) {
    return json_pack("{so sO* sO* so}", "source", fields_to_json(source_fields, source), "last_seen",
                     source->last_seen, "tuning", source->tuning, "stacks",
                     stacks_to_record(pool, source->stacks));
}

bool source_from_record(struct restoration *restoration, json_t *record, struct error *error) {
    struct server *server = restoration->server;
    struct source read = {0};
    struct error ignored;
    if (!fields_parse(source_fields, &read, json_object_get(record, "source"), "field", error))
        return false;
    json_t *last_seen = json_object_get(record, "last_seen");
    struct source *source = source_create(server, read.name);
    *source = read;
    source->tuning = json_incref(json_object_get(record, "tuning"));
    if (!scan_find(server, source->newest_scan, &ignored))
        source->last_seen =
            json_is_object(last_seen) ? json_incref(last_seen) : scan_describe_lost(source->newest_scan, "");
    if (stacks_from_record(restoration, json_object_get(record, "stacks"), source->stacks, error))
        return true;
    source_drop_flats(server, source);
    return false;
}

json_t *watcher_to_record(const struct server *server, const struct watcher *watcher) {
    json_t *claims = json_array();
    for (const struct claim *claim = watcher->claims; claim; claim = claim->next)
        json_array_append_new(claims,
                              json_pack("{sI ss sb so*}", "scan", (json_int_t)claim->id, "name", claim->name,
                                        "handed_out", claim->handed_out_before, "loss",
                                        claim->scan ? NULL : message_from_error("error", &claim->loss)));
    return json_pack("{so sb so}", "watcher", fields_to_json(watcher_fields, watcher), "is_present",
                     watcher->client || server->now < watcher->awaited_until, "claims", claims);
}

bool watcher_from_record(struct server *server, json_t *record, const char *cause, struct error *error) {
    struct watcher *watcher = watcher_create(server);
    if (!fields_parse(watcher_fields, watcher, json_object_get(record, "watcher"), "field", error)) {
        watcher_free(server, watcher);
        return false;
    }
    if (json_is_true(json_object_get(record, "is_present")))
        watcher->awaited_until = server->now + fmin(AWAITED_S, server->config.client_timeout_s);
    const json_t *claims = json_object_get(record, "claims");
    for (size_t i = 0; i < json_array_size(claims); i++) {
        const json_t *stored = json_array_get(claims, i), *loss = json_object_get(stored, "loss");
        const int64_t id = message_integer(stored, "scan");
        struct claim *claim =
            claim_add(watcher, id, message_text(stored, "name"), loss ? NULL : scan_find(server, id, error));
        claim->handed_out_before = json_is_true(json_object_get(stored, "handed_out"));
        if (loss)
            message_to_error(loss, &claim->loss);
        else if (!claim->scan)
            claim_lose(server, watcher, claim, cause);
    }
    /* The last daemon may have died between a scan's record and this one. */
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->id > watcher->newest_scan)
            watcher_consider(watcher, scan);
    return true;
}
