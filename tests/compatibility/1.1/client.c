/* A program of release 1.1, with the calls and structs that it added. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tomod.h"

enum { FRAMES = 4, SIDE = 8, WAIT_MS = 120000 };

static tomod_error error;

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            exit(fprintf(stderr, "%s does not hold: %s\n", #condition, error.text) != 0);                    \
    } while (0)

static void project_square(tomod_client *client, const double *angles_rad) {
    const tomod_projector_shape shape = {
        TOMOD_PROJECTOR_SHAPE_INIT, .slices = 1, .height = SIDE,  .width = SIDE,
        .frames = FRAMES,           .rows = 1,   .columns = SIDE, .angles_rad = angles_rad};
    float square[SIDE * SIDE], projections[FRAMES * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        square[i] = 1;
    tomod_projector *projector;
    CHECK(tomod_projector_open(&projector, client, &shape, NULL, &error) == TOMOD_OK);
    CHECK(tomod_projector_start(projector, TOMOD_FORWARD, 1, square, &error) == TOMOD_OK);
    CHECK(tomod_projector_finish(projector, projections, WAIT_MS, &error) == TOMOD_OK);
    CHECK(fabsf(projections[SIDE / 2] - SIDE) < 0.01F);
    tomod_projector_close(projector);
}

/* A parallel beam along (-sin, cos), as docs/trajectories.md has it. */
static tomod_scan *open_posed(tomod_client *client, const double *angles_rad) {
    double poses[FRAMES][12];
    for (int i = 0; i < FRAMES; i++) {
        const double c = cos(angles_rad[i]), s = sin(angles_rad[i]);
        memcpy(poses[i], (double[]){-s, c, 0, 0, 0, 0, c, s, 0, 0, 0, 1}, sizeof poses[i]);
    }
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT, .frames = FRAMES,      .rows = 2,
                                    .columns = SIDE,       .type = TOMOD_FLOAT32, .poses = poses[0]};
    tomod_options *options = tomod_options_new();
    tomod_options_set(options, "source", "release 1.1");
    tomod_options_set(options, "values", "attenuation");
    tomod_scan *scan;
    CHECK(tomod_scan_open(&scan, client, &shape, options, &error) == TOMOD_OK);
    tomod_options_free(options);
    return scan;
}

static void tune_and_resume(tomod_client *client, const double *angles_rad) {
    tomod_scan *first = open_posed(client, angles_rad), *resumed;
    CHECK(tomod_scan_warn(first, "own", "the shutter stuck", &error) == TOMOD_OK);
    tomod_options *tuning = tomod_options_new();
    tomod_options_set(tuning, "filter", "parzen");
    CHECK(tomod_source_tune(client, "release 1.1", tuning, &error) == TOMOD_OK);
    tomod_options_free(tuning);
    tomod_scan *second = open_posed(client, angles_rad);
    CHECK(tomod_source_tune(client, "release 1.1", NULL, &error) == TOMOD_OK);

    char *described;
    CHECK(tomod_scan_resume(&resumed, client, "release 1.1", &error) == TOMOD_OK);
    CHECK(tomod_scan_id(resumed) == tomod_scan_id(second));
    CHECK(tomod_scan_describe(resumed, &described, &error) == TOMOD_OK && strstr(described, "parzen"));
    tomod_free(described);
    tomod_job *job;
    CHECK(tomod_job_open(&job, resumed, NULL, &error) == TOMOD_OK && tomod_job_get_input(job)->slices == 2);
}

int main(void) {
    const double angles_rad[FRAMES] = {0, M_PI / 4, M_PI / 2, 3 * M_PI / 4};
    tomod_client *client;
    CHECK(tomod_connect(&client, NULL, NULL, &error) == TOMOD_OK);
    CHECK(tomod_watch_as(client, "release 1.1", 0, &error) == TOMOD_OK);
    CHECK(tomod_unwatch(client, "release 1.1", &error) == TOMOD_OK);
    project_square(client, angles_rad);
    tune_and_resume(client, angles_rad);
    tomod_disconnect(client);
    return 0;
}
