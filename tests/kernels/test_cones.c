/* Every kernel for cones, tilts, helices and poses, of one kind of device against the float64 reference. An
 * argument picks tests. */
#include "gpu/quartets.h"
#include "proto/plan/poses.h"
#include "tests/kernels/harness.h"

static struct settings cone_settings(const struct trial_shape *shape, const char *changes) {
    struct settings settings = trial_settings(shape, GEOMETRY_CONE);
    change_settings(&settings, changes);
    return settings;
}

static void check_shape(struct trial_shape shape, const char *changes, int64_t samples) {
    struct trial trial;
    open_trial(&trial, shape, cone_settings(&shape, changes));
    print_message("%s\n", changes);
    check_kernels(&trial, samples);
}

/* Some have their views in quartets, and some not. */
static void small_odd_shapes(void **state) {
    (void)state;
    const struct trial_shape shapes[] = {{9, 4, 1, PIXEL_FLOAT32, false},
                                         {18, 7, 2, PIXEL_FLOAT32, false},
                                         {33, 12, 19, PIXEL_UINT16, false},
                                         {34, 10, 41, PIXEL_FLOAT32, false},
                                         {17, 8, 128, PIXEL_FLOAT32, false}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_shape(shapes[i], "{}", INT64_MAX);
        check_shape(shapes[i], "{\"detector\": \"arc\"}", INT64_MAX);
    }
}

