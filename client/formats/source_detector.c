/* What a source's files say of the detector and the beam. Each is applied, or gets a warning. */
#include <math.h>
#include <stdlib.h>

#include "client/formats/source_parts.h"
#include "proto/pixels.h"
#include "proto/settings.h"

static bool transpose(struct source *source, struct error *error) {
    const int64_t rows = source->rows;
    source->rows = source->columns;
    source->columns = rows;
    source->is_transposed = true;
    for (struct source_stack *stack = source->stacks; stack < source->stacks + STACK_COUNT; stack++) {
        if (stack->frames > 0 && stack->order != ORDER_PROJECTION)
            return fail(error, STATUS_INVALID, "--transpose is for projections, not for sinograms");
        stack->whole_frames = true;
        stack->block_rows = source->rows;
    }
    return true;
}

/* Counting detectors mark gaps and dead pixels with their type's largest value. */
static double find_no_data(const struct opening *opening) {
    const int type = opening->source->stacks[STACK_PROJECTIONS].pixel_type;
    const double largest = type == PIXEL_FLOAT32 ? NAN : exp2(8 * (double)pixel_bytes(type)) - 1;
    const double saturation = opening->layout.saturation;
    return !isnan(opening->options->no_data)                                  ? opening->options->no_data
           : type == PIXEL_UINT32 || (saturation > 0 && saturation < largest) ? largest
                                                                              : NAN;
}

static void find_pixel_mask(struct opening *opening) {
    struct source *source = opening->source;
    const struct place *place = &opening->layout.pixel_mask;
    if (!place->file[0])
        return;
    struct error ignored;
    bool blank = false;
    struct reel *mask = source_keep(source, hdf5_reel_open(place, &source->findings, &ignored));
    if (mask && reel_is_blank(mask, &blank, &ignored) && blank)
        return;
    if (mask && !source->is_transposed && mask->shape[0] == 1 && mask->shape[1] == source->rows &&
        mask->shape[2] == source->columns)
        source->pixel_mask = mask;
    else
        warnings_add(source->findings.warnings, WARNING_PIXEL_MASK_IGNORED);
}

/* A list with a value for each of the file's frames, or NULL. */
static double *read_for_frames(struct opening *opening, const struct place *place) {
    struct numbers numbers = {0};
    struct error ignored;
    if (place->file[0] && opening->keys.values &&
        source_read_numbers(opening->source, place, &numbers, &ignored) &&
        (numbers.count == opening->keys.count || numbers.count == opening->planned_frames))
        return numbers.values;
    free(numbers.values);
    return NULL;
}

bool source_find_detector(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    const struct layout *layout = &opening->layout;
    if (opening->options->transpose && !transpose(source, error))
        return false;
    source->no_data = find_no_data(opening);
    source->monitor = read_for_frames(opening, &layout->monitor);
    find_pixel_mask(opening);
    /* The file speaks of the frames as it stores them. */
    const int stated = source->is_transposed && (layout->flip == FLIP_COLUMNS || layout->flip == FLIP_ROWS)
                           ? layout->flip ^ FLIP_BOTH
                           : layout->flip;
    if (stated != FLIP_NONE)
        json_object_set_new(source->settings, "flip", json_string(setting_choice("flip", stated)));
    source->flip_is_assumed = layout->flip_is_ambiguous;
    return true;
}
