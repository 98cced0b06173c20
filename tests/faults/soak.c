/* soak ENDPOINT JOBS: runs small scans and jobs, some of them cancelled, and connects anew now and then.
 * Prints this process's resident pages and open descriptors after each thousand. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include <tomod.h>

enum { FRAMES = 4, ROWS = 2, COLUMNS = 8, JOBS_PER_CLIENT = 50, PATIENCE_MS = 120000 };

static tomod_error error;

static tomod_status one_job(tomod_client *client, const tomod_options *options, int cancel) {
    static const float pixels[FRAMES * ROWS * COLUMNS] = {1, 2, 3, 4, 5};
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT, .frames = FRAMES, .rows = ROWS, .columns = COLUMNS,
                                    .angles_rad = (const double[]){0, 0.8, 1.6, 2.4}};
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT, .frames = FRAMES, .rows = ROWS};
    tomod_scan *scan = NULL;
    tomod_job *job = NULL;
    const tomod_slice *slice;
    int slices = 0;
    if (!tomod_scan_open(&scan, client, &shape, options, &error) &&
        !tomod_job_open(&job, scan, NULL, &error) &&
        !tomod_scan_send(scan, &chunk, pixels, 0, PATIENCE_MS, &error) &&
        !tomod_scan_end(scan, PATIENCE_MS, &error))
        for (; !cancel && !tomod_job_read(job, &slice, PATIENCE_MS, &error); slices++)
            tomod_job_release(job, slice);
    tomod_job_close(job);
    tomod_scan_close(scan);
    return error.code == TOMOD_END && slices == ROWS ? TOMOD_OK : error.code;
}

static void print_use(void) {
    char line[128] = "";
    int descriptors = 0;
    FILE *memory = fopen("/proc/self/statm", "re");
    DIR *folder = opendir("/proc/self/fd");
    if (!memory || !folder || !fgets(line, sizeof line, memory))
        abort();
    while (readdir(folder))
        descriptors++;
    closedir(folder);
    fclose(memory);
    printf("%d %s", descriptors, line);
    fflush(stdout);
}

int main(int argc, char **argv) {
    const long jobs = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    tomod_options *options = tomod_options_new();
    tomod_options_set(options, "values", "attenuation");
    tomod_options_set(options, "center", "3.5");
    tomod_client *client = NULL;
    tomod_status status = TOMOD_OK;
    for (long i = 1; i <= jobs && status == TOMOD_OK; i++) {
        tomod_options_set(options, "kind", i % 2 ? "held" : "streamed");
        status = client ? TOMOD_OK : tomod_connect(&client, argv[1], NULL, &error);
        status = status ? status : one_job(client, options, i % 7 == 0);
        if (i % JOBS_PER_CLIENT == 0) {
            tomod_disconnect(client);
            client = NULL;
        }
        if (i % 1000 == 0)
            print_use();
    }
    if (status != TOMOD_OK)
        fprintf(stderr, "%s\n", error.text);
    tomod_disconnect(client);
    tomod_options_free(options);
    return status != TOMOD_OK;
}
