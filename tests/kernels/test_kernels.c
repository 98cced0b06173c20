/* Every kernel of one kind of device against the float64 reference, on awkward shapes and with poisoned
 * outputs. Exits with 77 where there is no such device. An argument picks tests by a pattern. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/heat.h"
#include "gpu/reference.h"
#include "gpu/trial.h"

#undef fail
#include <cmocka.h>

#define SKIPPED 77
#define SAMPLES 1500

void report_progress(void) {}

#ifdef __SANITIZE_ADDRESS__
/* PoCL's compiler, which is C++ unlike our code, leaks. And the leak checker can crash on the thread-local
 * storage of a library that is loaded late, as an OpenCL driver is. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:operator new\nleak:libLLVM\n";
}

__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "intercept_tls_get_addr=0";
}
#endif

static void open_trial(struct trial *trial, struct trial_shape shape, struct settings settings) {
    struct error error;
    if (!trial_open(trial, &shape, &settings, &error))
        fail_msg("%s", error.text);
}

static void run(struct trial *trial, int kernel, int64_t slices) {
    struct error error;
    trial_poison(trial);
    if (!trial_run(trial, kernel, slices, &error))
        fail_msg("%s", error.text);
}

/* The next kernel after `previous` that takes the trial's settings, or -1. */
static int next_kernel(const struct trial *trial, int previous) {
    const struct kernel_info *kernels;
    struct error error;
    for (int k = previous + 1; k < device_kernels(&kernels); k++)
        if (kernel_serves(&kernels[k], &trial->slab.recipe.settings, &error))
            return k;
    return -1;
}

static float *copy_of_slices(const struct trial *trial) {
    const int64_t count = range_count(trial->slab.slices), bytes = recipe_slice_bytes(&trial->slab.recipe);
    char *copy = test_malloc((size_t)(count * bytes));
    for (int64_t slice = 0; slice < count; slice++)
        memcpy(copy + slice * bytes, trial->slab.out[slice], (size_t)bytes);
    return (float *)copy;
}

static double relative_distance(const float *found, const float *wanted, int64_t count) {
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += pow((double)found[i] - wanted[i], 2);
        norm += pow(wanted[i], 2);
    }
    return difference == 0 ? 0 : sqrt(difference / norm);
}

static void check_error(const struct trial *trial, const struct kernel_info *kernel, int64_t slice,
                        double wrong) {
    const struct recipe *recipe = &trial->slab.recipe;
    if (!(wrong <= kernel->tolerance))
        fail_msg("%s, interpolation %d, %ld columns x %ld frames, slice %ld of %ld: error %.2g, allowed %.2g",
                 kernel->name, recipe->settings.interpolation, recipe->scan.columns, recipe->scan.frames,
                 slice, range_count(recipe->slices), wrong, kernel->tolerance);
}

/* Checks each kernel that takes the settings, and closes the trial. The reference is slow, so it measures
 * only a float32 kernel, on the first, middle and last slices. Any other kernel's error is at most that plus
 * its distance from that kernel, which is taken over every voxel of every slice. */
static void check_kernels(struct trial *trial, int64_t samples) {
    const struct recipe *recipe = &trial->slab.recipe;
    const int64_t count = range_count(recipe->slices), voxels = recipe_slice_bytes(recipe) / 4;
    const struct kernel_info *kernels;
    int anchor = -1;
    device_kernels(&kernels);
    for (int k = -1; (k = next_kernel(trial, k)) >= 0;)
        anchor = kernels[k].single ? k : anchor;
    assert_true(anchor >= 0);

    run(trial, anchor, count);
    double anchor_error = 0;
    for (int64_t slice = 0; slice < count; slice++)
        if (count <= 4 || slice == 0 || slice == count / 2 || slice == count - 1) {
            const double wrong = reference_error(&trial->slab, slice, trial->slab.out[slice], samples);
            check_error(trial, &kernels[anchor], slice, wrong);
            anchor_error = fmax(anchor_error, wrong);
        }
    float *wanted = copy_of_slices(trial);
    for (int k = -1; (k = next_kernel(trial, k)) >= 0;) {
        if (k != anchor)
            run(trial, k, count);
        for (int64_t slice = 0; k != anchor && slice < count; slice++)
            check_error(trial, &kernels[k], slice,
                        anchor_error +
                            relative_distance(trial->slab.out[slice], wanted + slice * voxels, voxels));
    }
    test_free(wanted);
    trial_close(trial);
}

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
        {1, 1, 1, PIXEL_FLOAT32, false},     {2, 3, 2, PIXEL_FLOAT32, false},
        {7, 5, 3, PIXEL_UINT16, false},      {65, 33, 7, PIXEL_UINT16, false},
        {97, 31, 21, PIXEL_FLOAT32, false},  {33, 18, 65, PIXEL_UINT16, false},
        {41, 17, 128, PIXEL_FLOAT32, false}, {131, 35, 1, PIXEL_FLOAT32, false},
        {19, 531, 14, PIXEL_UINT16, false},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int mask = MASK_CIRCLE; mask <= MASK_NONE; mask++) {
            struct settings settings = trial_settings(&shapes[i]);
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
        struct settings settings = trial_settings(&shape);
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
    open_trial(&trial, shape, trial_settings(&shape));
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
    open_trial(&trial, shape, trial_settings(&shape));
    float *pixels = (float *)trial.memory;
    for (int64_t i = 0; i < shape.slices * each; i++)
        pixels[i] *= scales[i / each];
    memcpy(pixels + 2 * each + 100, (float[]){NAN, INFINITY, -INFINITY, 3e38F, 1e20F}, 5 * sizeof(float));
    const struct kernel_info *kernels;
    for (int k = device_kernels(&kernels) - 1; k >= 0; k--)
        if (!kernels[k].missing && kernels[k].beams & FOR_PARALLEL) {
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
    struct settings settings = trial_settings(&shape);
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
    struct settings settings = trial_settings(&shape);
    settings.center = 32;
    check_each_interpolation(shape, settings, INT64_MAX);
    settings.center = 31.125;
    check_each_interpolation(shape, settings, INT64_MAX);
}

static void small_slices_do_not_depend_on_the_slab(void **state) {
    (void)state;
    const struct trial_shape shape = {37, 43, 70, PIXEL_UINT16, false};
    const int64_t cuts[] = {1, 2, 11, 23, 39};
    struct settings settings = trial_settings(&shape);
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
    check_each_interpolation(shape, trial_settings(&shape), SAMPLES);
}

static void large_5000_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {5000, 7, 1, PIXEL_UINT16, false};
    struct trial trial;
    open_trial(&trial, shape, trial_settings(&shape));
    trial.slab.recipe.grid.height = 200; /* the top rows, which reach furthest */
    check_kernels(&trial, SAMPLES);
}

static void large_20000_angles(void **state) {
    (void)state;
    const struct trial_shape shape = {31, 20000, 1, PIXEL_UINT16, false};
    check_shape(shape, trial_settings(&shape), SAMPLES);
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
    struct device_info info;
    struct error error;
    if (!device_list(stdout, &error)) {
        printf("skipped: %s\n", error.text);
        return SKIPPED;
    }
    if (!device_open(&(struct device_config){.threads = 2, .memory_bytes = 4 * GIB}, &info, &error)) {
        puts(error.text);
        return EXIT_FAILURE;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    device_close();
    return failures;
}
