/* The Fourier method of one kind of device against the exact sum in float64. An argument picks tests. */
#include "tests/kernels/harness.h"

static struct settings settings_with(const struct trial_shape *shape, const char *changes) {
    struct settings settings = trial_settings(shape, GEOMETRY_PARALLEL);
    settings.method = METHOD_FOURIER;
    change_settings(&settings, changes);
    return settings;
}

static void check_shape(struct trial_shape shape, const char *changes, int64_t samples) {
    struct trial trial;
    open_trial(&trial, shape, settings_with(&shape, changes));
    print_message("%s\n", changes);
    check_kernels(&trial, samples);
}

/* Between them, their grids have each odd factor. */
static void small_odd_shapes(void **state) {
    (void)state;
    const struct trial_shape shapes[] = {{1, 1, 1, PIXEL_FLOAT32, false},   {7, 5, 3, PIXEL_UINT16, false},
                                         {51, 4, 9, PIXEL_FLOAT32, false},  {57, 33, 7, PIXEL_UINT16, false},
                                         {64, 18, 2, PIXEL_FLOAT32, false}, {76, 17, 1, PIXEL_FLOAT32, false},
                                         {96, 8, 2, PIXEL_FLOAT32, false},  {33, 18, 65, PIXEL_UINT16, false},
                                         {19, 531, 14, PIXEL_UINT16, false}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_shape(shapes[i],
                    shapes[i].columns < 9 ? "{\"size\": 9}"
                    : i % 2               ? "{\"mask\": \"circle\"}"
                                          : "{}",
                    1500);
}

static void small_with_each_setting(void **state) {
    (void)state;
    const char *const changes[] = {"{\"filter\": \"hann\"}",
                                   "{\"filter\": \"none\"}",
                                   "{\"padding\": \"zero\", \"rotation\": \"ccw\"}",
                                   "{\"center\": -20.2}",
                                   "{\"size\": 18}",
                                   "{\"size\": 201}",
                                   "{\"frames\": \"5:22\"}",
                                   "{\"weighting\": \"offset\", \"center\": 21.3}",
                                   "{\"roi\": \"3:12,0:70\", \"mask\": \"circle\"}",
                                   "{\"roi\": \"20:71,50:53\"}",
                                   "{\"center_slope\": 0.1}"};
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        check_shape((struct trial_shape){71, 29, 2, PIXEL_FLOAT32, false}, changes[i], 1000);
}

/* Some lie along the grid, and some on each other. */
static void small_with_scattered_angles_and_lost_frames(void **state) {
    (void)state;
    const struct trial_shape shape = {51, 40, 3, PIXEL_FLOAT32, false};
    struct trial trial;
    open_trial(&trial, shape, settings_with(&shape, "{}"));
    for (int i = 0; i < shape.frames; i++)
        trial.angles_rad[i] = i % 2 ? 2.399963 * i - 50 : (i - 20) * M_PI / 8;
    for (int row = 0; row < shape.slices; row++)
        trial.stored[row] &= ~UINT64_C(0x1300);
    check_kernels(&trial, INT64_MAX);
}

static void small_slices_depend_on_neither_their_neighbours_nor_the_slab(void **state) {
    (void)state;
    const struct trial_shape shape = {37, 21, 41, PIXEL_FLOAT32, false};
    const int64_t each = shape.columns * shape.frames;
    struct trial trial;
    struct error error;
    open_trial(&trial, shape, settings_with(&shape, "{}"));
    for (int64_t i = 0; i < shape.slices * each; i++)
        ((float *)trial.memory)[i] *= powf(1e8F, (float)(i / each % 3 - 1));
    const int64_t voxels = recipe_slice_voxels(&trial.slab.recipe);
    for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
        run(&trial, k, shape.slices);
        float *whole = copy_of_slices(&trial);
        assert_true(trial_run_range(&trial, k, (struct range){33, 36}, &error));
        assert_memory_equal(trial.slab.out[0], whole + 33 * voxels, 3 * voxels * sizeof *whole);
        test_free(whole);
    }
    check_kernels(&trial, INT64_MAX);
}

static void large_noise_at_2048_columns(void **state) {
    (void)state;
    check_shape((struct trial_shape){2048, 24, 1, PIXEL_FLOAT32, false}, "{}", 500);
}

static void large_many_views(void **state) {
    (void)state;
    check_shape((struct trial_shape){30, 20000, 1, PIXEL_FLOAT32, false}, "{}", 60);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_odd_shapes),
        cmocka_unit_test(small_with_each_setting),
        cmocka_unit_test(small_with_scattered_angles_and_lost_frames),
        cmocka_unit_test(small_slices_depend_on_neither_their_neighbours_nor_the_slab),
        cmocka_unit_test(large_noise_at_2048_columns),
        cmocka_unit_test(large_many_views),
    };
    return run_on_device(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
