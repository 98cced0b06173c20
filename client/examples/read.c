/* Reads a scan's slices as they become ready, while another program may still be feeding it.
 *
 *     read NAME        the daemon is $TOMOD_SERVER, or the system's */
#include <inttypes.h>
#include <stdio.h>

#include <tomod.h>

enum { TIMEOUT_MS = 30000 };

static tomod_status print_slices(tomod_job *job, tomod_error *error) {
    const tomod_slice *slice;
    tomod_status status;
    while ((status = tomod_job_read(job, &slice, TIMEOUT_MS, error)) == TOMOD_OK) {
        const float *voxels = slice->pixels;
        printf("slice %" PRId64 ": %.5f in the middle\n", slice->index,
               voxels[slice->height / 2 * slice->width + slice->width / 2]);
        fflush(stdout);
        tomod_job_release(job, slice);
    }
    return status == TOMOD_END ? TOMOD_OK : status;
}

int main(int argc, char **argv) {
    tomod_options *settings = tomod_options_new();
    tomod_options_set(settings, "filter", "hann");

    tomod_client *client;
    tomod_scan *scan;
    tomod_job *job;
    tomod_error error;
    const int failed = tomod_connect(&client, NULL, NULL, &error) ||
                       tomod_scan_find(&scan, client, 0, argc > 1 ? argv[1] : "example", &error) ||
                       tomod_job_open(&job, scan, settings, &error) || print_slices(job, &error);
    if (failed)
        fprintf(stderr, "read: %s\n", error.text);
    tomod_disconnect(client); /* closes the scan's handle and the job too */
    tomod_options_free(settings);
    return failed;
}
