/* Feeds a scan to the daemon, sinogram by sinogram: a rod of attenuation 0.01, off the axis.
 *
 *     feed NAME        the daemon is $TOMOD_SERVER, or the system's */
#include <math.h>
#include <stdio.h>

#include <tomod.h>

enum { FRAMES = 180, ROWS = 64, COLUMNS = 128, WHITE = 40000, TIMEOUT_MS = 30000 };

static double angles_rad[FRAMES];
static uint16_t sinogram[FRAMES][COLUMNS];

static void make_sinogram(void) {
    for (int frame = 0; frame < FRAMES; frame++) {
        angles_rad[frame] = acos(-1) * frame / FRAMES;
        for (int column = 0; column < COLUMNS; column++) {
            const double from_rod = column - (COLUMNS - 1) / 2.0 - 10 * cos(angles_rad[frame]);
            const double thickness = 2 * sqrt(fmax(0, 30 * 30 - from_rod * from_rod));
            sinogram[frame][column] = (uint16_t)lround(WHITE * exp(-0.01 * thickness));
        }
    }
}

static tomod_status feed(tomod_client *client, const tomod_options *options, tomod_error *error) {
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT, .frames = FRAMES,     .rows = ROWS,
                                    .columns = COLUMNS,    .type = TOMOD_UINT16, .angles_rad = angles_rad};
    tomod_scan *scan;
    tomod_status status = tomod_scan_open(&scan, client, &shape, options, error);
    for (int row = 0; row < ROWS && status == TOMOD_OK; row++) {
        const tomod_chunk chunk = {TOMOD_CHUNK_INIT,     .order = TOMOD_SINOGRAM_ORDER,
                                   .type = TOMOD_UINT16, .frames = FRAMES,
                                   .first_row = row,     .rows = 1};
        status = tomod_scan_send(scan, &chunk, sinogram, 0, TIMEOUT_MS, error);
    }
    if (status == TOMOD_OK)
        status = tomod_scan_end(scan, TIMEOUT_MS, error);
    tomod_scan_close(scan);
    return status;
}

int main(int argc, char **argv) {
    make_sinogram();
    tomod_options *options = tomod_options_new();
    tomod_options_set(options, "name", argc > 1 ? argv[1] : "example");
    tomod_options_set_number(options, "center", (COLUMNS - 1) / 2.0);
    tomod_options_set_number(options, "white", WHITE);

    tomod_client *client;
    tomod_error error;
    const int failed = tomod_connect(&client, NULL, NULL, &error) || feed(client, options, &error);
    if (failed)
        fprintf(stderr, "feed: %s\n", error.text);
    tomod_disconnect(client);
    tomod_options_free(options);
    return failed;
}
