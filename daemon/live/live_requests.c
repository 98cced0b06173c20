/* The requests that open, change and close live views. */
#include <inttypes.h>

#include "daemon/clients/request.h"
#include "daemon/clients/ring.h"
#include "daemon/live/live.h"

#define MOST_LIVE_VIEWS 64 /* of one client */
#define PICTURE_ALIGNMENT 16

#define AT(member) offsetof(struct live_options, member)
const struct field live_option_fields[] = {
    {"plane", FIELD_CHOICE, AT(plane), "xy",
     .choices = (const char *const[]){"xy", "xz", "yz", "projection", NULL}},
    {"position", FIELD_REAL, AT(position), "auto", .min = -MAX_ROWS, .max = MAX_ROWS},
    {"tilt_deg", FIELD_REAL, AT(tilt_deg), "0", .min = -360, .max = 360},
    {"turn_deg", FIELD_REAL, AT(turn_deg), "0", .min = -360, .max = 360},
    {"span", FIELD_CHOICE, AT(span), "all", .choices = (const char *const[]){"all", "half_turn", NULL}},
    {"max_size", FIELD_INTEGER, AT(max_size), "none", .min = 1, .max = MAX_SLICE_WIDTH},
    {"max_rate_hz", FIELD_REAL, AT(max_rate_hz), "30", .min = 0.01, .max = 1000},
    {0},
};
#undef AT

struct live_request {
    int64_t id, band_bytes, ring, offset, space_bytes;
    json_t *options;
    bool again;
};

#define AT(member) offsetof(struct live_request, member)
#define ID_FIELD                                                                                             \
    { "view", FIELD_INTEGER, AT(id), NULL, .min = 1, .max = MAX_ID }
#define OPTIONS_FIELD                                                                                        \
    { "options", FIELD_OBJECT, AT(options), .fallback = "none" }
static const struct field open_fields[] = {
    {"scan", FIELD_INTEGER, AT(id), "0", .max = MAX_ID},
    {"band_bytes", FIELD_INTEGER, AT(band_bytes), "none", .min = 256 * KIB, .max = MAX_ID},
    OPTIONS_FIELD,
    {0},
};
static const struct field change_fields[] = {ID_FIELD, OPTIONS_FIELD, {0}};
static const struct field id_fields[] = {ID_FIELD, {0}};

/* Changes nothing unless all of it is right. */
static bool take_options(struct live_view *live, json_t *given, struct error *error) {
    struct live_options options = live->options;
    struct settings checked;
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        const struct field *own = fields_find(live_option_fields, name),
                           *setting = fields_find(settings_table, name);
        if (!own && !setting)
            return fail(error, STATUS_INVALID, "unknown option or setting '%s'", name);
        if (!(own ? field_set(own, &options, value, error) : field_set(setting, &checked, value, error)))
            return false;
    }
    live->options = options;
    live->settings = live->settings ? live->settings : json_object();
    json_object_foreach(given, name, value) {
        if (fields_find(settings_table, name))
            json_object_set(live->settings, name, value);
    }
    return true;
}

static struct live_view *named_live(struct request *request, const struct field *table,
                                    struct live_request *fields, struct error *error) {
    if (!request_parse(request, table, fields, error))
        return NULL;
    for (struct live_view *live = request->server->live_views; live; live = live->next)
        if (live->id == fields->id && live->reader == request->client)
            return live;
    error_set(error, STATUS_NOT_FOUND, "the client has no view %" PRId64, fields->id);
    return NULL;
}

bool serve_open_view(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct live_request fields;
    if (!request_parse(request, open_fields, &fields, error))
        return false;
    const struct scan *scan = fields.id ? scan_find(server, fields.id, error) : NULL;
    if (fields.id &&
        (!scan || (scan->kind == SCAN_STREAMED &&
                   !fail(error, STATUS_UNSUPPORTED, "a streamed scan keeps too few rows for a view"))))
        return false;
    if (scan && scan->is_private)
        return fail(error, STATUS_DENIED, "the scan is private, so no view shows it");
    if (scan && scan->content == CONTENT_VOLUME)
        return fail(error, STATUS_UNSUPPORTED, "a view needs projections, and the scan holds a volume");
    int count = 0;
    for (const struct live_view *live = server->live_views; live; live = live->next)
        count += live->reader == request->client;
    if (count == MOST_LIVE_VIEWS)
        return fail(error, STATUS_LIMIT, "the client already has %d views, the limit", MOST_LIVE_VIEWS);

    struct live_view draft = {
        .scan_id = fields.id, .reader = request->client, .band_bytes = fields.band_bytes};
    fields_set_defaults(live_option_fields, &draft.options);
    if (!take_options(&draft, fields.options, error))
        return false;
    struct live_view *live = allocate(sizeof *live);
    *live = draft;
    live->id = ++server->last_live_id;
    live->awaits_read = true; /* so that no picture overtakes the reply on another connection */
    LIST_APPEND(server->live_views, live);
    json_object_set_new(request->reply, "view", json_integer(live->id));
    return true;
}

bool serve_change_view(struct request *request, struct error *error) {
    struct live_request fields;
    struct live_view *live = named_live(request, change_fields, &fields, error);
    if (!live || !take_options(live, fields.options, error))
        return false;
    json_object_set_new(request->reply, "revision", json_integer(++live->revision));
    live->due_at = request->server->now;
    return true;
}

static bool check_room(struct request *request, const struct live_request *fields, struct error *error) {
    const struct ring *ring = ring_find(request->server, request->client, fields->ring, RING_OUTPUT, error);
    if (!ring)
        return false;
    if (fields->offset % PICTURE_ALIGNMENT != 0)
        return fail(error, STATUS_INVALID, "offset must be a multiple of %d", PICTURE_ALIGNMENT);
    return (fields->space_bytes > 0 && fields->offset + fields->space_bytes <= ring->segment.bytes) ||
           fail(error, STATUS_INVALID,
                "offset and space_bytes must name a part of the ring's %" PRId64 " bytes",
                ring->segment.bytes);
}

bool serve_read_view(struct request *request, struct error *error) {
    static const struct field read_fields[] = {
        ID_FIELD,
        {"again", FIELD_BOOL, AT(again), .fallback = "false"},
        {"ring", FIELD_INTEGER, AT(ring), "none", .min = 1, .max = MAX_ID},
        {"offset", FIELD_INTEGER, AT(offset), "0", .max = MAX_ID},
        {"space_bytes", FIELD_INTEGER, AT(space_bytes), "0", .max = MAX_ID},
        {0},
    };
    struct live_request fields;
    struct live_view *live = named_live(request, read_fields, &fields, error);
    if (!live || (fields.ring > 0 && !check_room(request, &fields, error)))
        return false;
    live->room = (struct picture_room){fields.ring, fields.offset, fields.space_bytes};
    live->awaits_read = false;
    live->behind |= fields.again;
    return true;
}

bool serve_close_view(struct request *request, struct error *error) {
    struct live_request fields;
    struct live_view *live = named_live(request, id_fields, &fields, error);
    if (live)
        live_close(live);
    return live;
}
