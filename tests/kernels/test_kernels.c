/* Every parallel-beam kernel of one kind of device against the float64 reference, on awkward shapes and with
 * poisoned outputs. An argument picks tests by a pattern. */
#include "tests/kernels/harness.h"

#define SAMPLES 1500

static void check_shape(struct trial_shape shape, struct settings settings, int64_t samples) {
    struct trial trial;
    open_trial(&trial, shape, settings);
    check_kernels(&trial, samples);
}

static void check_each_interpolation(struct trial_shape shape, struct settings settings, int64_t samples) {
    for (settings.interpolation = 0; ALL_INTERPOLATIONS >> settings.interpolation; settings.interpolation++)
        check_shape(shape, settings, samples);
}

static void small_odd_shapes(void **state) {
    (void)state;
    const struct trial_shape shapes[] = {
        {1, 1, 1, PIXEL_FLOAT32, false},    {2, 3, 2, PIXEL_FLOAT32, false},
        {7, 5, 3, PIXEL_UINT16, false},     {65, 33, 7, PIXEL_UINT16, false},
        {97, 31, 21, PIXEL_FLOAT32, false}, {33, 18, 65, PIXEL_UINT16, false},
        {35, 9, 40, PIXEL_UINT16, false},   {41, 17, 128, PIXEL_FLOAT32, false},
        {131, 35, 1, PIXEL_FLOAT32, false}, {19, 531, 14, PIXEL_UINT16, false},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int mask = MASK_CIRCLE; mask <= MASK_NONE; mask++) {
            struct settings settings = trial_settings(&shapes[i], GEOMETRY_PARALLEL);
            settings.mask = mask;
            settings.size =
                max64(shapes[i].columns, 9); /* an error over a handful of voxels is mere chance */
            (mask == MASK_CIRCLE ? check_each_interpolation : check_shape)(shapes[i], settings, INT64_MAX);
        }
}

static void small_with_each_setting(void **state) {
    (void)state;
    const char *const changes[][2] = {
        {"filter", "shepp-logan"}, {"filter", "cosine"}, {"filter", "hamming"},     {"filter", "hann"},
        {"filter", "parzen"},      {"filter", "none"},   {"filter", "butterworth"}, {"padding", "zero"},
        {"center", "3.4"},         {"center", "-20.2"},  {"center", "90.7"},        {"size", "18"},
        {"size", "201"},           {"frames", "5:22"},   {"rotation", "ccw"},       {"weighting", "offset"},
    };
    const struct trial_shape shape = {71, 29, 2, PIXEL_FLOAT32, false};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
        struct error error;
        settings.center = 21.3217;
        assert_true(
            field_set_text(fields_find(settings_table, changes[i][0]), &settings, changes[i][1], &error));
        check_shape(shape, settings, INT64_MAX);
    }
}

static void small_with_scattered_angles_and_lost_frames(void **state) {
    (void)state;
    const struct trial_shape shape = {90, 77, 9, PIXEL_UINT16, false};
    struct trial trial;
    open_trial(&trial, shape, trial_settings(&shape, GEOMETRY_PARALLEL));
    for (int i = 0; i < shape.frames; i++)
        trial.angles_rad[i] = i < 8 ? i * M_PI_4 : 2.399963 * i - 50;
    trial.stored[0] &= ~UINT64_C(0xf0300);
    check_kernels(&trial, INT64_MAX);
}

/* Neighbouring slices differ by up to 32 orders of magnitude, and one holds the worst pixels there are. */
static void small_slices_of_any_magnitude_stay_apart(void **state) {
    (void)state;
    const struct trial_shape shape = {67, 45, 4, PIXEL_FLOAT32, false};
    const float scales[] = {1e-8F, 1e8F, 1, 1e-12F};
    const int64_t each = shape.columns * shape.frames;
    struct trial trial;
    open_trial(&trial, shape, trial_settings(&shape, GEOMETRY_PARALLEL));
    float *pixels = (float *)trial.memory;
    for (int64_t i = 0; i < shape.slices * each; i++)
        pixels[i] *= scales[i / each];
    memcpy(pixels + 2 * each + 100, (float[]){NAN, INFINITY, -INFINITY, 3e38F, 1e20F}, 5 * sizeof(float));
    for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
        run(&trial, k, shape.slices);
        assert_memory_equal(trial.slab.repaired, ((int64_t[]){0, 0, 4, 0}), 4 * sizeof(int64_t));
    }
    check_kernels(&trial, INT64_MAX);
}

