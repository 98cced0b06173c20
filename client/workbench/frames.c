#include "client/workbench/frames.h"

#include <stdlib.h>

#include "proto/pixels.h"

#define FRAMES_AT_ONCE 64

void frames_forget(struct frames *frames) {
    free(frames->means);
    frames->means = NULL;
}

static bool read_means(struct frames *frames, const struct sender *sender, struct error *error) {
    const struct source *source = sender->source;
    const int64_t pixels = source->rows * source->columns;
    if (frames->means || sender->means[STACK_FLATS] == 0)
        return true;
    bool ok = (frames->means = calloc(2 * (size_t)pixels, sizeof(float))) ||
              fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int stack = STACK_FLATS; ok && stack <= STACK_DARKS; stack++)
        ok = sender->means[stack] == 0 ||
             sender_read(sender, stack, (struct range){0, 1}, (struct range){0, source->rows},
                         frames->means + (stack - STACK_FLATS) * pixels, error);
    if (!ok)
        frames_forget(frames);
    return ok;
}

/* The lines are all of one frame, or all of one row. */
static bool read_lines(const struct frames *frames, struct source *source, struct range wanted,
                       struct range rows, float *out, struct error *error) {
    const int type = source->stacks[STACK_PROJECTIONS].pixel_type;
    const int64_t count = range_count(wanted) * range_count(rows) * source->columns,
                  period = range_count(rows) * source->columns;
    void *stored = malloc((size_t)(count * pixel_bytes(type)));
    const bool ok = (stored || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    source_read(source, STACK_PROJECTIONS, wanted, rows, stored, error);
    if (ok)
        pixels_to_float(out, stored, type, count);
    free(stored);
    if (!ok || !frames->means)
        return ok;
    const float *flat = frames->means + rows.first * source->columns,
                *dark = flat + source->rows * source->columns;
    for (float *part = out; part < out + count; part += period)
        for (int64_t i = 0; i < period; i++)
            part[i] = flat[i] > dark[i] ? (part[i] - dark[i]) / (flat[i] - dark[i]) : 0;
    return true;
}

static bool read_sinogram(const struct frames *frames, struct input *input, int64_t row, float *out,
                          struct error *error) {
    struct source *source = &input->source;
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    const int64_t most =
        stack->order == ORDER_SINOGRAM ? stack->frames : round_up(FRAMES_AT_ONCE, stack->block_frames);
    bool ok = true;
    for (int64_t first = 0; ok && first < stack->frames; first += most)
        ok = input->listener->goes_on(input->listener, error) &&
             read_lines(frames, source, (struct range){first, min64(first + most, stack->frames)},
                        (struct range){row, row + 1}, out + first * source->columns, error);
    return ok;
}

json_t *frames_draw(struct frames *frames, struct input *input, const struct wish *wish, struct image *image,
                    struct error *error) {
    struct source *source = &input->source;
    struct sender sender;
    sender_init(&sender, source, &input->settings);
    const bool is_sinogram = wish->view == VIEW_SINOGRAM;
    const int64_t all_frames = source->stacks[STACK_PROJECTIONS].frames;
    const int64_t choices = is_sinogram ? source->rows : all_frames,
                  height = is_sinogram ? all_frames : source->rows;
    const int64_t position = wish->position >= 0 ? min64(wish->position, choices - 1)
                             : is_sinogram       ? choices / 2
                                                 : 0;
    float *values = malloc((size_t)(height * source->columns) * sizeof *values);
    const bool ok = (values || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    read_means(frames, &sender, error) &&
                    (is_sinogram ? read_sinogram(frames, input, position, values, error)
                                 : read_lines(frames, source, (struct range){position, position + 1},
                                              (struct range){0, height}, values, error)) &&
                    image_begin(image, (int64_t[]){1, height, source->columns}, wish->max_size, error);
    if (ok)
        image_add(image, 0, values);
    free(values);
    return !ok ? NULL
               : json_pack("{sI ss so*}", "position", (json_int_t)position, "quantity",
                           frames->means ? "transmission" : setting_choice("values", input->settings.values),
                           "angle_deg",
                           is_sinogram ? NULL : json_real(source->angles_rad[position] * (180 / M_PI)));
}
