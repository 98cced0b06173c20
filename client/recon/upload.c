#include "client/recon/upload.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/tomoctl/cone.h"
#include "proto/pixels.h"

/* What a private daemon gets for rows, unless the input is best read in whole frames. */
#define PRIVATE_WINDOW_BYTES (1536 * MIB)
#define PRIVATE_WINDOW_ROWS 512
/* Only the daemon knows how many neighbours a row needs for phase retrieval. This is usually enough. */
#define PHASE_ROWS 512
#define MOST_GROWTH 4

#define AT(member) offsetof(struct private_flags, member)
const struct field private_fields[] = {
    {"devices", FIELD_TEXT, AT(devices), "", .max = 511,
     .help = "Start a private daemon on these devices: auto, cuda, host, or a list such as cuda:0,cuda:1"},
    {"memory", FIELD_BYTES, AT(memory), "auto", MIB, 0x1p48,
     .help = "A private daemon's pool; auto suits the input"},
    {0},
};

int upload_parse(const struct upload *upload, const struct command *command, struct command_line *line,
                 int argc, char **argv) {
    const int status = command_parse(command, line, 1, argc, argv);
    return status == KEEP_GOING && upload->server.server[0] && upload->private.devices[0]
               ? command_misused(command,
                                 "--devices starts a private daemon, so it does not go with --server")
               : status;
}

static void size_private_daemon(const struct upload *upload, tomod_options *options) {
    const struct source *source = &upload->input.source;
    const struct settings *settings = &upload->input.settings;
    const struct source_stack *projections = &source->stacks[STACK_PROJECTIONS];
    const double machine_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double row_bytes =
        (double)projections->frames * (double)(source->columns * pixel_bytes(projections->pixel_type) + 9);
    const struct projection *projection = &upload->projection;
    const double spread = upload->spread_rows, spare_rows = machine_bytes / 4 / row_bytes - spread;
    /* Each of a cone's slabs filters its spread anew, so they had best be as thick. */
    const double most_rows =
        projections->whole_frames && !projection->angles_rad
            ? spare_rows
            : fmax(fmin(PRIVATE_WINDOW_ROWS, PRIVATE_WINDOW_BYTES / row_bytes), fmin(spread, spare_rows));
    const double neighbours =
        spread + 4 * (double)settings->bin + (isnan(settings->delta_beta) ? 0 : PHASE_ROWS);
    const double rows = fmax(fmin((double)upload->most_rows, most_rows), 32) + neighbours;
    const double window_bytes = row_bytes * fmin((double)source->rows, ldexp(rows, upload->growth));
    const double mean_bytes = MOST_MEANS * (double)source->rows * (double)(4 * source->columns + 64);
    /* Slices go to the client's ring. This is for one that turns out too wide for it. */
    const double width = settings->size > 0 ? (double)settings->size
                                            : 2 * (double)source->columns * cone_widening(&upload->input);
    const double slice_bytes =
        4 * (projection->angles_rad ? (double)(projection->frames * projection->columns) : width * width) +
        MIB;
    const struct source *mask = &upload->input.mask;
    const double mask_bytes =
        (double)mask->rows * (double)(mask->stacks[STACK_PROJECTIONS].frames * (mask->columns + 25) + 64);

    tomod_options_set(options, "private", upload->private.devices[0] ? "always" : "auto");
    if (upload->private.devices[0])
        tomod_options_set(options, "private_devices", upload->private.devices);
    if (upload->private.memory > 0) {
        tomod_options_set_number(options, "private_memory", (double)upload->private.memory);
        return;
    }
    tomod_options_set_number(options, "private_memory",
                             ceil(mean_bytes + mask_bytes + 1.4 * window_bytes + slice_bytes) +
                                 16 * (double)projections->frames + MIB);
    tomod_options_set_number(options, "private_slice_memory", slice_bytes);
}

static bool connect_once(struct upload *upload, struct error *error) {
    if (upload->client)
        return true;
    tomod_options *options = tomod_options_new();
    size_private_daemon(upload, options);
    const bool ok = command_connect(&upload->client, &upload->server, options, error);
    tomod_options_free(options);
    return ok;
}

static void close_scan(struct upload *upload) {
    if (upload->sender.scan)
        tomod_scan_delete(upload->sender.scan, NULL);
    tomod_job_close(upload->job);
    tomod_scan_close(upload->sender.scan);
    upload->job = NULL;
    upload->sender.scan = NULL;
    if (upload->mask)
        tomod_scan_delete(upload->mask, NULL);
    tomod_scan_close(upload->mask);
    upload->mask = NULL;
}

/* Before the scan, whose window may take all the room that is left. It stays open until it is needed, since
 * an ended one would give way to that scan. */
