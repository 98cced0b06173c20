/* Client to client: sends a noisy phantom from memory, in sinogram order, and reads its slices, through
 * libtomod. It makes the scan once, then does one measurement for each line of JSON on standard input, and
 * answers with another. Every slice of its last run is checked against the analytic phantom. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <tomod.h>
#include <unistd.h>

#include "client/phantom/phantom.h"
#include "proto/limits.h"
#include "proto/pixels.h"
#include "tests/bench/together.h"

#define FLATS 10
#define PATIENCE_MS 600000
/* Each slice is checked by the means of SPOTS x SPOTS squares, SPOT voxels wide. */
#define SPOTS 6
#define SPOT 8

static struct scan {
    struct phantom phantom;
    int64_t frames;
    double *angles_rad;
    uint16_t *sinograms, *flats, *darks; /* all [row][frame][column] */
    float (*spots)[SPOTS * SPOTS];       /* as each slice arrived */
} scan = {.phantom.noise = 1};

#define AT(member) offsetof(struct scan, member)
static const struct field scan_fields[] = {
    {"width", FIELD_INTEGER, AT(phantom.columns), "2048", 8 * SPOT *SPOTS, MAX_COLUMNS,
     .help = "Detector columns"},
    {"height", FIELD_INTEGER, AT(phantom.rows), "2048", 1, MAX_ROWS, .help = "Detector rows"},
    {"projections", FIELD_INTEGER, AT(frames), "2048", 1, MAX_JOB_FRAMES, .help = "Over a half turn"},
    {0},
};
#undef AT

enum { COPY_NONE, COPY_SLICE, COPY_VOLUME };

struct run {
    json_t *options, *settings;
    char server[512], kind[16];
    int64_t runs, senders, readers, retries;
    bool read_all, keep, find;
    int copy;

    char *volume;
    tomod_scan *scan;
    tomod_job *job;
    atomic_int_fast64_t next_row, bytes_read;
    atomic_int senders_left;
    atomic_uint_fast64_t checksum;
};

#define AT(member) offsetof(struct run, member)
static const struct field run_fields[] = {
    {"server", FIELD_TEXT, AT(server), NULL, .max = 511},
    {"options", FIELD_OBJECT, AT(options), .fallback = "none"},
    {"settings", FIELD_OBJECT, AT(settings), .fallback = "none"},
    {"kind", FIELD_TEXT, AT(kind), "streamed", .max = 15},
    {"runs", FIELD_INTEGER, AT(runs), "1", .min = 1, .max = 100},
    {"senders", FIELD_INTEGER, AT(senders), "6", .min = 1, .max = MOST_THREADS / 2.0},
    {"readers", FIELD_INTEGER, AT(readers), "1", .max = MOST_THREADS / 2.0}, /* with none, there is no job */
    /* Out of the ring: to one buffer for each reader, or to a new volume. */
    {"copy", FIELD_CHOICE, AT(copy), "none",
     .choices = (const char *const[]){"none", "slice", "volume", NULL}},
    {"read_all", FIELD_BOOL, AT(read_all), .fallback = "false"}, /* add up every byte of every slice */
    {"retries", FIELD_INTEGER, AT(retries), "0", .max = 100},    /* then time one row with other centres */
    {"keep", FIELD_BOOL, AT(keep), .fallback = "false"},         /* leave the scan in the daemon */
    {"find", FIELD_BOOL, AT(find), .fallback = "false"}, /* use the one that was left, and send nothing */
    {0},
};

static _Thread_local tomod_error error;

static void check(tomod_status status) {
    require(status == TOMOD_OK, error.text);
}

static void make_rows(void *context, int index, int count) {
    const int64_t columns = scan.phantom.columns;
    (void)context;
    for (int64_t row = index; row < scan.phantom.rows; row += count) {
        for (int64_t i = 0; i < scan.frames; i++)
            phantom_projection(&scan.phantom, scan.angles_rad[i], row, (uint64_t)i,
                               scan.sinograms + (row * scan.frames + i) * columns);
        for (int64_t i = 0; i < FLATS; i++) {
            phantom_flat(&scan.phantom, row, (uint64_t)i, scan.flats + (row * FLATS + i) * columns);
            phantom_dark(&scan.phantom, row, (uint64_t)i, scan.darks + (row * FLATS + i) * columns);
        }
    }
}

static void *map_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE); /* as NumPy does for large arrays */
    return memory;
}

static size_t volume_bytes(void) {
    return (size_t)(scan.phantom.rows * scan.phantom.columns * scan.phantom.columns) * sizeof(float);
}

