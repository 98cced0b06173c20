#include "gpu/worker/slab_look.h"

static struct range middle_slice(const struct recipe *recipe) {
    const int64_t slice = (recipe->slices.first + recipe->slices.end) / 2;
    return (struct range){slice, slice + 1};
}

bool slab_wants_look(const struct slab *slab) {
    const struct recipe *recipe = &slab->recipe;
    return look_is_due(recipe) && slab->views.count > 0 && range_holds(slab->slices, middle_slice(recipe));
}

static void fill_part(const struct slab *slab, const struct glimpse *glimpse, int index) {
    const struct glimpse_part *part = &glimpse->parts[index];
    const struct stack_data *stack = &slab->stacks[part->stack];
    const int type = part->stack == STACK_PROJECTIONS ? slab->recipe.scan.pixel_type : PIXEL_FLOAT32;
    for (int64_t k = 0; k < part->rows.count; k++)
        for (int64_t i = 0; i < part->frames.count; i++) {
            const int64_t row = stride_at(part->rows, k), frame = stride_at(part->frames, i);
            if (bit_is_set(stack_row_bits(stack, row), frame))
                glimpse_add(glimpse, index, i, k, stack_line(stack, row, frame), type);
        }
}

static bool look_at_rows(const struct slab *slab, struct range rows, struct look *look, struct error *error) {
    struct glimpse glimpse;
    bool ok = glimpse_init(&glimpse, &slab->recipe, rows, error);
    const struct glimpse_part *part = &glimpse.parts[STACK_PROJECTIONS];
    for (int64_t i = 0; ok && i < part->frames.count; i++) {
        const int64_t frame = stride_at(part->frames, i);
        bool arrived = true;
        for (int64_t k = 0; k < part->rows.count; k++)
            arrived &=
                bit_is_set(stack_row_bits(&slab->stacks[STACK_PROJECTIONS], stride_at(part->rows, k)), frame);
        glimpse.angles_rad[i] = arrived ? slab->angles_rad[frame] : NAN;
        glimpse.has_shifts |= slab->shifts && slab->shifts[frame] != 0;
    }
    for (int index = 0; ok && index < GLIMPSE_PARTS; index++)
        fill_part(slab, &glimpse, index);
    ok = ok && look_at(look, &glimpse, error);
    glimpse_free(&glimpse);
    return ok;
}

bool scan_look(const struct slab *slab, struct look *look, struct error *error) {
    return look_at_rows(slab, (struct range){0, slab->recipe.scan.rows}, look, error);
}

/* One slice's rows, so that the findings do not depend on how the job was cut. */
bool slab_look(const struct slab *slab, struct look *look, struct error *error) {
    return look_at_rows(slab, recipe_rows_for(&slab->recipe, middle_slice(&slab->recipe)), look, error);
}
