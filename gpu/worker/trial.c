#include "gpu/worker/trial.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/methods/method.h"
#include "proto/plan/domain.h"
#include "proto/plan/geometry.h"

#define WHITE_COUNTS 30000

struct settings trial_settings(const struct trial_shape *shape, int geometry) {
    struct settings settings;
    fields_set_defaults(settings_table, &settings);
    settings.center = (double)(shape->columns - 1) / 2 - 0.3217;
    settings.mask = MASK_NONE;
    settings.weighting = WEIGHTING_UNIFORM;
    settings.values = shape->pixel_type == PIXEL_FLOAT32 ? VALUES_ATTENUATION : VALUES_COUNTS;
    settings.white = WHITE_COUNTS;
    geometries[geometry]->exemplify(&settings, shape->columns);
    return settings;
}

static void fill_with_noise(void *pixels, int type, int64_t count) {
    uint64_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const float noise = (float)(state >> 40) * 0x1p-23F - 1;
        if (type == PIXEL_FLOAT32)
            ((float *)pixels)[i] = noise;
        else
            ((uint16_t *)pixels)[i] = (uint16_t)(WHITE_COUNTS * (1 + noise / 4));
    }
}

static bool make_recipe(struct recipe *recipe, const struct settings *settings, const struct scan_shape *scan,
                        int64_t projections, struct error *error) {
    return projections > 0 ? recipe_begin_projection(recipe, settings, scan, projections, -1, error)
                           : recipe_begin(recipe, settings, scan, error) &&
                                 recipe_finish(recipe, recipe->settings.center,
                                               (struct arcs){FULL_TURN, FULL_TURN}, error);
}

static bool open_any(struct trial *trial, const struct trial_shape *shape, const struct settings *settings,
                     int64_t projections, struct motion motion, struct error *error) {
    memset(trial, 0, sizeof *trial);
    struct slab *slab = &trial->slab;
    const struct scan_shape scan = {.frames = shape->frames,
                                    .rows = shape->slices,
                                    .columns = shape->columns,
                                    .pixel_type = shape->pixel_type,
                                    .no_data = NAN,
                                    .motion = motion};
    if (!slab_init(slab, error) || !make_recipe(&slab->recipe, settings, &scan, projections, error))
        return false;

    const int64_t rows = shape->aliased ? 1 : shape->slices, words = rows * divide_up(shape->frames, 64);
    const int64_t line_bytes = shape->columns * pixel_bytes(shape->pixel_type);
    const int64_t slice_bytes = recipe_slice_bytes(&slab->recipe);
    const int64_t outputs = shape->aliased ? 1 : min64(MAX_SLAB_SLICES, slab->recipe.slices.end);
    const int64_t angles = projections > 0 ? projections : shape->frames;
    trial->output_offset = round_up(rows * shape->frames * line_bytes, 4 * KIB);
    trial->bytes = round_up(trial->output_offset + outputs * slice_bytes, 4 * KIB);
    trial->stored = malloc((size_t)words * sizeof *trial->stored);
    trial->angles_rad = malloc((size_t)angles * sizeof *trial->angles_rad);
    char *memory = trial->stored && trial->angles_rad ? aligned_alloc(4 * KIB, (size_t)trial->bytes) : NULL;
    if (!memory)
        return fail(error, STATUS_NO_MEMORY, "no memory for a trial of %s", bytes_text(trial->bytes).text);
    if (device_stages.pin && !device_stages.pin(memory, trial->bytes, error)) {
        free(memory);
        return false;
    }
    trial->memory = memory;

    fill_with_noise(memory, shape->pixel_type, rows * shape->frames * shape->columns);
    memset(trial->stored, 0xff, (size_t)words * sizeof *trial->stored);
    struct settings typical = *settings;
    const double arc_rad = geometry_of(&slab->recipe)->exemplify(&typical, shape->columns);
    for (int64_t i = 0; i < angles; i++)
        trial->angles_rad[i] =
            motion.angles_rad ? motion.angles_rad[i] : arc_rad * (double)i / (double)angles;
    slab->angles_rad = trial->angles_rad;
    slab->row_shifts = motion.row_shifts;
    slab->poses = motion.poses;
    domain_plan(&slab->recipe, &(struct motion){trial->angles_rad, .poses = motion.poses});
    slab->stacks[STACK_PROJECTIONS] =
        (struct stack_data){memory, trial->stored, shape->frames, rows, .line_bytes = line_bytes};
    for (int64_t i = 0; i < MAX_SLAB_SLICES; i++)
        slab->out[i] = memory + trial->output_offset + i % outputs * slice_bytes;
    return true;
}

bool trial_open(struct trial *trial, const struct trial_shape *shape, const struct settings *settings,
                struct error *error) {
    return open_any(trial, shape, settings, 0, (struct motion){0}, error);
}

bool trial_open_moving(struct trial *trial, const struct trial_shape *shape, const struct settings *settings,
                       struct motion motion, struct error *error) {
    return open_any(trial, shape, settings, 0, motion, error);
}

bool trial_open_projection(struct trial *trial, const struct trial_shape *shape,
                           const struct settings *settings, int64_t angles, struct error *error) {
    return open_any(trial, shape, settings, angles, (struct motion){0}, error);
}

void trial_close(struct trial *trial) {
    if (trial->memory && device_stages.unpin)
        device_stages.unpin(trial->memory);
    free(trial->memory);
    free(trial->stored);
    free(trial->angles_rad);
    slab_destroy(&trial->slab);
}

void trial_poison(struct trial *trial) {
    memset(trial->memory + trial->output_offset, 0xff, (size_t)(trial->bytes - trial->output_offset));
}

bool trial_run_slab(struct slab *slab, struct error *error) {
    struct run run;
    bool ok = run_begin(&run, slab, NULL, error);
    while (ok && run.iterates)
        ok = run_iterate(&run, error);
    for (bool done = false; ok && !done; sched_yield())
        ok = run_poll(&run, &done, error);
    report_progress();
    return ok;
}

bool trial_run_range(struct trial *trial, int kernel, struct range slices, struct error *error) {
    struct slab *slab = &trial->slab;
    slab->kernel = kernel;
    slab->slices = slices;
    return slab_prepare(slab, recipe_rows_for(&slab->recipe, slices), error) && trial_run_slab(slab, error);
}

bool trial_run(struct trial *trial, int kernel, int64_t slices, struct error *error) {
    return trial_run_range(trial, kernel, (struct range){0, slices}, error);
}
