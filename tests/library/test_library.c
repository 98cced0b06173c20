/* libtomod's contracts, against private daemons: once through shared memory, and once by socket alone. */
#include <math.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <tomod.h>

enum { FRAMES = 20, ROWS = 300, COLUMNS = 33, STRIDE = 40, PATIENCE_MS = 120000 };

static tomod_error error;
static double angles_rad[FRAMES];
/* Row r holds r + 1 everywhere, so unfiltered its slice has (r + 1) pi in the middle. Lines have gaps. */
static float frames[FRAMES][ROWS][STRIDE];

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != TOMOD_OK)                                                                              \
            fail_msg("%s", error.text);                                                                      \
    } while (0)

/* Takes names and values in turn, up to a NULL. */
static tomod_options *options_of(const char *const *words) {
    tomod_options *options = tomod_options_new();
    for (; *words; words += 2)
        assert_ok(tomod_options_set(options, words[0], words[1]));
    return options;
}

static int connect_privately(void **state, const char *shared_memory) {
    tomod_options *options = options_of((const char *[]){
        "private", "always", "private_devices", "host", "private_memory", "32MiB", "input_ring_bytes", "1MiB",
        "shared_memory", shared_memory, "timeout_s", "120", NULL});
    const tomod_status status = tomod_connect((tomod_client **)state, NULL, options, &error);
    tomod_options_free(options);
    return status;
}

static int connect_sharing(void **state) {
    return connect_privately(state, "true");
}

static int connect_by_socket(void **state) {
    return connect_privately(state, "false");
}

static int disconnect(void **state) {
    tomod_disconnect(*state);
    return 0;
}

static tomod_scan *open_scan(tomod_client *client, bool streamed) {
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT, .frames = FRAMES,      .rows = ROWS,
                                    .columns = COLUMNS,    .type = TOMOD_FLOAT32, .angles_rad = angles_rad};
    tomod_options *options = options_of(
        (const char *[]){"values", "attenuation", "filter", "none", "center", "16", "metadata",
                         "{\"mA\": 200}", streamed ? "kind" : NULL, "streamed", "window_rows", "8", NULL});
    tomod_scan *scan;
    assert_ok(tomod_scan_open(&scan, client, &shape, options, &error));
    tomod_options_free(options);
    return scan;
}

static tomod_job *open_job(tomod_scan *scan) {
    tomod_job *job;
    assert_ok(tomod_job_open(&job, scan, NULL, &error));
    return job;
}

static tomod_status send_row(tomod_scan *scan, int row, int timeout_ms) {
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT, .order = TOMOD_SINOGRAM_ORDER, .frames = FRAMES,
                               .first_row = row, .rows = 1};
    return tomod_scan_send(scan, &chunk, frames[0][row], sizeof frames[0], timeout_ms, &error);
}

static tomod_status read_slice(tomod_job *job, int timeout_ms, int *count) {
    const tomod_slice *slice;
    const tomod_status status = tomod_job_read(job, &slice, timeout_ms, &error);
    if (status != TOMOD_OK)
        return status;
    const double middle = ((const float *)slice->pixels)[16 * COLUMNS + 16];
    assert_true(fabs(middle / (double)(slice->index + 1) - M_PI) < 1e-4);
    assert_string_equal(slice->device, "host");
    tomod_job_release(job, slice);
    ++*count;
    return TOMOD_OK;
}

static void read_all(tomod_job *job, int count) {
    while (read_slice(job, PATIENCE_MS, &count) == TOMOD_OK)
        continue;
    assert_int_equal(error.code, TOMOD_END);
    assert_int_equal(count, ROWS);
}

static void a_strided_chunk_serves_two_jobs_at_once(void **state) {
    tomod_scan *scan = open_scan(*state, false);
    tomod_job *first = open_job(scan), *second = open_job(scan);
    const tomod_chunk all = {TOMOD_CHUNK_INIT, .frames = FRAMES, .rows = ROWS};
    assert_ok(tomod_scan_send(scan, &all, frames, sizeof frames[0][0], PATIENCE_MS, &error));
    assert_ok(tomod_scan_end(scan, PATIENCE_MS, &error));
    read_all(second, 0);
    read_all(first, 0);

    const tomod_job_info *info;
    char *report;
    assert_ok(tomod_job_get_info(first, &info, 0, &error));
    assert_true(info->slices == ROWS && info->width == COLUMNS && info->center == 16);
    assert_ok(tomod_job_get_report(first, &report, &error));
    assert_non_null(strstr(report, "\"mA\": 200"));
    tomod_free(report);
}

