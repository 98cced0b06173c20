/* A program of release 1.0, which fills or reads every struct of that release's header. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tomod.h"

enum { FRAMES = 48, ROWS = 2, COLUMNS = 32, RADIUS = 10, MIDDLE = COLUMNS * COLUMNS / 2 + COLUMNS / 2 };
#define DENSITY 0.01
#define WAIT_MS 120000

static tomod_error error;

#define CHECK(condition) check(condition, #condition)
static void check(int holds, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "%s does not hold; the last error was '%s'\n", condition, error.text);
    exit(1);
}

/* Names and values in turn, then NULL. */
static tomod_options *options_of(const char *const *words) {
    tomod_options *options = tomod_options_new();
    for (; *words; words += 2)
        CHECK(tomod_options_set(options, words[0], words[1]) == TOMOD_OK);
    return options;
}
#define OPTIONS(...) options_of((const char *const[]){__VA_ARGS__, NULL})

static tomod_scan *feed_rod(tomod_client *client) {
    double angles_rad[FRAMES];
    for (int i = 0; i < FRAMES; i++)
        angles_rad[i] = i * M_PI / FRAMES;
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT,   .frames = FRAMES,     .rows = ROWS,
                                    .columns = COLUMNS,      .type = TOMOD_UINT16, .flats = 1,
                                    .angles_rad = angles_rad};
    tomod_options *options = OPTIONS("name", "rod", "kind", "held", "no_data", "65535", "idle_s", "600",
                                     "metadata", "{\"sample\": 7}", "center", "15.5");
    tomod_scan *scan;
    CHECK(tomod_scan_open(&scan, client, &shape, options, &error) == TOMOD_OK);
    tomod_options_free(options);

    const tomod_chunk flat = {TOMOD_CHUNK_INIT, .stack = TOMOD_FLATS, .type = TOMOD_FLOAT32, .frames = 1,
                              .rows = ROWS};
    void *space;
    CHECK(tomod_scan_reserve(scan, &flat, &space, WAIT_MS, &error) == TOMOD_OK);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        ((float *)space)[i] = 40000;
    CHECK(tomod_scan_commit(scan, space, &error) == TOMOD_OK);

    for (int row = 0; row < ROWS; row++) {
        uint16_t sinogram[FRAMES][COLUMNS];
        for (int i = 0; i < FRAMES * COLUMNS; i++) {
            const double thickness = 2 * sqrt(fmax(0, RADIUS * RADIUS - pow(i % COLUMNS - 15.5, 2)));
            sinogram[i / COLUMNS][i % COLUMNS] = (uint16_t)(40000 * exp(-DENSITY * (row + 1) * thickness));
        }
        const tomod_chunk chunk = {TOMOD_CHUNK_INIT,     .order = TOMOD_SINOGRAM_ORDER,
                                   .type = TOMOD_UINT16, .frames = FRAMES,
                                   .first_row = row,     .rows = 1};
        CHECK(tomod_scan_send(scan, &chunk, sinogram, 0, WAIT_MS, &error) == TOMOD_OK);
    }
    CHECK(tomod_scan_end(scan, WAIT_MS, &error) == TOMOD_OK);
    const tomod_scan_shape *kept = tomod_scan_get_shape(scan);
    CHECK(kept->frames == FRAMES && kept->columns == COLUMNS && kept->type == TOMOD_UINT16);
    return scan;
}

static int shows_row(const float *pixels, int64_t row) {
    return fabs(pixels[MIDDLE] / (DENSITY * (double)(row + 1)) - 1) < 0.02;
}

static void read_slices(tomod_scan *scan) {
    tomod_job *job;
    const tomod_job_info *info;
    const tomod_slice *slice;
    CHECK(tomod_job_open(&job, scan, NULL, &error) == TOMOD_OK);
    CHECK(tomod_job_get_input(job)->frames == FRAMES && tomod_job_get_input(job)->rows == ROWS);
    CHECK(tomod_job_get_info(job, &info, WAIT_MS, &error) == TOMOD_OK);
    CHECK(info->slices == ROWS && info->width == COLUMNS && info->center == 15.5);
    for (int i = 0; i < ROWS; i++) {
        CHECK(tomod_job_read(job, &slice, WAIT_MS, &error) == TOMOD_OK);
        CHECK(slice->type == TOMOD_FLOAT32 && shows_row(slice->pixels, slice->index));
        CHECK(slice->missing_frames == 0 && strncmp(slice->device, "host", 4) == 0);
        tomod_job_release(job, slice);
    }
    CHECK(tomod_job_read(job, &slice, WAIT_MS, &error) == TOMOD_END);

    /* A library whose struct has grown must not write beyond the size that it is told. */
    struct {
        tomod_job_progress progress;
        int64_t beyond;
    } fenced = {{TOMOD_JOB_PROGRESS_INIT}, -1};
    tomod_job_get_progress(job, &fenced.progress);
    CHECK(fenced.progress.done == 1 && isnan(fenced.progress.residual) && fenced.beyond == -1);
    tomod_job_close(job);
}

static void read_picture(tomod_client *client, int64_t scan) {
    tomod_view *view;
    const tomod_picture *picture;
    tomod_options *options = OPTIONS("plane", "xy", "position", "1");
    CHECK(tomod_view_open(&view, client, scan, options, &error) == TOMOD_OK);
    tomod_options_free(options);
    CHECK(tomod_view_read(view, &picture, WAIT_MS, &error) == TOMOD_OK);
    CHECK(picture->scan == scan && picture->frames == FRAMES && shows_row(picture->pixels, 1));
    CHECK(picture->center == 15.5 && strstr(picture->json, "\"plane\""));
    tomod_view_release(view, picture);
    tomod_view_close(view);
}

int main(void) {
    tomod_client *client;
    tomod_scan *absent;
    tomod_options *options =
        OPTIONS("name", "old", "timeout_s", "120", "connections", "1", "key_file", "", "server_key", "",
                "shared_memory", "true", "input_ring_bytes", "1MiB", "output_ring_bytes", "1MiB", "private",
                "never", "private_program", "tomod", "private_devices", "host", "private_memory", "64MiB",
                "private_slice_memory", "8MiB");
    CHECK(tomod_connect(&client, NULL, options, &error) == TOMOD_OK);
    tomod_options_free(options);
    tomod_scan *scan = feed_rod(client);
    read_slices(scan);
    read_picture(client, tomod_scan_id(scan));
    CHECK(tomod_scan_delete(scan, &error) == TOMOD_OK);
    CHECK(tomod_scan_find(&absent, client, tomod_scan_id(scan), NULL, &error) == TOMOD_NOT_FOUND);
    CHECK(strcmp(tomod_status_name(error.code), "not_found") == 0);
    tomod_disconnect(client);
    return 0;
}