static bool reserve_mask(struct upload *upload, struct error *error) {
    const struct source *mask = &upload->input.mask;
    if (mask->rows == 0)
        return true;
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

/* The settings are the scan's defaults, from which the daemon sizes its window unless window_rows is stated.
 */
static bool open_scan(struct upload *upload, json_t *values, const char *kind, struct range rows,
                      int64_t window_rows, struct error *error) {
    struct input *input = &upload->input;
    struct source *source = &input->source;
    struct sender *sender = &upload->sender;
    close_scan(upload);
    sender_init(sender, source, &input->settings, rows.first);
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT,
                                    .frames = source->stacks[STACK_PROJECTIONS].frames,
                                    .rows = range_count(rows),
                                    .columns = source->columns,
                                    .type = (tomod_type)source->stacks[STACK_PROJECTIONS].pixel_type,
                                    .flats = sender->means[STACK_FLATS],
                                    .darks = sender->means[STACK_DARKS],
                                    .angles_rad = source->angles_rad};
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
    tomod_options_set(options, "kind", kind);
    tomod_options_set(options, "flats_before", shape.flats == 2 ? "1" : NULL);
    if (window_rows > 0)
        tomod_options_set_number(options, "window_rows", (double)window_rows);
    const bool opened =
        ok && connect_once(upload, error) && reserve_mask(upload, error) &&
        LIBRARY(tomod_scan_open, &sender->scan, upload->client, &shape, options) &&
        (!source->shifts_columns || LIBRARY(tomod_scan_set_shifts, sender->scan, source->shifts_columns));
    tomod_options_free(options);
    free(metadata);
    return opened;
}

bool upload_open_job(struct upload *upload, json_t *changes, struct error *error) {
    tomod_options *options = tomod_options_new();
    tomod_job_close(upload->job);
    upload->job = NULL;
    const bool ok = options_add(options, changes, error) &&
                    LIBRARY(tomod_job_open, &upload->job, upload->sender.scan, options);
    tomod_options_free(options);
    return ok;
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

bool upload_apply_mask(struct upload *upload, struct error *error) {
    if (!upload->mask)
        return true;
    struct crew crew = CREW_INIT;
    struct sender sender = {.source = &upload->input.mask, .scan = upload->mask};
    sender_start_whole(&sender, &crew);
    tomod_options *options = tomod_options_new();
    tomod_options_set_number(options, "mask_from", (double)tomod_scan_id(upload->mask));
    /* It is closed last, since a streamed scan is aborted when its only job leaves. */
    tomod_job *unmasked = upload->job;
    upload->job = NULL;
    const bool ok =
        crew_finish(&crew, error) && LIBRARY(tomod_job_open, &upload->job, upload->sender.scan, options);
    tomod_job_close(unmasked);
    tomod_options_free(options);
    return ok;
}

static bool open_with_window(struct upload *upload, json_t *values, int64_t window_rows,
                             struct error *error) {
    return open_scan(upload, values, "streamed", (struct range){0, upload->input.source.rows}, window_rows,
                     error) &&
           (upload->projection.angles_rad ? open_projection(upload, values, error)
                                          : upload_open_job(upload, NULL, error));
}

/* Takes the daemon's own window, and widens it for as long as the job is refused for it. */
static bool open_with_enough(struct upload *upload, json_t *values, struct error *error) {
    for (int64_t rows = 0; !open_with_window(upload, values, rows, error);) {
        if (!upload->sender.scan || !strstr(error->text, "window_rows"))
            return false;
        rows = tomod_scan_window_rows(upload->sender.scan);
        if (rows == upload->input.source.rows)
            return false;
        rows += divide_up(rows, 4);
    }
    return true;
}

static bool widen(struct upload *upload, json_t *values, struct error *error) {
    const int64_t enough = tomod_scan_window_rows(upload->sender.scan);
    for (int64_t rows = tomod_job_get_input(upload->job)->rows; rows > enough; rows = rows * 3 / 4)
        if (open_with_window(upload, values, rows, error) || error->status != STATUS_NO_MEMORY)
            return upload->job;
    return upload->job || open_with_window(upload, values, enough, error);
}

bool upload_open_streamed(struct upload *upload, json_t *values, bool wide, struct error *error) {
    while (!open_with_enough(upload, values, error)) {
        const bool may_be_private = !upload->server.server[0] && upload->private.memory < 0;
        if (error->status != STATUS_NO_MEMORY || !may_be_private || upload->growth++ == MOST_GROWTH)
            return false;
        close_scan(upload);
        tomod_disconnect(upload->client);
        upload->client = NULL;
    }
    return !wide || widen(upload, values, error);
}

bool upload_open_held(struct upload *upload, json_t *values, struct range rows, struct error *error) {
    return open_scan(upload, values, "held", rows, 0, error);
}

bool upload_holds_job(const struct upload *upload) {
    return tomod_job_get_input(upload->job)->rows <= tomod_scan_window_rows(upload->sender.scan);
}

json_t *upload_get_report(const struct upload *upload, struct error *error) {
    char *text;
    if (!LIBRARY(tomod_job_get_report, upload->job, &text))
        return NULL;
    json_t *report = json_loads(text, 0, NULL);
    tomod_free(text);
    if (!report)
        error_set(error, STATUS_NO_MEMORY, "out of memory");
    return report;
}

void upload_close(struct upload *upload) {
    close_scan(upload);
    tomod_disconnect(upload->client);
    input_close(&upload->input);
    free(upload->projection.angles_rad);
}