static void small_regions_of_interest(void **state) {
    (void)state;
    const struct trial_shape shape = {121, 23, 2, PIXEL_FLOAT32, false};
    const struct {
        int width, height;
        double x0, y0;
    } regions[] = {{70, 9, -58.25, 41.6}, {3, 101, 17, 49.5}, {37, 45, 23, -15}, {8, 8, -60, 60}};
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        for (settings.mask = MASK_CIRCLE; settings.mask <= MASK_NONE; settings.mask++)
            for (settings.interpolation = 0; ALL_INTERPOLATIONS >> settings.interpolation;
                 settings.interpolation++) {
                struct trial trial;
                open_trial(&trial, shape, settings);
                struct slice_grid *grid = &trial.slab.recipe.grid;
                grid->width = regions[i].width;
                grid->height = regions[i].height;
                grid->x0 = regions[i].x0;
                grid->y0 = regions[i].y0;
                check_kernels(&trial, INT64_MAX);
            }
}

/* At 0 and 90 degrees, these centres put every voxel halfway between two rounded positions. */
static void small_ties_round_up(void **state) {
    (void)state;
    const struct trial_shape shape = {64, 2, 1, PIXEL_FLOAT32, false};
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    settings.center = 32;
    check_each_interpolation(shape, settings, INT64_MAX);
    settings.center = 31.125;
    check_each_interpolation(shape, settings, INT64_MAX);
}

static void small_slices_do_not_depend_on_the_slab(void **state) {
    (void)state;
    const struct trial_shape shape = {37, 43, 70, PIXEL_UINT16, false};
    const int64_t cuts[] = {1, 2, 11, 23, 39};
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    for (; ALL_INTERPOLATIONS >> settings.interpolation; settings.interpolation++) {
        struct trial trial;
        open_trial(&trial, shape, settings);
        const int64_t bytes = recipe_slice_bytes(&trial.slab.recipe);
        for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
            run(&trial, k, shape.slices);
            float *whole = copy_of_slices(&trial);
            for (size_t i = 0; i < COUNT_OF(cuts); i++) {
                run(&trial, k, cuts[i]);
                assert_int_equal(memcmp(trial.slab.out[0], whole, (size_t)(cuts[i] * bytes)), 0);
            }
            test_free(whole);
        }
        trial_close(&trial);
    }
}

static void large_noise_at_2048_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {2048, 13, 1, PIXEL_FLOAT32, false};
    check_each_interpolation(shape, trial_settings(&shape, GEOMETRY_PARALLEL), SAMPLES);
}

static void large_5000_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {5000, 7, 1, PIXEL_UINT16, false};
    struct trial trial;
    open_trial(&trial, shape, trial_settings(&shape, GEOMETRY_PARALLEL));
    trial.slab.recipe.grid.height = 200; /* the top rows, which reach furthest */
    check_kernels(&trial, SAMPLES);
}

static void large_20000_angles(void **state) {
    (void)state;
    const struct trial_shape shape = {31, 20000, 1, PIXEL_UINT16, false};
    check_shape(shape, trial_settings(&shape, GEOMETRY_PARALLEL), SAMPLES);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_odd_shapes),
        cmocka_unit_test(small_with_each_setting),
        cmocka_unit_test(small_with_scattered_angles_and_lost_frames),
        cmocka_unit_test(small_slices_of_any_magnitude_stay_apart),
        cmocka_unit_test(small_regions_of_interest),
        cmocka_unit_test(small_ties_round_up),
        cmocka_unit_test(small_slices_do_not_depend_on_the_slab),
        cmocka_unit_test(large_noise_at_2048_columns),
        cmocka_unit_test(large_5000_columns),
        cmocka_unit_test(large_20000_angles),
    };
    return run_on_device(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
