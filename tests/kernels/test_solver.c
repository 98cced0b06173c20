/* One kind of device's forward projection against the float64 reference, and its iterations with each kernel
 * against each other. An argument picks tests. */
#include "gpu/worker/projector_trial.h"
#include "tests/kernels/harness.h"

static void check_projection(struct trial_shape shape, int64_t angles, double center, int64_t samples) {
    struct settings settings;
    fields_set_defaults(settings_table, &settings);
    settings.center = center;
    for (settings.precision = PRECISION_MIXED; settings.precision <= PRECISION_SINGLE; settings.precision++) {
        struct trial trial;
        struct error error;
        assert_true(trial_open_projection(&trial, &shape, &settings, angles, &error));
        for (int i = 0; i < angles; i++)
            trial.angles_rad[i] = i % 2 ? 2.399963 * i - 50 : i * M_PI / 8;
        for (int64_t i = 0; i < shape.columns * shape.frames * shape.slices; i++)
            ((float *)trial.memory)[i] *= powf(1e8F, (float)(i / (shape.columns * shape.frames) % 3 - 1));
        for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
            run(&trial, k, shape.slices);
            for (int64_t slice = 0; slice < shape.slices; slice++) {
                const double wrong = reference_error(&trial.slab, slice, trial.slab.out[slice], samples);
                if (!(wrong <= (settings.precision == PRECISION_SINGLE ? 2e-4 : 1e-3)))
                    fail_msg("kernel %d, precision %d, %ld x %ld, slice %ld: error %.2g", k,
                             settings.precision, shape.frames, shape.columns, slice, wrong);
            }
        }
        trial_close(&trial);
    }
}

static void small_projections_of_odd_shapes(void **state) {
    (void)state;
    check_projection((struct trial_shape){1, 1, 1, PIXEL_FLOAT32, false}, 9, 0.25, INT64_MAX);
    check_projection((struct trial_shape){5, 70, 2, PIXEL_FLOAT32, false}, 17, 2.3, INT64_MAX);
    check_projection((struct trial_shape){67, 3, 5, PIXEL_FLOAT32, false}, 19, 30.7, INT64_MAX);
    check_projection((struct trial_shape){33, 33, 9, PIXEL_FLOAT32, false}, 33, -4.4, INT64_MAX);
    check_projection((struct trial_shape){291, 17, 1, PIXEL_FLOAT32, false}, 7, 200.1, INT64_MAX);
}

static void large_projection_of_noise_at_2048_columns(void **state) {
    (void)state;
    check_projection((struct trial_shape){2048, 300, 1, PIXEL_FLOAT32, false}, 6, 1020.3, 1500);
}

static void check_projector(struct projector_shape shape, int geometry, const char *changes,
                            int64_t samples) {
    struct projector_trial trial = {shape, projector_trial_settings(geometry, shape.columns),
                                    .samples = samples};
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    struct error error;
    change_settings(&trial.settings, changes);
    /* Only the host's kernels matter here: they are its instruction sets. */
    for (trial.kernel = 0; trial.kernel < (device_stages.pin ? 1 : count); trial.kernel++)
        for (int single = 0; single < 2 && (device_stages.pin || !kernels[trial.kernel].missing); single++) {
            trial.settings.precision = single ? PRECISION_SINGLE : PRECISION_MIXED;
            if (!projector_trial_run(&trial, &error))
                fail_msg("%s", error.text);
            if (!(trial.error <= (single ? 2e-4 : 1e-3) && trial.mismatch <= (single ? 1e-5 : 1e-3)))
                fail_msg("%s, width %ld, single %d: error %.2g, mismatch %.2g", changes, shape.width, single,
                         trial.error, trial.mismatch);
        }
}

static void small_projectors_and_their_transposes(void **state) {
    (void)state;
    const struct projector_shape shapes[] = {
        {1, 2, 3, 5, 1, 9}, {19, 37, 18, 9, 19, 45}, {35, 7, 33, 4, 35, 40}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int geometry = 0; geometry < GEOMETRY_COUNT; geometry++)
            check_projector(shapes[i], geometry, "{}", 100);
        check_projector(shapes[i], GEOMETRY_PARALLEL, "{\"projector\": \"fourier\"}", 100);
        check_projector(shapes[i], GEOMETRY_CONE, "{\"detector\": \"arc\", \"helix_pitch\": \"3mm\"}", 100);
        check_projector(shapes[i], GEOMETRY_FREE_PARALLEL, "{\"axis_tilt\": 70}", 100);
    }
}

static void small_iterations_of_tv_stay_finite(void **state) {
    (void)state;
    const struct trial_shape shape = {21, 9, 10, PIXEL_UINT16, false};
    for (int geometry = 0; geometry < GEOMETRY_COUNT; geometry++) {
        struct settings settings = trial_settings(&shape, geometry);
        change_settings(&settings, "{\"method\": \"tv\", \"iterations\": 2, \"white\": 60000}");
        struct trial trial;
        open_trial(&trial, shape, settings);
        run(&trial, 0, range_count(trial.slab.recipe.slices));
        const float *middle = trial.slab.out[5];
        assert_true(reference_error(&trial.slab, 5, middle, 0) == 0 && middle[220] != 0);
        trial_close(&trial);
    }
}

static void small_iterations_agree_between_kernels_and_slabs(void **state) {
    (void)state;
    const struct trial_shape shape = {37, 21, 10, PIXEL_UINT16, false};
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    settings.mask = MASK_CIRCLE;
    settings.iterations = 3;
    for (settings.method = METHOD_SIRT; settings.method <= METHOD_CGLS; settings.method++) {
        struct trial trial;
        struct error error;
        open_trial(&trial, shape, settings);
        const int64_t voxels = recipe_slice_bytes(&trial.slab.recipe) / 4;
        float *wanted = NULL;
        for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
            run(&trial, k, shape.slices);
            float *whole = copy_of_slices(&trial);
            assert_true(trial_run_range(&trial, k, (struct range){7, 8}, &error));
            assert_memory_equal(trial.slab.out[0], whole + 7 * voxels, voxels * sizeof *whole);
            wanted = wanted ? wanted : whole;
            assert_true(wanted[voxels / 2] != 0 &&
                        relative_distance(whole, wanted, shape.slices * voxels) < 5e-3);
            if (whole != wanted)
                test_free(whole);
        }
        test_free(wanted);
        trial_close(&trial);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_projections_of_odd_shapes),
        cmocka_unit_test(large_projection_of_noise_at_2048_columns),
        cmocka_unit_test(small_projectors_and_their_transposes),
        cmocka_unit_test(small_iterations_of_tv_stay_finite),
        cmocka_unit_test(small_iterations_agree_between_kernels_and_slabs),
    };
    return run_on_device(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
