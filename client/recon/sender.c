#include "client/recon/sender.h"

#include "client/recon/connection.h"
#include "proto/plan/flats.h"

#define PIECE_BYTES (4 * MIB)
#define LARGEST_PIECE_BYTES (32 * MIB)
#define LARGEST_MEAN_BYTES (8 * MIB) /* making one takes five times as much again */
/* Of a file in projection order, this much is read in one run. */
#define RUN_BYTES (128 * KIB)

void sender_init(struct sender *sender, struct source *source, const struct settings *settings) {
    const int64_t flats = source->stacks[STACK_FLATS].frames, before = settings->flats_before;
    *sender = (struct sender){.source = source, .flats_before = before};
    sender->zinger_ratio = zinger_ratio_of(settings);
    if (settings->values != VALUES_COUNTS)
        return;
    sender->means[STACK_DARKS] = source->stacks[STACK_DARKS].frames > 0;
    sender->means[STACK_FLATS] = isnan(settings->white) ? flats_series(settings, flats) : 0;
}

static struct cutting count_pieces(struct cutting cutting) {
    cutting.pieces = divide_up(range_count(cutting.rows), cutting.piece_rows) *
                     divide_up(range_count(cutting.frames), cutting.piece_frames);
    return cutting;
}

static struct cutting cut_means(const struct sender *sender, int index, struct range rows) {
    const struct source *source = sender->source;
    const int64_t bytes = source->stacks[index].whole_frames ? LARGEST_MEAN_BYTES : 2 * RUN_BYTES;
    return count_pieces((struct cutting){
        index, {0, sender->means[index]}, rows, 1, max64(1, bytes / (4 * source->columns)), 0});
}

/* The rows go in bands of at most `most_rows`, each for all the frames. */
static struct cutting cut_projections(const struct source *source, struct range frames, struct range rows,
                                      int64_t most_rows) {
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    const int64_t line_bytes = source->columns * pixel_bytes(stack->pixel_type);
    /* Frames that were compressed together are read together. */
    const int64_t block =
        clamp64(min64(stack->block_frames, range_count(frames)), 1, LARGEST_PIECE_BYTES / line_bytes);
    const int64_t best_rows = stack->whole_frames ? LARGEST_PIECE_BYTES / line_bytes / block
                              : stack->order == ORDER_SINOGRAM
                                  ? PIECE_BYTES / line_bytes / range_count(frames)
                                  : min64(RUN_BYTES, LARGEST_PIECE_BYTES / block) / line_bytes;
    const int64_t piece_rows = max64(1, min64(min64(best_rows, most_rows), range_count(rows)));
    const int64_t piece_frames = block * max64(1, PIECE_BYTES / line_bytes / piece_rows / block);
    return count_pieces((struct cutting){STACK_PROJECTIONS, frames, rows, piece_frames, piece_rows, 0});
}

static int count_readers(const struct source *source) {
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    return crew_size_for(stack->whole_frames || stack->block_frames > 1 ? WORK_DECOMPRESSING : WORK_READING);
}

bool sender_read(const struct sender *sender, int stack, struct range frames, struct range rows, void *pixels,
                 struct error *error) {
    struct source *source = sender->source;
    if (stack == STACK_PROJECTIONS)
        return source_read(source, stack, frames, rows, pixels, error);
    struct range series = {0, source->stacks[stack].frames};
    if (sender->means[stack] == 2)
        *(frames.first == 0 ? &series.end : &series.first) = sender->flats_before;
    return source_read_mean(source, stack, series, rows, stack == STACK_FLATS ? sender->zinger_ratio : 0,
                            pixels, error);
}

