#include "client/recon/upload.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "proto/plan/series.h"

#define RECONNECT_US 100000

#define AT(member) offsetof(struct private_flags, member)
const struct field private_fields[] = {
    {"devices", FIELD_TEXT, AT(devices), "", .max = 511,
     .help = "Start a private daemon on these devices: auto, cuda, host, or a list such as cuda:0,cuda:1"},
    {"memory", FIELD_BYTES, AT(memory), "auto", MIB, 0x1p48,
     .help = "A private daemon's pool; auto suits the input"},
    {0},
};

/* The daemon is sent the means of flats and darks. */
static struct scan_shape shape_of(struct source *source, const struct settings *settings) {
    struct sender sender;
    sender_init(&sender, source, settings);
    const struct source_stack *projections = &source->stacks[STACK_PROJECTIONS];
    return (struct scan_shape){projections->frames,       source->rows,
                               source->columns,           sender.means[STACK_FLATS],
                               sender.means[STACK_DARKS], projections->pixel_type,
                               source->no_data,           source_motion(source)};
}

/* A new object. */
static json_t *values_for(const struct scan_shape *shape, json_t *values) {
    json_t *own = json_copy(values);
    json_object_del(own, "flats_before");
    if (shape->flats == 2)
        json_object_set_new(own, "flats_before", json_integer(1));
    return own;
}

json_t *upload_center_values(struct upload *upload, struct error *error) {
    const struct scan_shape shape = shape_of(&upload->input.source, &upload->input.settings);
    json_t *values = values_for(&shape, upload->input.values);
    if (plan_center_job(values, &shape, error))
        return values;
    json_decref(values);
    return NULL;
}

int64_t upload_held_bytes(struct upload *upload) {
    struct input *input = &upload->input;
    const struct scan_shape scan = shape_of(&input->source, &input->settings);
    return needs_held_bytes(&(struct cargo){.scan = scan, .mask = shape_of(&input->mask, &input->settings)});
}

