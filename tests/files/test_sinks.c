/* Every kind of output, in one process, with its writes failing from each moment in turn. */
#include <dirent.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/scan_file.h"
#include "client/formats/sink.h"
#include "proto/pixels.h"

#undef fail
#include <cmocka.h>

#define SLICES 3
#define WIDTH 24
#define LIMIT_STEP 251

static const char report[] =
    "{\"first_slice\": 0, \"slices\": 3, \"width\": 24, \"height\": 24, \"pixel_type\": \"float32\"}";
static const struct output {
    const char *name;
    struct sink_options options;
    int more_files;
    bool is_scan;
} outputs[] = {{.name = "v.h5"},
               {.name = "v.h5", .options.parts = true, .more_files = 1},
               {.name = "v.h5", .options.compress = true},
               {.name = "v.zarr", .options = {.compress = true, .pyramid = true}},
               {.name = "v.ome.tif"},
               {.name = "v.nrrd"},
               {.name = "v.vgi", .more_files = 2},
               {.name = "v.tif"},
               {.name = "v/"},
               {.name = "v.zarr"},
               {.name = "v.png"},
               {.name = "s.h5", .is_scan = true}};

static float pixels[WIDTH * WIDTH];
static int64_t writes_left = INT64_MAX;

/* HDF5 does not free a file that it failed to write. */
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's name
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libhdf5";
}

/* Takes the C library's place, for HDF5 too. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *bytes, size_t count, off_t offset) {
    errno = ENOSPC;
    return writes_left-- > 0 ? syscall(SYS_pwrite64, fd, bytes, count, offset) : -1;
}

static bool write_volume(const struct output *output, struct error *error) {
    struct sink sink;
    bool ok = sink_open(&sink, output->name, output->options, error) && sink_begin(&sink, report, error);
    for (int slice = 0; ok && slice < SLICES; slice++)
        ok = sink_write(&sink, slice, pixels, error);
    ok = ok && sink_finish(&sink, report, error);
    sink_close(&sink);
    return ok;
}

static bool write_scan(const struct output *output, struct error *error) {
    const struct scan_shape shape = {
        .frames = 1, .rows = WIDTH, .columns = WIDTH, .pixel_type = PIXEL_FLOAT32};
    struct scan_file file;
    json_t *settings = json_object();
    const struct stated_motion motion = {.angles_rad = &(double){0}};
    const bool ok = scan_file_create(&file, output->name, false, &shape, &motion, settings, error) &&
                    scan_file_write(&file, STACK_PROJECTIONS, 0, (struct range){0, WIDTH}, pixels, error) &&
                    scan_file_finish(&file, error);
    scan_file_close(&file);
    json_decref(settings);
    return ok;
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = -2;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static void limit_writes(int64_t moment) {
    writes_left = moment < 0 ? INT64_MAX : moment;
}

static void limit_size(int64_t moment) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = moment < 0 ? limit.rlim_max : (rlim_t)moment * LIMIT_STEP;
    setrlimit(RLIMIT_FSIZE, &limit);
}

/* Returns how often it failed before it had room enough. */
static int64_t try_until_written(const struct output *output, void (*limit)(int64_t), const char *cause) {
    const int descriptors = count_entries("/proc/self/fd");
    for (int64_t moment = 0;; moment++) {
        struct error error;
        limit(moment);
        const bool ok = (output->is_scan ? write_scan : write_volume)(output, &error);
        limit(-1);
        assert_int_equal(count_entries("/proc/self/fd"), descriptors);
        assert_int_equal(count_entries("."), ok ? 1 + output->more_files : 0);
        if (ok)
            return moment;
        if (!strstr(error.text, "cannot write ") || !strstr(error.text, cause))
            fail_msg("%s, at moment %ld: %s", output->name, moment, error.text);
    }
}

static void try_all(void (*limit)(int64_t), int cause) {
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        char folder[] = "/tmp/tomod-sinks-XXXXXX";
        assert_true(mkdtemp(folder) && chdir(folder) == 0);
        assert_true(try_until_written(&outputs[i], limit, strerror(cause)) > 0);
        assert_true(remove_tree(folder));
    }
}

static void a_full_disk_at_any_write(void **state) {
    (void)state;
    try_all(limit_writes, ENOSPC);
}

static void a_limit_at_any_size(void **state) {
    (void)state;
    try_all(limit_size, EFBIG);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_full_disk_at_any_write),
                                       cmocka_unit_test(a_limit_at_any_size)};
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (float)(i * i % 251);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
