/* Watches a feed of the phantom as a control room would: three views, one of which keeps moving, and a reader
 * of each scan's volume. Says "watching", and in the end prints a JSON object for each scan. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <tomod.h>
#include <unistd.h>

#include "client/phantom/phantom.h"
#include "proto/message.h"
#include "tests/bench/together.h"

#define MOST_SCANS 8
#define PATIENCE_MS 120000
#define MOVE_EVERY_S 0.15
#define POLL_US 2000
#define PATCH 32

enum { VIEWS = 3, CLOCK = VIEWS, READER, HANDS };

struct options {
    char server[512], ring_bytes[32];
    int64_t scans;
    double rate_hz;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"server", FIELD_TEXT, AT(server), "", .max = 511, .help = "A daemon that has had no scan yet"},
    {"ring_bytes", FIELD_TEXT, AT(ring_bytes), "auto", .max = 31, .help = "The reader's output ring"},
    {"scans", FIELD_INTEGER, AT(scans), "1", 1, MOST_SCANS, .help = "How many will come"},
    {"rate_hz", FIELD_REAL, AT(rate_hz), "1000", 1, 1e6, .help = "The detector's frames a second"},
    {0},
};

static struct options options;
static tomod_client *client;
static atomic_bool over;
static _Thread_local tomod_error error;

/* By the scan's id, less one. */
static struct timeline {
    _Atomic double first_frame_at, last_frame_at;
    double last_slice_at, slowest_move_s, slice_error, picture_error;
    int64_t pictures[VIEWS], missing_frames;
    tomod_scan_shape shape;
} timelines[MOST_SCANS];

static void check(tomod_status status) {
    require(status == TOMOD_OK, error.text);
}

/* How far a patch just above the middle of the middle slice is from the phantom. */
static double patch_error(const float *pixels, int64_t width, int64_t rows) {
    const struct phantom phantom = {.columns = width, .rows = rows};
    const double middle = (double)(width - 1) / 2;
    double found = 0, wanted = 0;
    for (int64_t row = width / 2 - PATCH; row < width / 2; row++)
        for (int64_t col = width / 2; col < width / 2 + PATCH; col++) {
            found += pixels[row * width + col];
            wanted += phantom_value(&phantom, (double)col - middle, middle - (double)row, rows / 2);
        }
    return fabs(found / wanted - 1);
}

static void watch_view(int index) {
    tomod_options *settings = tomod_options_new();
    tomod_view *view;
    tomod_options_set(settings, "plane", (const char *[]){"xy", "xz", "yz"}[index]);
    check(tomod_view_open(&view, client, 0, settings, &error));
    double moved_at = 0;
    for (int64_t revision = 0, shown = 0; !over;) {
        const tomod_picture *picture;
        const tomod_status status = tomod_view_read(view, &picture, 100, &error);
        if (status == TOMOD_TIMEOUT)
            continue;
        check(status);
        struct timeline *timeline = &timelines[picture->scan - 1];
        const bool feeding = timeline->last_frame_at == 0;
        timeline->pictures[index] += feeding;
        if (picture->revision > shown)
            timeline->slowest_move_s = fmax(timeline->slowest_move_s, now_s() - moved_at);
        shown = picture->revision;
        if (index == 0 && !feeding && picture->frames == timeline->shape.frames)
            timeline->picture_error = patch_error(picture->pixels, picture->width, timeline->shape.rows);
        tomod_view_release(view, picture);
        if (index == 1 && shown == revision && now_s() > moved_at + MOVE_EVERY_S) {
            tomod_options_set_number(settings, "position", (double)(++revision % 50));
            moved_at = now_s();
            check(tomod_view_change(view, settings, &error));
        }
    }
    tomod_options_free(settings);
}