static bool send_piece(struct sender *sender, const struct cutting *cutting, int64_t piece,
                       struct error *error) {
    const struct source_stack *stack = &sender->source->stacks[cutting->stack];
    const bool is_mean = cutting->stack != STACK_PROJECTIONS;
    const int64_t in_band = divide_up(range_count(cutting->frames), cutting->piece_frames);
    const int64_t frame = cutting->frames.first + piece % in_band * cutting->piece_frames;
    const int64_t row = cutting->rows.first + piece / in_band * cutting->piece_rows;
    const struct range frames = {frame, min64(frame + cutting->piece_frames, cutting->frames.end)};
    const struct range rows = {row, min64(row + cutting->piece_rows, cutting->rows.end)};
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT,
                               .stack = (tomod_stack)cutting->stack,
                               .order = is_mean ? TOMOD_PROJECTION_ORDER : (tomod_order)stack->order,
                               .type = is_mean ? TOMOD_FLOAT32 : (tomod_type)stack->pixel_type,
                               .first_frame = frame,
                               .frames = range_count(frames),
                               .first_row = row,
                               .rows = range_count(rows)};
    void *pixels;
    while (!LIBRARY(tomod_scan_reserve, sender->scan, &chunk, &pixels, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(sender->crew, error))
            return false;
    if (sender_read(sender, cutting->stack, frames, rows, pixels, error))
        return LIBRARY(tomod_scan_commit, sender->scan, pixels);
    tomod_scan_discard(sender->scan, pixels);
    return false;
}

static bool end_scan(struct sender *sender, struct error *error) {
    while (!LIBRARY(tomod_scan_end, sender->scan, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(sender->crew, error))
            return false;
    return true;
}

static bool send_pieces(void *context, struct error *error) {
    struct sender *sender = context;
    while (crew_goes_on(sender->crew, error)) {
        int64_t piece = sender->next_piece++;
        size_t at = 0;
        for (; at < COUNT_OF(sender->cuttings) && piece >= sender->cuttings[at].pieces; at++)
            piece -= sender->cuttings[at].pieces;
        if (at == COUNT_OF(sender->cuttings))
            return true;
        if (!send_piece(sender, &sender->cuttings[at], piece, error))
            return false;
        if (--sender->pieces_left == 0)
            return end_scan(sender, error);
    }
    return false;
}

static void start(struct sender *sender, const tomod_job_input *input, struct crew *crew) {
    const struct source *source = sender->source;
    const struct range frames = {input->first_frame, input->first_frame + input->frames};
    const struct range rows = {input->first_row, input->first_row + input->rows};
    const int64_t window = tomod_scan_window_rows(sender->scan),
                  border = min64(rows.first + window, rows.end);
    /* A later band must fit the window beside the rows that earlier slices still need. If it takes a pass
     * over the file it fills the window; otherwise it leaves the devices rows to work on meanwhile. */
    const int64_t room = window - input->rows_per_slice + 1;
    const bool by_passes = source->stacks[STACK_PROJECTIONS].whole_frames &&
                           source->stacks[STACK_PROJECTIONS].order == ORDER_PROJECTION;
    sender->cuttings[0] = cut_means(sender, STACK_DARKS, rows);
    sender->cuttings[1] = cut_means(sender, STACK_FLATS, rows);
    sender->cuttings[2] = cut_projections(source, frames, (struct range){rows.first, border},
                                          by_passes || border == rows.end ? window : window / 4);
    sender->cuttings[3] =
        cut_projections(source, frames, (struct range){border, rows.end}, by_passes ? room : room / 4);
    sender->crew = crew;
    for (size_t i = 0; i < COUNT_OF(sender->cuttings); i++)
        sender->pieces_left += sender->cuttings[i].pieces;
    crew_start(crew, count_readers(source), send_pieces, sender);
}

double sender_share_sent(const struct sender *sender) {
    int64_t pieces = 0;
    for (size_t i = 0; i < COUNT_OF(sender->cuttings); i++)
        pieces += sender->cuttings[i].pieces;
    return 1 - (double)sender->pieces_left / (double)pieces;
}

void sender_start(struct sender *sender, const tomod_job *job, struct crew *crew) {
    start(sender, tomod_job_get_input(job), crew);
}

void sender_start_held(struct sender *sender, struct range frames, struct range rows, struct crew *crew) {
    start(sender,
          &(tomod_job_input){.first_frame = frames.first,
                             .frames = range_count(frames),
                             .first_row = rows.first,
                             .rows = range_count(rows),
                             .rows_per_slice = 1},
          crew);
}
