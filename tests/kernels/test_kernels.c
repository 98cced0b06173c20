/* Every kernel of one kind of device against the float64 reference, on awkward shapes and with poisoned
 * outputs. Exits with 77 where there is no such device. An argument picks tests by a pattern. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/reference.h"
#include "gpu/trial.h"

#undef fail
#include <cmocka.h>

#define SKIPPED 77
#define SAMPLES 1500

/* Rounded positions: a few voxels fall on the other side of a step than they do in float64. */
#define ROUNDED_TOLERANCE 1e-2

void report_progress(void) {}

static void open_trial(struct trial *trial, struct trial_shape shape, struct settings settings) {
    struct error error;
    if (!trial_open(trial, &shape, &settings, &error))
        fail_msg("%s", error.text);
}

static void run(struct trial *trial, int kernel) {
    struct error error;
    trial_poison(trial);
    if (!trial_run(trial, kernel, range_count(trial->slab.recipe.slices), &error))
        fail_msg("%s", error.text);
}

/* Checks the first, second, middle and last slices with each kernel that takes the settings, and closes. */
static void check_kernels(struct trial *trial, int64_t samples) {
    const struct recipe *recipe = &trial->slab.recipe;
    const int64_t count = range_count(recipe->slices), slices[] = {0, 1, count / 2, count - 1};
    const struct kernel_info *kernels;
    for (int k = device_kernels(&kernels) - 1; k >= 0; k--) {
        const int interpolation = recipe->settings.interpolation;
        if (kernels[k].missing || !(kernels[k].interpolations >> interpolation & 1))
            continue;
        run(trial, k);
        const double tolerance =
            interpolation == INTERPOLATION_LINEAR ? kernels[k].tolerance : ROUNDED_TOLERANCE;
        for (int64_t i = 0; i < min64(count, 4); i++) {
            const int64_t slice = count > 4 ? slices[i] : i;
            const double wrong = reference_error(&trial->slab, slice, trial->slab.out[slice], samples);
            if (!(wrong <= tolerance))
                fail_msg("%s, %ld columns x %ld frames, slice %ld of %ld: error %.2g, allowed %.2g",
                         kernels[k].name, recipe->scan.columns, recipe->scan.frames, slice, count, wrong,
                         tolerance);
        }
    }
    trial_close(trial);
}

static void check_shape(struct trial_shape shape, struct settings settings, int64_t samples) {
    struct trial trial;
    open_trial(&trial, shape, settings);
    check_kernels(&trial, samples);
}

static void small_odd_shapes(void **state) {
    (void)state;
    const struct trial_shape shapes[] = {
        {1, 1, 1, PIXEL_FLOAT32, false},     {2, 3, 2, PIXEL_FLOAT32, false},
        {7, 5, 3, PIXEL_UINT16, false},      {65, 33, 7, PIXEL_UINT16, false},
        {97, 61, 33, PIXEL_FLOAT32, false},  {33, 18, 65, PIXEL_UINT16, false},
        {41, 67, 128, PIXEL_FLOAT32, false}, {131, 35, 1, PIXEL_FLOAT32, false},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int mask = MASK_CIRCLE; mask <= MASK_NONE; mask++) {
            struct settings settings = trial_settings(&shapes[i]);
            settings.mask = mask;
            settings.size =
                max64(shapes[i].columns, 9); /* an error over a handful of voxels is mere chance */
            check_shape(shapes[i], settings, INT64_MAX);
        }
}

static void small_with_each_setting(void **state) {
    (void)state;
    const char *const changes[][2] = {
        {"filter", "shepp-logan"}, {"filter", "cosine"},    {"filter", "hamming"},
        {"filter", "hann"},        {"filter", "parzen"},    {"filter", "none"},
        {"filter", "butterworth"}, {"padding", "zero"},     {"center", "3.4"},
        {"center", "-20.2"},       {"center", "90.7"},      {"size", "18"},
        {"size", "201"},           {"frames", "5:22"},      {"interpolation", "nearest"},
        {"rotation", "ccw"},       {"weighting", "offset"}, {"interpolation", "oversampled"},
    };
    const struct trial_shape shape = {71, 29, 5, PIXEL_FLOAT32, false};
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
        if (!kernels[k].missing) {
            run(&trial, k);
            assert_memory_equal(trial.slab.repaired, ((int64_t[]){0, 0, 4, 0}), 4 * sizeof(int64_t));
        }
    check_kernels(&trial, INT64_MAX);
}

static void large_noise_at_2048_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {2048, 48, 1, PIXEL_FLOAT32, false};
    check_shape(shape, trial_settings(&shape), SAMPLES);
}

static void large_5000_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {5000, 7, 1, PIXEL_UINT16, false};
    check_shape(shape, trial_settings(&shape), SAMPLES);
}

static void large_20000_angles(void **state) {
    (void)state;
    const struct trial_shape shape = {31, 20000, 2, PIXEL_UINT16, false};
    check_shape(shape, trial_settings(&shape), SAMPLES);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_odd_shapes),
        cmocka_unit_test(small_with_each_setting),
        cmocka_unit_test(small_with_scattered_angles_and_lost_frames),
        cmocka_unit_test(small_slices_of_any_magnitude_stay_apart),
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
