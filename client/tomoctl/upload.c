#include "client/tomoctl/upload.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "proto/pixels.h"

#define PIECE_BYTES (4 * MIB)
#define LARGEST_PIECE_BYTES (32 * MIB)
/* Of a file in projection order, this much is read in one run. */
#define RUN_BYTES (128 * KIB)
/* What a private daemon gets for rows, unless the input is best read in whole frames. */
#define PRIVATE_WINDOW_BYTES (1536 * MIB)
#define PRIVATE_WINDOW_ROWS 512

#define AT(member) offsetof(struct private_flags, member)
const struct field private_fields[] = {
    {"devices", FIELD_TEXT, AT(devices), "", .max = 511,
     .help = "Start a private daemon on these devices: auto, cuda, host, or a list such as cuda:0,cuda:1"},
    {"memory", FIELD_BYTES, AT(memory), "auto", MIB, 0x1p48,
     .help = "A private daemon's pool; auto suits the input"},
    {0},
};

static int64_t line_bytes(const struct source *source, int stack) {
    return source->columns * pixel_bytes(source->stacks[stack].pixel_type);
}

static void size_private_daemon(const struct upload *upload, tomod_options *options) {
    const struct source *source = &upload->source;
    const struct source_stack *projections = &source->stacks[STACK_PROJECTIONS];
    const double machine_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double row_bytes =
        (double)projections->frames * (double)(line_bytes(source, STACK_PROJECTIONS) + 9);
    const double most_rows = projections->whole_frames
                                 ? machine_bytes / 4 / row_bytes
                                 : fmin(PRIVATE_WINDOW_ROWS, PRIVATE_WINDOW_BYTES / row_bytes);
    const double window_bytes = row_bytes * fmin((double)source->rows, fmax(most_rows, 16));
    const double flat_bytes =
        (double)(source->stacks[STACK_FLATS].frames + source->stacks[STACK_DARKS].frames + 2) *
        (double)source->rows * (double)(4 * source->columns + 16);
    /* Slices go to the client's ring. This is for one that turns out too wide for it. */
    const double width = (double)(upload->settings.size > 0 ? upload->settings.size : 2 * source->columns);
    const double slice_bytes = 4 * width * width + MIB;

    tomod_options_set(options, "private", upload->private.devices[0] ? "always" : "auto");
    if (upload->private.devices[0])
        tomod_options_set(options, "private_devices", upload->private.devices);
    if (upload->private.memory > 0) {
        tomod_options_set_number(options, "private_memory", (double)upload->private.memory);
        return;
    }
    tomod_options_set_number(options, "private_memory",
                             ceil(flat_bytes + 1.4 * window_bytes + slice_bytes) + MIB);
    tomod_options_set_number(options, "private_slice_memory", slice_bytes);
}

/* Each band of rows costs a pass over whole frames, so such a scan gets the widest window that fits. */
static bool open_scan(struct upload *upload, tomod_options *options, struct error *error) {
    const struct source *source = &upload->source;
    const struct source_stack *stacks = source->stacks;
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT,
                                    .frames = stacks[STACK_PROJECTIONS].frames,
                                    .rows = source->rows,
                                    .columns = source->columns,
                                    .type = (tomod_type)stacks[STACK_PROJECTIONS].pixel_type,
                                    .flats = stacks[STACK_FLATS].frames,
                                    .darks = stacks[STACK_DARKS].frames,
                                    .angles_rad = source->angles_rad};
    tomod_options_set(options, "kind", "streamed");
    for (int64_t rows = source->rows; stacks[STACK_PROJECTIONS].whole_frames && rows > 1;
         rows = rows * 3 / 4) {
        tomod_options_set_number(options, "window_rows", (double)rows);
        if (LIBRARY(tomod_scan_open, &upload->scan, upload->client, &shape, options) ||
            error->status != STATUS_NO_MEMORY)
            return upload->scan;
    }
    tomod_options_set(options, "window_rows", NULL);
    return LIBRARY(tomod_scan_open, &upload->scan, upload->client, &shape, options);
}

bool upload_open(struct upload *upload, const char *path, json_t *settings, struct error *error) {
    if (!source_open(&upload->source, path, &upload->source_options, error))
        return false;
    tomod_options *client_options = tomod_options_new(), *scan_options = tomod_options_new();
    tomod_options *job_settings = tomod_options_new();
    const char *slash = strrchr(path, '/');
    tomod_options_set(scan_options, "name",
                      slash ? slash + 1 : path); /* a name that is not UTF-8 is left out */
    size_private_daemon(upload, client_options);
    const bool ok = options_add(job_settings, upload->source.settings, error) &&
                    options_add(job_settings, settings, error) &&
                    command_connect(&upload->client, &upload->server, client_options, error) &&
                    open_scan(upload, scan_options, error) &&
                    LIBRARY(tomod_job_open, &upload->job, upload->scan, job_settings);
    tomod_options_free(client_options);
    tomod_options_free(scan_options);
    tomod_options_free(job_settings);
    return ok;
}