/* Notes when the daemon has each scan's first and last frames. */
static void watch_arrivals(void) {
    for (; !over; usleep(POLL_US)) {
        char *text;
        check(tomod_get_status(client, &text, &error));
        json_t *status = json_loads(text, 0, NULL), *scans = json_object_get(status, "scans");
        for (size_t i = 0; i < json_array_size(scans); i++) {
            const json_t *scan = json_array_get(scans, i);
            struct timeline *timeline = &timelines[message_integer(scan, "scan") - 1];
            const int64_t frames = message_integer(scan, "frames"), rows = message_integer(scan, "rows");
            if (timeline->first_frame_at == 0) {
                timeline->shape = (tomod_scan_shape){
                    .frames = frames, .rows = rows, .columns = message_integer(scan, "columns")};
                timeline->first_frame_at = now_s();
            }
            if (timeline->last_frame_at == 0 && (message_integer(scan, "lines_stored") == frames * rows ||
                                                 strcmp(message_text(scan, "state"), "open") != 0))
                timeline->last_frame_at = now_s();
        }
        json_decref(status);
        tomod_free(text);
    }
}

static void read_volumes(void) {
    for (int64_t id = 1; id <= options.scans; id++) {
        struct timeline *timeline = &timelines[id - 1];
        tomod_scan *scan;
        tomod_job *job;
        const tomod_slice *slice;
        tomod_status status;
        while (timeline->first_frame_at == 0)
            usleep(POLL_US);
        check(tomod_scan_find(&scan, client, id, NULL, &error));
        check(tomod_job_open(&job, scan, NULL, &error));
        while ((status = tomod_job_read(job, &slice, PATIENCE_MS, &error)) == TOMOD_OK) {
            if (slice->index == timeline->shape.rows / 2)
                timeline->slice_error = patch_error(slice->pixels, slice->width, timeline->shape.rows);
            timeline->missing_frames = max64(timeline->missing_frames, slice->missing_frames);
            tomod_job_release(job, slice);
        }
        check(status == TOMOD_END ? TOMOD_OK : status);
        timeline->last_slice_at = now_s();
        tomod_job_close(job);
    }
    over = true;
}

static void do_part(void *context, int index, int count) {
    (void)context, (void)count;
    if (index < VIEWS)
        watch_view(index);
    else
        (index == CLOCK ? watch_arrivals : read_volumes)();
}

static void print_timeline(const struct timeline *timeline) {
    const tomod_scan_shape *shape = &timeline->shape;
    const double feeding_s = timeline->last_frame_at - timeline->first_frame_at;
    /* Counted from when the detector sent it, so that a feed that lags is charged for that. */
    const double last_sent_at = fmin(
        timeline->last_frame_at, timeline->first_frame_at + (double)(shape->frames - 1) / options.rate_hz);
    const int64_t pictures =
        min64(timeline->pictures[0], min64(timeline->pictures[1], timeline->pictures[2]));
    printf("{\"feed_gb_s\": %.2f, \"missing_frames\": %ld, \"slowest_view_hz\": %.1f, \"slowest_move_ms\": "
           "%.0f, "
           "\"volume_s\": %.3f, \"error\": %.4f}\n",
           2e-9 * (double)(shape->frames * shape->rows * shape->columns) / feeding_s,
           timeline->missing_frames, (double)pictures / feeding_s, 1e3 * timeline->slowest_move_s,
           timeline->last_slice_at - last_sent_at, fmax(timeline->slice_error, timeline->picture_error));
}

int main(int argc, char **argv) {
    parse_options(option_fields, &options, argc, argv);
    tomod_options *connection = tomod_options_new();
    tomod_options_set(connection, "output_ring_bytes", options.ring_bytes);
    tomod_options_set(connection, "connections", "3"); /* for the pictures */
    check(tomod_connect(&client, options.server, connection, &error));
    puts("watching");
    fflush(stdout);
    together(HANDS, do_part, NULL);
    for (int64_t i = 0; i < options.scans; i++)
        print_timeline(&timelines[i]);
    tomod_disconnect(client);
    tomod_options_free(connection);
    return EXIT_SUCCESS;
}
