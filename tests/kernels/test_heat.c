/* Heat-up and the choice of kernel, on a made-up device whose kernels take set times. Its scans are so wide
 * that no time is negligible, or as small as a preview. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "gpu/worker/offer.h"
#include "gpu/worker/trial.h"

#undef fail
#include <cmocka.h>

enum { WIDE, NARROW, EXACT, ROUGH, KERNELS };

static struct kernel_info kernels[KERNELS];
static int64_t limits[KERNELS];

void report_progress(void) {}

int device_kernels(const struct kernel_info **list) {
    *list = kernels;
    return KERNELS;
}

int64_t device_slab_limit(const struct recipe *recipe, int kernel) {
    (void)recipe;
    return limits[kernel];
}

static bool begin(struct slab *slab, int64_t floats, float **arrays, struct error *error) {
    (void)floats;
    (void)slab, (void)arrays, (void)error;
    return true;
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    (void)slab;
    return (struct cut){slices, MAX_ROWS};
}

static bool filter(struct slab *slab, const struct piece *piece, struct error *error) {
    (void)slab, (void)piece, (void)error;
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): as in struct stages
static bool backproject(struct slab *slab, const struct piece *piece, double scale, float *volumes,
                        struct error *error) {
    (void)piece, (void)scale, (void)volumes, (void)error;
    const int64_t slices = round_up(range_count(slab->slices), kernels[slab->kernel].step);
    const double ms[] = {[WIDE] = 20 + 0.23 * (double)slices,
                         [NARROW] = 5 * (double)divide_up(slices, 32) + 0.4 * (double)slices,
                         [EXACT] = 2.5 * (double)slices,
                         [ROUGH] = 2.2 * (double)slices};
    slab->chain_s = 1e-3 * ms[slab->kernel] * recipe_updates(&slab->recipe) / pow(2048, 3);
    return true;
}

/* Its slices are all zero, which is off by exactly one. */
static bool output(struct slab *slab, struct range slices, const float *results, struct error *error) {
    (void)results, (void)error;
    for (int64_t i = 0; i < range_count(slices); i++)
        memset(slab->out[i], 0, (size_t)recipe_slice_bytes(&slab->recipe));
    return true;
}

const struct stages device_stages = {
    .begin = begin, .cut = cut, .filter = filter, .backproject = backproject, .output = output};

static const struct device_info info = {.trial_columns = 16};
static struct heat heat;
static struct error error;

/* The kernels pass their checks only while their tolerances are one. */
static void heat_device(const char *wide_is_missing) {
    kernels[WIDE] = (struct kernel_info){.name = "wide", .missing = wide_is_missing, .step = 32, .most = 128};
    kernels[NARROW] = (struct kernel_info){.name = "narrow", .step = 8, .most = 128};
    kernels[EXACT] = (struct kernel_info){.name = "exact", .single = true, .step = 1, .most = 32};
    kernels[ROUGH] = (struct kernel_info){.name = "rough", .step = 4, .most = 16};
    for (int i = 0; i < KERNELS; i++) {
        kernels[i].interpolations = i == EXACT ? ALL_INTERPOLATIONS : ONLY_LINEAR;
        kernels[i].tolerance = 1;
        kernels[i].geometries = FOR_PARALLEL;
        limits[i] = MAX_SLAB_SLICES;
    }
    assert_true(heat_up(&heat, &info, &error));
    for (int i = 0; i < KERNELS; i++)
        kernels[i].tolerance = i == ROUGH ? 5e-3 : 1e-3;
}

/* The kernel's name, or why there is none. */
static const char *choice(int64_t columns, int64_t rows, const char *setting, const char *value) {
    struct recipe recipe = {.slices = {0, rows}, .grid = {.width = (int)columns, .height = (int)columns}};
    fields_set_defaults(settings_table, &recipe.settings);
    recipe.settings.frames = (struct range){0, columns};
    if (setting)
        assert_true(field_set_text(fields_find(settings_table, setting), &recipe.settings, value, &error));
    struct offer offer;
    return offer_for(&heat, &recipe, &offer, &error) ? kernels[offer.kernel].name : error.text;
}

static void the_quickest_for_the_rows_is_chosen(void **state) {
    (void)state;
    heat_device(NULL);
    assert_string_equal(choice(4096, 1, NULL, NULL), "exact");
    assert_string_equal(choice(4096, 4, NULL, NULL), "narrow");
    assert_string_equal(choice(4096, 32, NULL, NULL), "narrow");
    assert_string_equal(choice(4096, 128, NULL, NULL), "wide");
    assert_string_equal(choice(4096, 3000, NULL, NULL), "wide");
    assert_string_equal(choice(4096, 3000, "precision", "single"), "exact");
    assert_string_equal(choice(4096, 3000, "interpolation", "nearest"), "exact");
    assert_string_equal(choice(4096, 3000, "kernel", "rough"), "rough");
}

static void a_small_job_gets_the_kernel_of_a_whole_volume(void **state) {
    (void)state;
    heat_device(NULL);
    assert_string_equal(choice(400, 2, NULL, NULL), "wide");
    heat_device("needs a newer card");
    assert_string_equal(choice(400, 2, NULL, NULL), "narrow");
    assert_string_equal(choice(4096, 3000, NULL, NULL), "narrow");
}

static void a_refusal_names_its_cause(void **state) {
    (void)state;
    heat_device("needs a newer card");
    assert_string_equal(choice(400, 2, "kernel", "wide"), "the kernel wide needs a newer card");
    assert_string_equal(choice(400, 2, "kernel", "best"),
                        "kernel must be auto, narrow, exact or rough, not 'best'");
    limits[EXACT] = 0;
    assert_non_null(strstr(choice(400, 2, "precision", "single"), "memory with the kernel exact"));
    kernels[EXACT].single = false;
    assert_string_equal(
        choice(400, 2, "precision", "single"),
        "no kernel of the device offers beam parallel with interpolation linear and precision single");
}

static void a_wrong_answer_fails_the_device(void **state) {
    (void)state;
    heat_device("needs a newer card");
    assert_false(heat_up(&heat, &info, &error));
    assert_int_equal(error.status, STATUS_DEVICE);
    assert_non_null(strstr(error.text, "narrow is off a known answer"));
}

static void a_wrong_cone_fails_the_device(void **state) {
    (void)state;
    heat_device(NULL);
    for (int i = 0; i < ROUGH; i++)
        kernels[i].tolerance = 1;
    kernels[ROUGH].geometries = FOR_CONE;
    assert_false(heat_up(&heat, &info, &error));
    assert_non_null(strstr(error.text, "rough is off a known answer"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quickest_for_the_rows_is_chosen),
        cmocka_unit_test(a_small_job_gets_the_kernel_of_a_whole_volume),
        cmocka_unit_test(a_refusal_names_its_cause),
        cmocka_unit_test(a_wrong_answer_fails_the_device),
        cmocka_unit_test(a_wrong_cone_fails_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