static bool plan(struct upload *upload, json_t *values, int64_t room_bytes, struct error *error) {
    struct input *input = &upload->input;
    const struct projection *projection = &upload->projection;
    const struct cargo cargo = {.scan = shape_of(&input->source, &input->settings),
                                .mask = shape_of(&input->mask, &input->settings),
                                .projected_views = projection->frames,
                                .detector_columns = projection->columns,
                                .by_passes = input->source.stacks[STACK_PROJECTIONS].whole_frames &&
                                             !projection->frames,
                                .keeps_own_frames = upload->is_windowed,
                                .room_bytes = room_bytes,
                                .machine_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
    json_t *own = values_for(&cargo.scan, values);
    const bool ok = plan_needs(&upload->needs, own, &cargo, error);
    json_decref(own);
    /* A private daemon has room for a whole series, if the machine can spare that. */
    const int64_t held_bytes = upload_held_bytes(upload);
    if (ok && series_is_wanted(&input->settings) && held_bytes < cargo.machine_bytes / 3)
        upload->needs.pool_bytes =
            max64(upload->needs.pool_bytes, held_bytes + upload->needs.slice_bytes + MIB);
    return ok;
}

bool upload_plan(struct upload *upload, json_t *values, struct error *error) {
    return plan(upload, values, 0, error);
}

bool upload_connect(struct upload *upload, struct error *error) {
    const struct private_flags *flags = &upload->private;
    tomod_options *options = tomod_options_new();
    tomod_options_set(options, "private", flags->devices[0] ? "always" : "auto");
    tomod_options_set(options, "private_devices", flags->devices[0] ? flags->devices : NULL);
    tomod_options_set_number(options, "private_memory",
                             (double)(flags->memory > 0 ? flags->memory : upload->needs.pool_bytes));
    if (flags->memory <= 0)
        tomod_options_set_number(options, "private_slice_memory", (double)upload->needs.slice_bytes);
    const bool ok = server_connect(&upload->client, &upload->server, options, error);
    tomod_options_free(options);
    return ok;
}

void upload_close_scan(struct upload *upload) {
    if (upload->sender.scan)
        tomod_scan_delete(upload->sender.scan, NULL);
    tomod_job_close(upload->job);
    tomod_scan_close(upload->sender.scan);
    upload->job = NULL;
    upload->sender.scan = NULL;
    upload->is_held = false;
    if (upload->mask)
        tomod_scan_delete(upload->mask, NULL);
    tomod_scan_close(upload->mask);
    upload->mask = NULL;
}

bool upload_plan_with_daemon(struct upload *upload, json_t *values, struct error *error) {
    upload_close_scan(upload);
    if (!upload_plan(upload, values, error) || !(upload->client || upload_connect(upload, error)))
        return false;
    json_t *status = library_status(upload->client, error);
    const int64_t room_bytes = message_integer(json_object_get(status, "memory"), "scan_available_bytes");
    const bool ok = status && (upload->is_frugal || plan(upload, values, room_bytes, error));
    if (status) {
        snprintf(upload->epoch, sizeof upload->epoch, "%s", message_text(status, "epoch"));
        upload->room_bytes = room_bytes;
        upload->daemon_has_state = json_is_object(json_object_get(status, "state"));
    }
    json_decref(status);
    return ok;
}

static void delete_by_id(tomod_client *client, int64_t id) {
    tomod_scan *scan;
    if (id && tomod_scan_find(&scan, client, id, NULL, NULL) == TOMOD_OK) {
        tomod_scan_delete(scan, NULL);
        tomod_scan_close(scan);
    }
}

bool upload_reconnect(struct upload *upload, double seconds, struct error *error) {
    const int64_t ids[] = {upload->sender.scan ? tomod_scan_id(upload->sender.scan) : 0,
                           upload->mask ? tomod_scan_id(upload->mask) : 0};
    struct crew crew = CREW_INIT(upload->input.listener);
    json_t *status = NULL;
    upload_close_scan(upload);
    for (const double until = now_s() + seconds; !status; usleep(RECONNECT_US)) {
        tomod_disconnect(upload->client);
        if (server_connect(&upload->client, &upload->server, NULL, error))
            status = library_status(upload->client, error);
        if (!status && (now_s() > until || !crew_goes_on(&crew, error)))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(ids) && strcmp(message_text(status, "epoch"), upload->epoch) == 0; i++)
        delete_by_id(upload->client, ids[i]);
    json_decref(status);
    return true;
}

/* Before the scan, whose window may take all the room that is left. It stays open until it is needed, since
 * an ended one would give way to that scan. */
static bool reserve_mask(struct upload *upload, struct error *error) {
    const struct source *mask = &upload->input.mask;

    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT, .frames = mask->stacks[STACK_PROJECTIONS].frames,
                                    .rows = mask->rows, .columns = mask->columns, .type = TOMOD_UINT8};
    tomod_options *options = tomod_options_new();
    tomod_options_set(options, "name", "mask");
    tomod_options_set(options, "content", "volume");
    const bool ok = LIBRARY(tomod_scan_open, &upload->mask, upload->client, &shape, options) ||
                    fail(error, error->status, "the mask: %s", error->text);
    tomod_options_free(options);
    return ok;
}

static bool send_shifts(const struct sender *sender, struct error *error) {
    const struct source *source = sender->source;
    return source->shifts_rows
               ? LIBRARY(tomod_scan_set_shifts_2d, sender->scan, source->shifts_columns, source->shifts_rows)
               : !source->shifts_columns ||
                     LIBRARY(tomod_scan_set_shifts, sender->scan, source->shifts_columns);
}

/* The settings are the scan's defaults, from which the daemon sizes its window unless window_rows is stated.
 */
