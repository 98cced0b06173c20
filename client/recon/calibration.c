#include "client/recon/calibration.h"

#include <stdlib.h>
#include <string.h>

#include "client/recon/sender.h"
#include "proto/pixels.h"

#define SINOGRAM_FRAMES 32
#define LARGEST_PIECE_BYTES (32 * MIB)
#define MEANS 3

struct reading {
    struct sender sender; /* it sends nothing, but reads what the daemon would get */
    struct miniature miniature;
    struct crew crew;
    int64_t block; /* of frames that are read together */
    atomic_int_fast64_t next_piece, done;
};

/* `slots` is for the first of the frames and those after it. */
static bool read_frames(struct reading *reading, int stack, struct range frames, const int *slots,
                        struct error *error) {
    const struct source *source = reading->sender.source;
    const bool is_mean = stack != STACK_PROJECTIONS;
    const bool by_sinograms = !is_mean && source->stacks[stack].order == ORDER_SINOGRAM;
    const int type = is_mean ? PIXEL_FLOAT32 : source->stacks[stack].pixel_type;
    const struct range all = reading->miniature.rows;
    const int64_t line_bytes = source->columns * pixel_bytes(type), count = range_count(frames);
    const int64_t height =
        clamp64(LARGEST_PIECE_BYTES / (is_mean ? 4 : count) / line_bytes, 1, range_count(all));
    char *pixels = malloc((size_t)(count * height * line_bytes));
    bool ok = pixels || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t top = all.first; ok && top < all.end; top += height) {
        const struct range rows = {top, min64(top + height, all.end)};
        ok = crew_goes_on(&reading->crew, error) &&
             sender_read(&reading->sender, stack, frames, rows, pixels, error);
        for (int64_t i = 0; ok && i < count; i++)
            if (slots[i] >= 0)
                miniature_add(&reading->miniature, slots[i], rows,
                              pixels + i * line_bytes * (by_sinograms ? 1 : range_count(rows)),
                              line_bytes * (by_sinograms ? count : 1), type);
    }
    free(pixels);
    return ok;
}

/* The means come first, and then the blocks of frames. */
static bool read_piece(struct reading *reading, int64_t piece, struct error *error) {
    const struct miniature *miniature = &reading->miniature;
    if (piece < MEANS) {
        const int stack = piece == 0 ? STACK_DARKS : STACK_FLATS, series = piece == 2;
        return series >= reading->sender.means[stack] ||
               read_frames(reading, stack, (struct range){series, series + 1},
                           &(int){miniature_slot_of(miniature, stack, series)}, error);
    }
    const int64_t first = (piece - MEANS) * reading->block;
    struct range wanted = {0, 0};
    for (int64_t frame = first; frame < min64(first + reading->block, miniature->scan_frames); frame++)
        if (miniature->slots[frame] >= 0) {
            wanted = range_span(wanted, (struct range){frame, frame + 1});
            reading->done++;
        }
    return range_count(wanted) == 0 ||
           read_frames(reading, STACK_PROJECTIONS, wanted, miniature->slots + wanted.first, error);
}

static bool read_pieces(void *context, struct error *error) {
    struct reading *reading = context;
    const int64_t pieces = MEANS + divide_up(reading->miniature.scan_frames, reading->block);
    bool ok = true;
    for (int64_t piece; ok && (piece = atomic_fetch_add(&reading->next_piece, 1)) < pieces;)
        ok = read_piece(reading, piece, error);
    return ok;
}

static bool ask_listener(const void *listener, struct error *error) {
    return ((const struct listener *)listener)->goes_on(listener, error);
}

/* Call miniature_free even after a failure. */
static bool read_and_calibrate(struct reading *reading, struct input *input, const struct recipe *recipe,
                               struct calibration *calibration, struct error *error) {
    const struct listener *listener = input->listener;
    struct source *source = &input->source;
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    *reading = (struct reading){
        .crew = CREW_INIT(listener),
        .block = max64(stack->block_frames, stack->order == ORDER_SINOGRAM ? SINOGRAM_FRAMES : 1)};
    sender_init(&reading->sender, source, &input->settings);
    if (!miniature_init(&reading->miniature, recipe, source->angles_rad, source->shifts_columns,
                        source->shifts_rows, error))
        return false;
    const double start = now_s();
    crew_start(&reading->crew, crew_size_for(WORK_DECOMPRESSING), read_pieces, reading);
    while (!crew_is_done(&reading->crew))
        listener->progress(listener, &(struct progress){reading->done, reading->miniature.count,
                                                        "frames to calibrate", .elapsed_s = now_s() - start});
    const bool ok =
        crew_finish(&reading->crew, error) &&
        calibrate(calibration, &reading->miniature, &(struct team){ask_listener, .context = listener}, error);
    listener->progress(listener, NULL);
    return ok;
}

bool calibration_estimate(struct input *input, const struct recipe *recipe, struct calibration *calibration,
                          struct error *error) {
    struct reading reading;
    const bool ok = read_and_calibrate(&reading, input, recipe, calibration, error);
    miniature_free(&reading.miniature);
    return ok;
}

/* The files' own roll is finer than an estimate, which need only tell its direction, or that the frames are
 * upright already. */
static void choose_stated_roll(struct input *input, struct estimate *roll) {
    const double stated = input->source.unsigned_roll_deg, found = roll->value;
    if (stated == 0 || !roll->is_found)
        return;
    if (roll->confidence < DOUBTFUL_CONFIDENCE) {
        warnings_add(input->additions, WARNING_ROLL_IGNORED, stated, stated, -stated);
        json_object_set_new(input->values, "detector_roll", json_real(0));
        roll->is_found = false;
        return;
    }
    if (fabs(found) < 1.5 * stated)
        roll->value = fabs(found) < 0.5 * stated ? 0 : copysign(stated, found);
    warnings_add(input->additions, WARNING_ROLL_CHOSEN, stated, found, roll->value);
}

bool calibration_settle(struct input *input, const struct recipe *recipe, struct error *error) {
    struct reading reading;
    struct calibration calibration;
    if (!calibration_is_due(recipe))
        return true;
    bool ok = read_and_calibrate(&reading, input, recipe, &calibration, error);
    if (ok) {
        choose_stated_roll(input, &calibration.of[FOUND_ROLL]);
        json_object_update_new(input->values, calibration_pass_on(&calibration));
        calibration_describe(&calibration, input->additions);
        calibration_describe_shifts(&calibration, reading.miniature.shifts, recipe->scan.frames,
                                    input->additions);
        calibration_warn(&calibration, input->additions);
        ok = !calibration.of[FOUND_SHIFTS].is_found ||
             stored_take_shifts(input->additions, &input->source, error);
    }
    miniature_free(&reading.miniature);
    return ok;
}