static void feeding_without_reading_times_out_and_says_so(void **state) {
    tomod_scan *scan = open_scan(*state, true);
    tomod_job *job = open_job(scan);
    int row = 0, count = 0;
    while (row < 8)
        assert_ok(send_row(scan, row++, PATIENCE_MS));
    assert_int_equal(send_row(scan, row, 100), TOMOD_TIMEOUT);
    assert_non_null(strstr(error.text, "read while sending"));
    /* Nothing is lost by it. */
    for (; row < ROWS; row++) {
        assert_ok(read_slice(job, PATIENCE_MS, &count));
        assert_ok(send_row(scan, row, PATIENCE_MS));
    }
    read_all(job, count);
}

static void one_thread_runs_from_its_own_event_loop(void **state) {
    tomod_scan *scan = open_scan(*state, true);
    tomod_job *job = open_job(scan);
    struct pollfd news = {tomod_event_fd(*state), POLLIN, 0};
    for (int row = 0, count = 0; count < ROWS;) {
        uint64_t events;
        assert_int_equal(poll(&news, 1, PATIENCE_MS), 1);
        assert_int_equal(read(news.fd, &events, sizeof events), sizeof events);
        while (row < ROWS && send_row(scan, row, 0) == TOMOD_OK)
            row++;
        assert_true(row == ROWS || error.code == TOMOD_AGAIN);
        while (read_slice(job, 0, &count) == TOMOD_OK)
            continue;
        assert_true(count == ROWS || error.code == TOMOD_AGAIN);
    }
}

static void a_watcher_does_not_wake_its_own_event_loop(void **state) {
    enum { CALLS = 100 };
    const int news = tomod_event_fd(*state);
    tomod_scan *over;
    uint64_t wakings = 0;
    assert_ok(tomod_watch(*state, 0, &error));
    assert_int_equal(read(news, &wakings, sizeof wakings), sizeof wakings);
    for (int i = 0; i < CALLS; i++)
        assert_int_equal(tomod_watch_next(&over, *state, 0, &error), TOMOD_AGAIN);
    assert_true(read(news, &wakings, sizeof wakings) < 0 || wakings < CALLS);
}

static void the_input_ring_is_filled_in_place(void **state) {
    tomod_scan *scan = open_scan(*state, false);
    const tomod_chunk all = {TOMOD_CHUNK_INIT, .frames = FRAMES, .rows = ROWS};
    float(*lent)[ROWS][COLUMNS];
    void *second;
    assert_ok(tomod_scan_reserve(scan, &all, (void **)&lent, 0, &error));
    assert_int_equal(tomod_scan_reserve(scan, &all, &second, 0, &error), TOMOD_AGAIN);
    tomod_scan_discard(scan, lent);
    assert_int_equal(tomod_scan_commit(scan, lent, &error), TOMOD_INVALID);

    assert_ok(tomod_scan_reserve(scan, &all, (void **)&lent, 0, &error));
    for (int frame = 0; frame < FRAMES; frame++)
        for (int row = 0; row < ROWS; row++)
            memcpy(lent[frame][row], frames[frame][row], sizeof lent[frame][row]);
    assert_ok(tomod_scan_commit(scan, lent, &error));
    read_all(open_job(scan), 0);
}

static void a_cancelled_job_leaves_its_ring_fit_for_the_next(void **state) {
    tomod_scan *scan = open_scan(*state, false);
    for (int row = 0; row < ROWS; row++)
        assert_ok(send_row(scan, row, PATIENCE_MS));
    for (int i = 0, count = 0; i < 5; i++) {
        tomod_job *job = open_job(scan);
        assert_ok(read_slice(job, PATIENCE_MS, &count));
        tomod_job_close(job);
    }
    read_all(open_job(scan), 0);
}