static void make_scan(void) {
    const size_t frame_pixels = (size_t)(scan.phantom.rows * scan.phantom.columns);
    const size_t bytes = ((size_t)scan.frames + 2UL * FLATS) * frame_pixels * sizeof(uint16_t);
    require(scan.frames > 0 && scan.phantom.rows > 0, "the scan is empty");
    scan.phantom.center = (double)(scan.phantom.columns - 1) / 2;
    scan.angles_rad = calloc((size_t)scan.frames, sizeof *scan.angles_rad);
    scan.spots = calloc((size_t)scan.phantom.rows, sizeof *scan.spots);
    scan.flats = map_memory(bytes);
    require(scan.angles_rad && scan.spots, "out of memory");
    scan.darks = scan.flats + FLATS * frame_pixels;
    scan.sinograms = scan.darks + FLATS * frame_pixels;
    for (int64_t i = 0; i < scan.frames; i++)
        scan.angles_rad[i] = M_PI * (double)i / (double)scan.frames;
    together(min64(MOST_THREADS, sysconf(_SC_NPROCESSORS_ONLN)), make_rows, NULL);
}

static void send_row(struct run *run, tomod_stack stack, int64_t row, const uint16_t *pixels,
                     int64_t frames) {
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT,
                               .stack = stack,
                               .order = TOMOD_SINOGRAM_ORDER,
                               .type = TOMOD_UINT16,
                               .frames = frames,
                               .first_row = row,
                               .rows = 1};
    check(tomod_scan_send(run->scan, &chunk, pixels + row * frames * scan.phantom.columns, 0, PATIENCE_MS,
                          &error));
}

static void send_rows(struct run *run) {
    for (int64_t row; (row = run->next_row++) < scan.phantom.rows;) {
        send_row(run, TOMOD_DARKS, row, scan.darks, FLATS);
        send_row(run, TOMOD_FLATS, row, scan.flats, FLATS);
        send_row(run, TOMOD_PROJECTIONS, row, scan.sinograms, scan.frames);
    }
    if (--run->senders_left == 0)
        check(tomod_scan_end(run->scan, PATIENCE_MS, &error));
}

/* The first row or column of a spot. */
static int64_t spot_at(int index) {
    return scan.phantom.columns * (2 * index + 3) / (2 * SPOTS + 4);
}

static void note_spots(const tomod_slice *slice) {
    for (int spot = 0; spot < SPOTS * SPOTS; spot++) {
        float sum = 0, line[SPOT];
        for (int y = 0; y < SPOT; y++) {
            const int64_t at = (spot_at(spot / SPOTS) + y) * slice->width + spot_at(spot % SPOTS);
            pixels_to_float(line, (const char *)slice->pixels + at * pixel_bytes((int)slice->type),
                            (int)slice->type, SPOT);
            for (int x = 0; x < SPOT; x++)
                sum += line[x];
        }
        scan.spots[slice->index][spot] = sum / (SPOT * SPOT);
    }
}

/* The relative L2 error of the worst slice's spots. */
static double worst_error(void) {
    const double middle = (double)(scan.phantom.columns - 1) / 2;
    double worst = 0;
    for (int64_t row = 0; row < scan.phantom.rows; row++) {
        double difference = 0, norm = 0;
        for (int spot = 0; spot < SPOTS * SPOTS; spot++) {
            double wanted = 0;
            for (int y = 0; y < SPOT; y++)
                for (int x = 0; x < SPOT; x++)
                    wanted += phantom_value(&scan.phantom, (double)(spot_at(spot % SPOTS) + x) - middle,
                                            middle - (double)(spot_at(spot / SPOTS) + y), row) /
                              (SPOT * SPOT);
            difference += pow(scan.spots[row][spot] - wanted, 2);
            norm += wanted * wanted;
        }
        require(isfinite(difference), "a slice did not arrive, or is not finite");
        worst = fmax(worst, sqrt(difference / norm));
    }
    return worst;
}

static void read_slices(struct run *run, int64_t reader) {
    const tomod_slice *slice;
    tomod_status status;
    while ((status = tomod_job_read(run->job, &slice, PATIENCE_MS, &error)) == TOMOD_OK) {
        const int64_t bytes = slice->width * slice->height * pixel_bytes((int)slice->type);
        uint64_t sum = 0;
        for (int64_t i = 0, words = run->read_all ? bytes / 8 : 0; i < words; i++)
            sum += ((const uint64_t *)slice->pixels)[i];
        run->checksum += sum;
        run->bytes_read += bytes;
        note_spots(slice);
        if (run->copy != COPY_NONE)
            memcpy(run->volume + (run->copy == COPY_VOLUME ? slice->index : reader) * bytes, slice->pixels,
                   (size_t)bytes);
        tomod_job_release(run->job, slice);
    }
    check(status == TOMOD_END ? TOMOD_OK : status);
}

