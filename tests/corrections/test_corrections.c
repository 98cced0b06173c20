/* The whole chain on small, odd shapes, straight on a device, as its memory checkers want it. A slice must be
 * the same alone as in a slab. Exits with 77 where there is no such device. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/worker/trial.h"

#undef fail
#include <cmocka.h>

#define SKIPPED 77
#define PHASE "\"delta_beta\": 40, \"energy\": \"20keV\", \"distance\": \"1cm\", \"pixel_size\": \"1um\""

static struct device_info info;

void report_progress(void) {}

static void run(struct slab *slab, struct range slices) {
    struct error error;
    slab->slices = slices;
    if (!slab_prepare(slab, recipe_rows_for(&slab->recipe, slices), &error) || !trial_run_slab(slab, &error))
        fail_msg("%s", error.text);
}

static void check(struct trial_shape shape, const char *changes) {
    struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    struct trial trial;
    struct error error;
    json_t *object = json_loads(changes, 0, NULL);
    assert_true(object && fields_update(settings_table, &settings, object, "setting", &error));
    json_decref(object);
    assert_true(trial_open(&trial, &shape, &settings, &error));
    struct slab *slab = &trial.slab;
    const struct kernel_info *kernels;
    for (device_kernels(&kernels); kernels[slab->kernel].missing || !kernels[slab->kernel].single;)
        slab->kernel++;

    const int64_t count = slab->recipe.slices.end, last = count - 1;
    trial_poison(&trial);
    run(slab, (struct range){0, count});
    run(slab, (struct range){last, count});
    const float *alone = slab->out[0], *in_slab = slab->out[last];
    double difference = 0, norm = 0;
    for (int i = 0; i < slab->recipe.grid.width * slab->recipe.grid.height; i++) {
        difference += pow(alone[i] - in_slab[i], 2);
        norm += pow(in_slab[i], 2);
    }
    if (!(norm > 0 && sqrt(difference / norm) < 1e-3))
        fail_msg("%s: differs by %.2g", changes, sqrt(difference / norm));
    trial_close(&trial);
}

static void small_slices_are_the_same_alone_and_in_a_slab(void **state) {
    (void)state;
    const struct trial_shape odd = {67, 35, 19, PIXEL_UINT16, false};
    check(odd,
          "{\"zingers\": 0.2, \"rings\": \"vo\", \"center_slope\": 0.13, \"beam_hardening\": \"1,0.1\"}");
    check(odd, "{\"zingers\": 0.2, \"rings\": \"wavelet\", \"bin\": 3, \"columns\": \"2:66\", " PHASE "}");
    check(odd,
          "{\"rings\": \"wavelet\", \"rings_sigma\": 20, \"rings_levels\": 10, \"roi\": \"3:9,20:\", " PHASE
          "}");
    check((struct trial_shape){3, 2, 2, PIXEL_FLOAT32, false},
          "{\"zingers\": 0.2, \"rings\": \"vo\", \"rings_size\": 101, \"rings_large_size\": 255, " PHASE "}");
    check((struct trial_shape){9, 4099, 2, PIXEL_FLOAT32, false}, "{\"rings\": \"vo\", \"rings_size\": 3}");
    check((struct trial_shape){4099, 5, 2, PIXEL_FLOAT32, false}, "{\"rings\": \"vo\", \"size\": 9}");
}

/* The slab is too large for the scratch memory, and is cut differently than one slice is. */
static void a_slice_is_the_same_however_the_work_is_cut(void **state) {
    (void)state;
    check((struct trial_shape){1000, 35, 128, PIXEL_UINT16, false},
          "{\"zingers\": 0.2, \"size\": 16, " PHASE "}");
    if (info.depth > 1) /* a GPU has more */
        check((struct trial_shape){1000, 301, 128, PIXEL_UINT16, false},
              "{\"zingers\": 0.2, \"rings\": \"vo\", \"size\": 16, " PHASE "}");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_slices_are_the_same_alone_and_in_a_slab),
                                       cmocka_unit_test(a_slice_is_the_same_however_the_work_is_cut)};
    struct error error;
    if (!device_list(stdout, &error)) {
        printf("skipped: %s\n", error.text);
        return SKIPPED;
    }
    if (!device_open(&(struct device_config){.threads = 2, .memory_bytes = 2 * GIB}, &info, &error)) {
        puts(error.text);
        return EXIT_FAILURE;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    device_close();
    return failures;
}