static struct cutting cut_stack(const struct upload *upload, int index) {
    const struct source_stack *stack = &upload->source.stacks[index];
    const tomod_job_input *input = tomod_job_get_input(upload->job);
    const int64_t bytes = line_bytes(&upload->source, index), window = tomod_scan_window_rows(upload->scan);
    struct cutting cutting = {
        {0, stack->frames}, {input->first_row, input->first_row + input->rows}, 1, 1, 0};
    if (stack->frames == 0)
        return cutting;
    if (index == STACK_PROJECTIONS)
        cutting.frames = (struct range){input->first_frame, input->first_frame + input->frames};

    int64_t rows = stack->whole_frames              ? LARGEST_PIECE_BYTES / bytes
                   : stack->order == ORDER_SINOGRAM ? PIECE_BYTES / bytes / range_count(cutting.frames)
                                                    : RUN_BYTES / bytes;
    /* A band must fit the window beside the rows that earlier slices still need. */
    if (index == STACK_PROJECTIONS && input->rows > window)
        rows = min64(rows, window / (stack->whole_frames ? 2 : 4));
    cutting.piece_rows = clamp64(rows, 1, input->rows);
    cutting.piece_frames = clamp64(PIECE_BYTES / bytes / cutting.piece_rows, 1, range_count(cutting.frames));
    cutting.pieces = divide_up(input->rows, cutting.piece_rows) *
                     divide_up(range_count(cutting.frames), cutting.piece_frames);
    return cutting;
}

static bool send_piece(struct upload *upload, int stack, int64_t piece, struct error *error) {
    const struct cutting *cutting = &upload->cuttings[stack];
    const int64_t in_band = divide_up(range_count(cutting->frames), cutting->piece_frames);
    const int64_t frame = cutting->frames.first + piece % in_band * cutting->piece_frames;
    const int64_t row = cutting->rows.first + piece / in_band * cutting->piece_rows;
    const struct range frames = {frame, min64(frame + cutting->piece_frames, cutting->frames.end)};
    const struct range rows = {row, min64(row + cutting->piece_rows, cutting->rows.end)};
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT,
                               .stack = (tomod_stack)stack,
                               .order = (tomod_order)upload->source.stacks[stack].order,
                               .type = (tomod_type)upload->source.stacks[stack].pixel_type,
                               .first_frame = frame,
                               .frames = range_count(frames),
                               .first_row = row,
                               .rows = range_count(rows)};
    void *pixels;
    while (!LIBRARY(tomod_scan_reserve, upload->scan, &chunk, &pixels, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(upload->crew, error))
            return false;
    if (upload->source.read(&upload->source, stack, frames, rows, pixels, error))
        return LIBRARY(tomod_scan_commit, upload->scan, pixels);
    tomod_scan_discard(upload->scan, pixels);
    return false;
}

static bool end_scan(struct upload *upload, struct error *error) {
    while (!LIBRARY(tomod_scan_end, upload->scan, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(upload->crew, error))
            return false;
    return true;
}

/* Pieces are taken in order: darks, flats, then the projections band by band. */
static bool send_pieces(void *context, struct error *error) {
    struct upload *upload = context;
    while (crew_goes_on(upload->crew, error)) {
        int64_t piece = upload->next_piece++;
        int stack = STACK_COUNT - 1;
        for (; stack >= 0 && piece >= upload->cuttings[stack].pieces; stack--)
            piece -= upload->cuttings[stack].pieces;
        if (stack < 0)
            return true;
        if (!send_piece(upload, stack, piece, error))
            return false;
        if (--upload->pieces_left == 0)
            return end_scan(upload, error);
    }
    return false;
}

void upload_start(struct upload *upload, struct crew *crew) {
    upload->crew = crew;
    for (int i = 0; i < STACK_COUNT; i++) {
        upload->cuttings[i] = cut_stack(upload, i);
        upload->pieces_left += upload->cuttings[i].pieces;
    }
    crew_start(crew, crew_size_for_files(), send_pieces, upload);
}

void upload_close(struct upload *upload) {
    if (upload->scan)
        tomod_scan_delete(upload->scan, NULL);
    tomod_disconnect(upload->client);
    source_close(&upload->source);
}