static void small_with_each_setting(void **state) {
    (void)state;
    const char *const changes[] = {
        "{\"detector\": \"arc\", \"mask\": \"circle\", \"slices\": 19}", /* the tips have too few voxels */
        "{\"filter\": \"hann\", \"detector\": \"arc\", \"padding\": \"zero\"}",
        "{\"weighting\": \"parker\", \"rotation\": \"ccw\"}",
        "{\"weighting\": \"offset\", \"center\": 9.3, \"mask\": \"circle\"}",
        "{\"center_row\": -4.2, \"volume_offset_z\": \"7mm\"}",
        "{\"center_slope\": 0.03, \"pixel_height\": \"0.7mm\"}",
        "{\"voxel_size\": \"1.3mm\", \"size\": 13}",
        "{\"voxel_size\": \"0.11mm\", \"size\": 35, \"slices\": 40}",
        "{\"volume_offset_x\": \"3mm\", \"volume_offset_y\": \"-2mm\", \"size\": 20}",
        "{\"roi\": \"3:20,11:31\", \"frames\": \"1:16\"}",
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        check_shape((struct trial_shape){31, 16, 21, PIXEL_FLOAT32, false}, changes[i], INT64_MAX);
}

static void small_with_scattered_angles_and_lost_frames(void **state) {
    (void)state;
    const struct trial_shape shape = {27, 24, 9, PIXEL_FLOAT32, false};
    for (int scattered = 2; scattered <= shape.frames; scattered += 22) {
        struct trial trial;
        open_trial(&trial, shape, cone_settings(&shape, "{}"));
        for (int i = 0; i < shape.frames; i++)
            trial.angles_rad[i] += i < scattered ? 2.399963 * i - 50 : -4 * M_PI;
        for (int row = 0; row < shape.slices; row++)
            trial.stored[row] &= ~UINT64_C(0x1300);
        check_kernels(&trial, INT64_MAX);
    }
}

static void small_data_of_any_magnitude(void **state) {
    (void)state;
    const struct trial_shape shape = {21, 8, 6, PIXEL_FLOAT32, false};
    for (int exponent = -27; exponent <= 27; exponent += 54) {
        struct trial trial;
        open_trial(&trial, shape, cone_settings(&shape, "{}"));
        for (int64_t i = 0; i < shape.columns * shape.frames * shape.slices; i++)
            ((float *)trial.memory)[i] *= ldexpf(1, exponent + (int)(i / (shape.columns * shape.frames)));
        check_kernels(&trial, INT64_MAX);
    }
}

/* A voxel that fell between two bands, or in both, would be off by a whole view. */
static void small_slices_depend_on_neither_slabs_nor_bands(void **state) {
    (void)state;
    const struct trial_shape shape = {25, 12, 45, PIXEL_UINT16, false};
    const struct {
        struct range slices;
        int64_t band;
    } cuts[] = {{{0, 45}, 2}, {{0, 45}, 19}, {{0, 1}, 0}, {{3, 22}, 0}, {{22, 23}, 2}, {{30, 45}, 5}};
    const struct kernel_info *kernels;
    device_kernels(&kernels);
    struct trial trial;
    struct error error;
    open_trial(&trial, shape, cone_settings(&shape, "{\"center_slope\": 0.01}"));
    const int64_t voxels = recipe_slice_bytes(&trial.slab.recipe) / 4;
    for (int64_t row = 0; row < shape.slices; row++)
        ((uint16_t *)trial.memory)[row * shape.frames * shape.columns + row] = 0;
    for (int k = -1; (k = next_kernel(&trial, k)) >= 0;) {
        trial.slab.band_limit = 0;
        run(&trial, k, shape.slices);
        float *whole = copy_of_slices(&trial);
        int64_t repaired[MAX_SLAB_SLICES];
        memcpy(repaired, trial.slab.repaired, sizeof repaired);
        for (size_t i = 0; i < COUNT_OF(cuts); i++) {
            const struct range slices = cuts[i].slices;
            trial.slab.band_limit = cuts[i].band;
            trial_poison(&trial);
            assert_true(trial_run_range(&trial, k, slices, &error));
            assert_true(relative_distance(trial.slab.out[0], whole + slices.first * voxels,
                                          range_count(slices) * voxels) < kernels[k].tolerance / 10);
            assert_memory_equal(trial.slab.repaired, repaired + slices.first,
                                range_count(slices) * sizeof *repaired);
        }
        test_free(whole);
    }
    trial_close(&trial);
}

#define PARALLEL "\"beam\": \"parallel\", \"source_axis\": null, \"source_detector\": null, "

static void small_tilts(void **state) {
    (void)state;
    const char *const changes[] = {
        "{\"axis_tilt\": 25}",
        "{\"axis_tilt\": -3, \"weighting\": \"parker\", \"flip\": \"rows\"}",
        "{\"axis_tilt\": 10, \"mask\": \"circle\", \"slices\": 9, \"volume_offset_x\": \"2mm\", \"size\": "
        "20}",
        "{" PARALLEL "\"axis_tilt\": 60, \"slices\": 37}",
        "{" PARALLEL "\"axis_tilt\": -15, \"weighting\": \"offset\", \"center\": 9.3}",
        "{" PARALLEL "\"axis_tilt\": 15, \"voxel_size\": \"2.6mm\"}",
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        check_shape((struct trial_shape){31, 14, 21, PIXEL_FLOAT32, false}, changes[i], INT64_MAX);
}

#define HELIX_FRAMES 150

static void open_moving(struct trial *trial, struct trial_shape shape, const char *changes,
                        struct motion motion) {
    const struct settings settings = cone_settings(&shape, changes);
    struct error error;
    print_message("%s\n", changes);
    if (!trial_open_moving(trial, &shape, &settings, motion, &error))
        fail_msg("%s", error.text);
}

static void small_helices(void **state) {
    (void)state;
    const struct {
        const char *changes;
        bool steep;
    } cases[] = {
        {"{\"helix_pitch\": \"2mm\"}", false},
        {"{\"helix_pitch\": \"-6.5mm\"}", true},
        {"{\"helix_pitch\": \"3mm\", \"detector\": \"arc\"}", false},
        {"{\"helix_pitch\": \"6mm\", \"detector\": \"arc\", \"flip\": \"columns\"}", true},
        {"{\"helix_pitch\": \"2mm\", \"axis_tilt\": 4}", false},
        {"{\"helix_pitch\": \"5.5mm\", \"axis_tilt\": 2}", true},
        {"{" PARALLEL "\"helix_pitch\": \"17mm\"}", false},
    };
    double angles_rad[HELIX_FRAMES];
    for (int i = 0; i < HELIX_FRAMES; i++)
        angles_rad[i] = 0.11 * i;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (int band_limit = 0; band_limit <= 5; band_limit += 5) {
            struct trial trial;
            open_moving(&trial, (struct trial_shape){19, HELIX_FRAMES, 14, PIXEL_FLOAT32, false},
                        cases[i].changes, (struct motion){.angles_rad = angles_rad});
            assert_int_equal(trial.slab.recipe.path.helix.steep, cases[i].steep);
            trial.slab.band_limit = band_limit;
            check_kernels(&trial, 60);
        }
}

/* A circle, with every number shaken. */
static void small_poses(void **state) {
    (void)state;
    enum { FRAMES = 15 };
    const char *const changes[] = {"{\"center\": null}", "{\"center\": null, \"flip\": \"both\"}",
                                   "{" PARALLEL "\"center\": null}"};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        double poses[FRAMES][POSE_NUMBERS], angles_rad[FRAMES];
        for (int frame = 0; frame < FRAMES; frame++) {
            const double c = cos(2 * M_PI * frame / FRAMES), s = sin(2 * M_PI * frame / FRAMES),
                         zoom = i < 2 ? 2 : 1;
            const double pose[] = {60 * s, -60 * c, 0, -60 * s, 60 * c, 0, zoom * c, zoom * s, 0, 0, 0, zoom};
            for (int k = 0; k < POSE_NUMBERS; k++)
                poses[frame][k] = pose[k] + (k < 6 ? 2 : k == 8 ? 0 : 0.05) * sin(7.3 * frame * (k + 1));
        }
        struct trial trial;
        struct error error;
        assert_true(poses_angles(poses[0], FRAMES, angles_rad, &error));
        open_moving(&trial, (struct trial_shape){29, FRAMES, 35, PIXEL_FLOAT32, false}, changes[i],
                    (struct motion){.angles_rad = angles_rad, .poses = poses[0]});
        check_kernels(&trial, INT64_MAX);
    }
}

static void small_quartets_hold_each_view_once(void **state) {
    (void)state;
    const double degrees[] = {10, 100.00001, -170, 640, 370, -1e-5, 90, 45};
    const int wanted[][4] = {{5, 6, -1, -1}, {0, -1, 2, 3}, {4, 1, -1, -1}, {7, -1, -1, -1}};
    struct views views;
    struct quartet quartets[COUNT_OF(degrees)];
    assert_true(views_init(&views));
    for (size_t i = 0; i < COUNT_OF(degrees); i++)
        views_add(&views, 0, degrees[i] * M_PI / 180 + 1e-10 * (double)i);
    assert_int_equal(quartets_find(&views, 1e-6, quartets), COUNT_OF(wanted));
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        assert_memory_equal(quartets[i].views, wanted[i], sizeof wanted[i]);
    views_destroy(&views);
}

static void large_noise_at_2048_columns(void **state) {
    (void)state;
    const struct trial_shape shape = {2048, 4, 3, PIXEL_FLOAT32, false};
    check_shape(shape, "{\"slices\": 1, \"roi\": \"300:340,:\", \"center_row\": 1.3}", 300);
    check_shape(shape, "{\"slices\": 1, \"roi\": \"300:340,:\", \"detector\": \"arc\"}", 300);
    check_shape((struct trial_shape){2048, 5, 40, PIXEL_FLOAT32, false},
                "{\"slices\": 3, \"roi\": \"1000:1040,:\", \"axis_tilt\": 0.3}", 300);
}

/* More than one texture holds. */
static void large_many_views(void **state) {
    (void)state;
    check_shape((struct trial_shape){13, 1204, 120, PIXEL_FLOAT32, false},
                "{\"slices\": 17, \"voxel_size\": \"0.4mm\", "
                "\"pixel_height\": \"0.1mm\", \"size\": 9}",
                27);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_odd_shapes),
        cmocka_unit_test(small_with_each_setting),
        cmocka_unit_test(small_with_scattered_angles_and_lost_frames),
        cmocka_unit_test(small_data_of_any_magnitude),
        cmocka_unit_test(small_slices_depend_on_neither_slabs_nor_bands),
        cmocka_unit_test(small_tilts),
        cmocka_unit_test(small_helices),
        cmocka_unit_test(small_poses),
        cmocka_unit_test(small_quartets_hold_each_view_once),
        cmocka_unit_test(large_noise_at_2048_columns),
        cmocka_unit_test(large_many_views),
    };
    return run_on_device(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