static void mistakes_come_back_as_codes_and_sentences(void **state) {
    tomod_scan *scan = open_scan(*state, false), *found;
    tomod_job *job;
    tomod_client *other;
    tomod_options *options = options_of((const char *[]){"flter", "hann", NULL});
    assert_int_equal(tomod_job_open(&job, scan, options, &error), TOMOD_INVALID);
    assert_string_equal(error.text, "unknown setting 'flter'");
    assert_null(job);
    assert_int_equal(tomod_connect(&other, NULL, options, NULL), TOMOD_INVALID);
    assert_int_equal(tomod_options_set(options, "name", "\xff"), TOMOD_INVALID);
    assert_int_equal(tomod_options_set_number(options, "center", NAN), TOMOD_INVALID);
    tomod_options_free(options);
    assert_int_equal(tomod_scan_find(&found, *state, 0, "nobody's", &error), TOMOD_NOT_FOUND);
    assert_int_equal(send_row(scan, ROWS, 0), TOMOD_INVALID);

    job = open_job(scan);
    assert_ok(tomod_scan_find(&found, *state, tomod_scan_id(scan), NULL, &error));
    assert_int_equal(tomod_scan_get_shape(found)->rows, ROWS);
    assert_ok(tomod_scan_abort(found, "the beam was lost", &error));
    assert_int_equal(read_slice(job, PATIENCE_MS, &(int){0}), TOMOD_ABORTED);
    assert_int_equal(send_row(scan, 0, 0), TOMOD_ABORTED);
    assert_non_null(strstr(error.text, "the beam was lost"));
}

static void a_refused_chunk_fails_the_flush(void **state) {
    tomod_scan *scan = open_scan(*state, false);
    assert_ok(tomod_scan_end(scan, PATIENCE_MS, &error));
    assert_ok(send_row(scan, 0, PATIENCE_MS));
    assert_int_equal(tomod_scan_flush(scan, PATIENCE_MS, &error), TOMOD_STATE);
}

static const tomod_picture *move_view(tomod_view *view, int row, int size) {
    tomod_options *options = tomod_options_new();
    const tomod_picture *picture;
    tomod_options_set_number(options, "position", row);
    tomod_options_set_number(options, "size", size);
    assert_ok(tomod_view_change(view, options, &error));
    tomod_options_free(options);
    for (;; tomod_view_release(view, picture)) {
        assert_ok(tomod_view_read(view, &picture, PATIENCE_MS, &error));
        if (picture->width == size && (int)(picture->pixels[size * size / 2] / M_PI + 0.5) == row + 1)
            return picture;
    }
}

/* Those that fit the room that the one before them called for come through the ring. */
static void pictures_last_until_they_are_released(void **state) {
    const int sizes[] = {301, 301, 301, 401, 401, 33, 301, 301};
    const tomod_picture *pictures[sizeof sizes / sizeof *sizes];
    tomod_scan *scan = open_scan(*state, false);
    for (int row = 0; row < ROWS; row++)
        assert_ok(send_row(scan, row, PATIENCE_MS));
    assert_ok(tomod_scan_end(scan, PATIENCE_MS, &error));
    for (int round = 0; round < 2; round++) {
        tomod_options *options = options_of((const char *[]){"rows", "0:16", NULL});
        tomod_view *view;
        assert_ok(tomod_view_open(&view, *state, tomod_scan_id(scan), options, &error));
        tomod_options_free(options);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            pictures[i] = move_view(view, (int)i, sizes[i]);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            assert_float_equal(pictures[i]->pixels[sizes[i] * sizes[i] / 2], (double)(i + 1) * M_PI, 0.1);
        tomod_view_close(view);
    }
}

int main(void) {
    for (int frame = 0; frame < FRAMES; frame++) {
        angles_rad[frame] = M_PI * frame / FRAMES;
        for (int row = 0; row < ROWS; row++)
            for (int column = 0; column < STRIDE; column++)
                frames[frame][row][column] = column < COLUMNS ? (float)(row + 1) : NAN;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_strided_chunk_serves_two_jobs_at_once),
        cmocka_unit_test(feeding_without_reading_times_out_and_says_so),
        cmocka_unit_test(one_thread_runs_from_its_own_event_loop),
        cmocka_unit_test(the_input_ring_is_filled_in_place),
        cmocka_unit_test(a_cancelled_job_leaves_its_ring_fit_for_the_next),
        cmocka_unit_test(mistakes_come_back_as_codes_and_sentences),
        cmocka_unit_test(a_refused_chunk_fails_the_flush),
        cmocka_unit_test(pictures_last_until_they_are_released),
        cmocka_unit_test(a_watcher_does_not_wake_its_own_event_loop),
    };
    return cmocka_run_group_tests_name("shared memory", tests, connect_sharing, disconnect) +
           cmocka_run_group_tests_name("socket", tests, connect_by_socket, disconnect);
}