static bool open_scan(struct upload *upload, json_t *values, int kind, int64_t window_rows,
                      struct error *error) {
    struct input *input = &upload->input;
    struct source *source = &input->source;
    struct sender *sender = &upload->sender;
    sender_init(sender, source, &input->settings);
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT,
                                    .frames = source->stacks[STACK_PROJECTIONS].frames,
                                    .rows = source->rows,
                                    .columns = source->columns,
                                    .type = (tomod_type)source->stacks[STACK_PROJECTIONS].pixel_type,
                                    .flats = sender->means[STACK_FLATS],
                                    .darks = sender->means[STACK_DARKS],
                                    .angles_rad = source->poses ? NULL : source->angles_rad,
                                    .poses = source->poses};
    tomod_options *options = tomod_options_new();
    char name[MAX_NAME_BYTES + 1], *metadata = json_dumps(source->metadata, JSON_COMPACT);
    int length = (int)strlen(input->path);
    while (length > 1 && input->path[length - 1] == '/')
        length--;
    const char *slash = memrchr(input->path, '/', (size_t)length), *start = slash ? slash + 1 : input->path;
    snprintf(name, sizeof name, "%.*s", (int)(input->path + length - start), start);
    const bool is_volume = upload->projection.angles_rad;
    const bool ok = is_volume || options_add(options, values, error);
    tomod_options_set(options, "content", is_volume ? "volume" : NULL);
    tomod_options_set(options, "name", name); /* a name that is not UTF-8 is left out */
    tomod_options_set(options, "metadata", metadata);
    tomod_options_set(options, "kind", scan_kind_names[kind]);
    tomod_options_set(options, "private", upload->is_private ? "true" : NULL);
    tomod_options_set(options, "flats_before", shape.flats == 2 ? "1" : NULL);
    if (!isnan(source->no_data))
        tomod_options_set_number(options, "no_data", source->no_data);
    if (window_rows > 0)
        tomod_options_set_number(options, "window_rows", (double)window_rows);
    const struct recipe *recipe = &upload->needs.recipe;
    char kept[48];
    snprintf(kept, sizeof kept, "%" PRId64 ":%" PRId64, recipe->frames.first, recipe->frames.end);
    tomod_options_set(options, "kept_frames",
                      (recipe_is_helical(recipe) || upload->is_windowed) && kind == SCAN_STREAMED ? kept
                                                                                                  : NULL);
    const bool opened = ok && LIBRARY(tomod_scan_open, &sender->scan, upload->client, &shape, options) &&
                        send_shifts(sender, error);
    tomod_options_free(options);
    free(metadata);
    return opened;
}

bool upload_open_job(struct upload *upload, json_t *changes, struct error *error) {
    json_t *values = changes ? json_copy(changes) : json_object();
    if (upload->mask)
        json_object_set_new(values, "mask_from", json_integer(tomod_scan_id(upload->mask)));
    tomod_job_close(upload->job);
    upload->job = library_open_job(upload->sender.scan, values, error);
    json_decref(values);
    return upload->job;
}

static bool open_projection(struct upload *upload, json_t *values, struct error *error) {
    const struct projection *projection = &upload->projection;
    tomod_options *options = tomod_options_new();
    tomod_options_set_number(options, "detector_columns", (double)projection->columns);
    const bool ok = options_add(options, values, error) &&
                    LIBRARY(tomod_job_open_projection, &upload->job, upload->sender.scan, projection->frames,
                            projection->angles_rad, options);
    tomod_options_free(options);
    return ok;
}

static bool send_mask(struct upload *upload, struct error *error) {
    struct crew crew = CREW_INIT(upload->input.listener);
    struct sender sender = {.source = &upload->input.mask, .scan = upload->mask};
    if (!upload->mask)
        return true;
    const struct source *mask = sender.source;
    sender_start_held(&sender, (struct range){0, mask->stacks[STACK_PROJECTIONS].frames},
                      (struct range){0, mask->rows}, &crew);
    return crew_finish(&crew, error);
}

bool upload_open_streamed(struct upload *upload, json_t *values, bool masked, struct error *error) {
    masked &= upload->input.mask.rows > 0;
    if ((masked && !reserve_mask(upload, error)) ||
        !open_scan(upload, values, SCAN_STREAMED, upload->needs.window_rows, error))
        return false;
    return upload->projection.angles_rad ? open_projection(upload, values, error)
                                         : send_mask(upload, error) && upload_open_job(upload, NULL, error);
}

bool upload_open_plain(struct upload *upload, int kind, struct error *error) {
    /* By this the daemon knows that the flats' mean has been cleaned. */
    json_t *values = json_pack("{sO*}", "zingers", json_object_get(upload->input.values, "zingers"));
    const bool ok =
        open_scan(upload, values, kind, kind == SCAN_STREAMED ? range_count(upload->needs.rows) : 0, error);
    json_decref(values);
    return ok;
}

bool upload_open_whole(struct upload *upload, json_t *values, struct error *error) {
    upload->is_held = (upload->input.mask.rows == 0 || reserve_mask(upload, error)) &&
                      open_scan(upload, values, SCAN_HELD, 0, error) && send_mask(upload, error);
    return upload->is_held;
}

void upload_close(struct upload *upload) {
    upload_close_scan(upload);
    if (!upload->borrows_client)
        tomod_disconnect(upload->client);
    input_close(&upload->input);
    free(upload->projection.angles_rad);
}
