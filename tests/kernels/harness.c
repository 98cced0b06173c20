#include "tests/kernels/harness.h"

#include <malloc.h>

#define SKIPPED 77
/* malloc fills new memory with the complement of this number's low byte: all ones, which is NaN. */
#define FILL_WITH_NAN 0x100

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

void change_settings(struct settings *settings, const char *changes) {
    struct error error;
    json_t *object = json_loads(changes, 0, NULL);
    if (!object || !fields_update(settings_table, settings, object, "setting", &error))
        fail_msg("%s: %s", changes, object ? error.text : "no JSON");
    json_decref(object);
}

void open_trial(struct trial *trial, struct trial_shape shape, struct settings settings) {
    struct error error;
    if (!trial_open(trial, &shape, &settings, &error))
        fail_msg("%s", error.text);
}

void run(struct trial *trial, int kernel, int64_t slices) {
    struct error error;
    trial_poison(trial);
    if (!trial_run(trial, kernel, slices, &error))
        fail_msg("%s", error.text);
}

int next_kernel(const struct trial *trial, int previous) {
    const struct kernel_info *kernels;
    struct error error;
    for (int k = previous + 1; k < device_kernels(&kernels); k++)
        if (kernel_serves(&kernels[k], &trial->slab.recipe, &error))
            return k;
    return -1;
}

float *copy_of_slices(const struct trial *trial) {
    const int64_t count = range_count(trial->slab.slices), bytes = recipe_slice_bytes(&trial->slab.recipe);
    char *copy = test_malloc((size_t)(count * bytes));
    for (int64_t slice = 0; slice < count; slice++)
        memcpy(copy + slice * bytes, trial->slab.out[slice], (size_t)bytes);
    return (float *)copy;
}

double relative_distance(const float *found, const float *wanted, int64_t count) {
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

void check_kernels(struct trial *trial, int64_t samples) {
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

int run_on_device(const struct CMUnitTest *tests, size_t count, const char *pattern) {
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
    mallopt(M_PERTURB, FILL_WITH_NAN);
    if (pattern)
        cmocka_set_test_filter(pattern);
    const int failures = _cmocka_run_group_tests("kernels", tests, count, NULL, NULL);
    device_close();
    return failures;
}