static void send_or_read(void *context, int index, int count) {
    struct run *run = context;
    (void)count;
    if (index < run->senders)
        send_rows(run);
    else
        read_slices(run, index - run->senders);
}

static tomod_options *options_from(json_t *texts) {
    tomod_options *options = tomod_options_new();
    const char *name;
    json_t *value;
    json_object_foreach(texts, name, value) tomod_options_set(options, name, json_string_value(value));
    return options;
}

/* From opening the scan to holding the last slice. */
static double time_scan(struct run *run, tomod_client *client) {
    const tomod_scan_shape shape = {TOMOD_SCAN_SHAPE_INIT,
                                    .frames = scan.frames,
                                    .rows = scan.phantom.rows,
                                    .columns = scan.phantom.columns,
                                    .type = TOMOD_UINT16,
                                    .flats = FLATS,
                                    .darks = FLATS,
                                    .angles_rad = scan.angles_rad};
    tomod_options *options = options_from(run->settings);
    tomod_options_set(options, "kind", run->kind);
    tomod_options_set(options, "mask", "none");
    tomod_options_set_number(options, "center", scan.phantom.center);
    memset(scan.spots, 0xff, (size_t)scan.phantom.rows * sizeof *scan.spots);
    run->next_row = run->bytes_read = 0;
    run->senders = run->find ? 0 : run->senders;
    run->senders_left = (int)run->senders;

    const double start = now_s();
    check(run->find ? tomod_scan_find(&run->scan, client, 0, NULL, &error)
                    : tomod_scan_open(&run->scan, client, &shape, options, &error));
    run->volume = run->copy != COPY_NONE ? map_memory(volume_bytes()) : NULL;
    if (run->readers > 0)
        check(tomod_job_open(&run->job, run->scan, NULL, &error));
    together(run->senders + run->readers, send_or_read, run);
    const double seconds = now_s() - start;
    if (run->volume)
        munmap(run->volume, volume_bytes());
    tomod_job_close(run->job);
    tomod_options_free(options);
    return seconds;
}

static double time_retry(struct run *run, int64_t attempt) {
    char rows[48];
    const tomod_slice *slice;
    tomod_options *settings = tomod_options_new();
    snprintf(rows, sizeof rows, "%ld:%ld", scan.phantom.rows / 2, scan.phantom.rows / 2 + 1);
    tomod_options_set(settings, "rows", rows);
    tomod_options_set_number(settings, "center", scan.phantom.center + 0.01 * (double)(attempt + 1));
    const double start = now_s();
    check(tomod_job_open(&run->job, run->scan, settings, &error));
    check(tomod_job_read(run->job, &slice, PATIENCE_MS, &error));
    const double seconds = now_s() - start;
    note_spots(slice);
    tomod_job_close(run->job);
    tomod_options_free(settings);
    return seconds;
}

static json_t *measure(struct run *run) {
    tomod_client *client;
    tomod_options *options = options_from(run->options);
    json_t *seconds = json_array(), *retry_seconds = json_array();
    check(tomod_connect(&client, run->server, options, &error));
    for (int64_t i = 0; i < run->runs; i++) {
        json_array_append_new(seconds, json_real(time_scan(run, client)));
        for (int64_t attempt = 0; attempt < run->retries; attempt++)
            json_array_append_new(retry_seconds, json_real(time_retry(run, attempt)));
        if (!run->keep)
            tomod_scan_delete(run->scan, NULL); /* a streamed one is gone already */
        tomod_scan_close(run->scan);
    }
    tomod_disconnect(client);
    tomod_options_free(options);
    const int64_t bytes_sent = (scan.frames + 2L * FLATS) * scan.phantom.rows * scan.phantom.columns * 2;
    return json_pack("{so so sI sf}", "seconds", seconds, "retry_seconds", retry_seconds, "bytes",
                     (json_int_t)bytes_sent + run->bytes_read, "error", run->readers > 0 ? worst_error() : 0);
}

int main(int argc, char **argv) {
    parse_options(scan_fields, &scan, argc, argv);
    make_scan();
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        struct run run = {0};
        struct error mistake;
        json_t *request = json_loads(line, 0, NULL);
        require(fields_parse(run_fields, &run, request, "field", &mistake), mistake.text);
        json_t *result = measure(&run);
        json_dumpf(result, stdout, JSON_REAL_PRECISION(4));
        puts("");
        fflush(stdout);
        json_decref(result);
        json_decref(request);
    }
    return EXIT_SUCCESS;
}
