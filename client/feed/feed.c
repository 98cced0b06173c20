#include "client/feed/feed.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/feed/control.h"
#include "client/feed/cuts.h"
#include "client/feed/lane.h"
#include "client/feed/memo.h"
#include "client/feed/name.h"
#include "client/feed/rolling.h"
#include "client/formats/angles.h"
#include "proto/plan/flats.h"
#include "proto/plan/recipe.h"

#define MOMENT_NS 50000000L
#define LEAST_IDLE_S 10
#define IDLE_INTERVALS 10

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define AT(member) offsetof(struct feed_options, member)
const struct field feed_fields[] = {
    {"socket", FIELD_CHOICE, AT(socket), "pull", CHOICES("pull", "sub"), .help = "Kind of socket"},
    {"format", FIELD_CHOICE, AT(frame.format), "json", CHOICES("json", "dectris"),
     .help = "A JSON header then pixels, or Stream V2"},
    {"channel", FIELD_TEXT, AT(frame.channel), "", .max = MAX_KEY_BYTES,
     .help = "A DECTRIS channel other than the first, such as threshold_2"},
    {"projections", FIELD_INTEGER, AT(projections), "none", 1, MAX_FRAMES, .help = "Projections in a scan"},
    {"angles", FIELD_TEXT, AT(angles), "", .max = PATH_MAX - 1,
     .help = "A scan's START:STOP in degrees, without STOP, or a text file"},
    {"angles_inclusive", FIELD_BOOL, AT(angles_inclusive), "false", .help = "The last projection is at STOP"},
    {"poses", FIELD_TEXT, AT(poses), "", .max = PATH_MAX - 1, .help = POSES_HELP},
    {"shifts", FIELD_TEXT, AT(shifts), "", .max = PATH_MAX - 1, .help = SHIFTS_HELP},
    {"continuous", FIELD_BOOL, AT(continuous), "false",
     .help = "The sample turns on, so each scan's angles go on from the last's"},
    {"ring", FIELD_INTEGER, AT(ring), "none", 1, MAX_FRAMES,
     .help = "The sample turns on: keep this many of the newest frames as one ring, instead of scans"},
    {"angle_key", FIELD_TEXT, AT(frame.angle_key), "", .max = MAX_KEY_BYTES,
     .help = "Where each header has its angle in degrees, such as ndattr.Angle"},
    {"kind_key", FIELD_TEXT, AT(frame.kind_key), "", .max = MAX_KEY_BYTES,
     .help = "Where each header tells darks, flats and projections apart"},
    {"kind_values", FIELD_TEXT, AT(frame.kind_values), "0,1,2", .max = MAX_KEY_BYTES,
     .help = "What stands there for a dark, a flat and a projection"},
    {"sequence", FIELD_TEXT, AT(sequence), "", .max = 511,
     .help = "Tell them apart by counting, as in darks:20,flats:50,scans:1"},
    {"control", FIELD_TEXT, AT(control), "", .max = 511, .help = "Listen for commands on this endpoint"},
    {"first_frame", FIELD_INTEGER, AT(first_frame), "auto", 0, MAX_ID,
     .help = "Number of the first projection, or of a sequence's first frame"},
    {"no_data", FIELD_REAL, AT(no_data), "auto", -3.4e38, 3.4e38,
     .help = "Value of pixels to repair; auto is DECTRIS's largest value, and otherwise none"},
    {"name", FIELD_TEXT, AT(name), "scan-{time}-{number}", .max = MAX_NAME_BYTES,
     .help = "The scans' names; any key of the header may stand in braces"},
    {"source", FIELD_TEXT, AT(source), "", .max = MAX_NAME_BYTES,
     .help = "This feed's lasting name, to resume by after a restart, or none; by default from its host and "
             "endpoints"},
    {"idle_s", FIELD_REAL, AT(idle_s), "auto", 0.1, 1e6,
     .help = "Seconds without a frame that end a scan; auto is 10, or more for slow frames"},
    {"wait_s", FIELD_REAL, AT(wait_s), "60", 0, 1e9,
     .help = "Seconds to wait for a full or absent daemon before frames are dropped"},
    {"queue", FIELD_BYTES, AT(queue), "1GiB", MIB, 0x1p48, .help = "Memory for frames that wait"},
    {"count", FIELD_INTEGER, AT(count), "none", 1, MAX_ID, .help = "Stop after this many scans"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

static bool check_options(const struct feed_options *options, struct error *error) {
    const struct frame_options *frame = &options->frame;
    int commas = 0;
    for (const char *at = frame->kind_values; *at; at++)
        commas += *at == ',';
    const char *mistake =
        options->projections < 0                    ? "--projections is missing: how many make a scan?"
        : options->angles[0] && frame->angle_key[0] ? "give --angles or --angle-key, not both"
        : options->poses[0] && (options->angles[0] || frame->angle_key[0])
            ? "--poses replaces --angles and --angle-key"
        : options->ring > 0 && (options->poses[0] || options->shifts[0])
            ? "a ring takes no --poses and no --shifts"
        : !options->angles[0] && !options->poses[0] && !frame->angle_key[0] && frame->format == FORMAT_JSON
            ? "the angles are missing: give --angles 0:180, say, or --angle-key"
        : options->angles_inclusive && !angles_are_a_span(options->angles)
            ? "--angles-inclusive needs --angles START:STOP"
        : options->continuous && !options->angles[0]           ? "--continuous needs --angles"
        : options->sequence[0] && frame->kind_key[0]           ? "give --sequence or --kind-key, not both"
        : frame->channel[0] && frame->format != FORMAT_DECTRIS ? "--channel needs --format dectris"
        : commas != 2 ? "--kind-values needs three, for a dark, a flat and a projection, such as 0,1,2"
                      : NULL;
    return endpoints_check(&options->endpoints, error) &&
           (!mistake || fail(error, STATUS_INVALID, "%s", mistake)) && name_check(options->name, error);
}

bool feed_settings_suit(const struct feed *feed, int64_t rows, int64_t columns, struct error *error) {
    struct settings settings = feed->parsed_settings;
    /* A ring's frames count on without end, and a job may take a part of a scan that is too long. */
    const bool is_whole = feed->options.ring < 0 && feed->options.projections <= MAX_JOB_FRAMES;
    const struct scan_shape shape = {
        is_whole ? feed->options.projections : MAX_JOB_FRAMES,
        rows,
        columns,
        1,
        1,
        PIXEL_FLOAT32,
        .no_data = NAN,
        .motion = {feed->motion.angles_rad, feed->motion.shifts_rows, feed->motion.poses}};
    if (!feed->angles_rad && settings.helix_pitch != 0) /* its length is not known yet */
        settings.slice_range = (struct range){0, -1};
    if (!is_whole) {
        settings.frames = (struct range){0, MAX_JOB_FRAMES};
        snprintf(settings.exclude_frames, sizeof settings.exclude_frames, "none");
    }
    return recipe_begin(&(struct recipe){0}, &settings, &shape, error);
}

/* The frames' size is not known yet, so only settings that would suit none are named. A job may yet mend
 * them. */
static void check_settings(struct feed *feed) {
    struct error error;
    for (int64_t rows = 1; rows < 2 * (int64_t)MAX_ROWS; rows *= 2)
        for (int64_t columns = 1; columns < 2 * (int64_t)MAX_COLUMNS; columns *= 2)
            if (feed_settings_suit(feed, min64(rows, MAX_ROWS), min64(columns, MAX_COLUMNS), &error))
                return;
    journal_note(&feed->journal, TROUBLE_BAD_SETTINGS, 1, "no job can run on these settings alone: %s",
                 error.text);
}

/* Angles that are to come with the stream are taken for a few turns, until they do. */
static bool read_angles(struct feed *feed, struct error *error) {
    const struct feed_options *options = &feed->options;
    if (options->ring > 0 && feed->parsed_settings.helix_pitch != 0)
        return fail(error, STATUS_INVALID, "a helix has two ends, so it takes no --ring");
    if (!feed->motion.poses &&
        !(feed->motion.angles_rad = angles_from_text(options->angles[0] ? options->angles : "0:1440",
                                                     options->angles_inclusive, options->projections, error)))
        return false;
    feed->angles_rad = options->angles[0] || feed->motion.poses ? feed->motion.angles_rad : NULL;
    return true;
}

bool feed_prepare(struct feed *feed, struct error *error) {
    const struct feed_options *options = &feed->options;
    pthread_mutex_init(&feed->mutex, NULL);
    pthread_mutex_init(&feed->journal.mutex, NULL);
    pthread_cond_init(&feed->lane_moved, NULL);
    pthread_cond_init(&feed->scan_changed, NULL);
    pthread_rwlock_init(&feed->outlet.lock, NULL);
    feed->source_lock = -1;
    feed->cutter = (struct cutter){.first_frame = options->first_frame,
                                   .is_counted = options->sequence[0],
                                   .is_endless = options->continuous || options->ring > 0,
                                   .drops = options->socket == SOCKET_SUB};
    feed->outlet.source = options->source;
    feed->outlet.journal = &feed->journal;
    feed->outlet.wait_s = options->wait_s;
    feed->outlet.motion = &feed->motion;
    if (!check_options(options, error) ||
        !stated_motion_read(&feed->motion, options->poses, options->shifts, &feed->options.projections,
                            error) ||
        !sequence_parse(&feed->cutter.sequence, options->sequence, options->projections, error) ||
        !fields_parse(settings_table, &feed->parsed_settings, feed->settings, "setting", error) ||
        !read_angles(feed, error))
        return false;
    check_settings(feed);
    feed->takes.zinger_ratio = zinger_ratio_of(&feed->parsed_settings);
    return true;
}

bool feed_open(struct feed *feed, struct error *error) {
    /* ZeroMQ allocates each frame. Memory that went back to the system would be faulted in again each time.
     */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    const struct endpoint_options *endpoints = &feed->options.endpoints;
    const int count = (int)(json_array_size(endpoints->connect) + json_array_size(endpoints->bind));
    memo_claim_source(feed);
    if (!outlet_connect(&feed->outlet, error) || !cutter_init(&feed->cutter, count, now_s(), error) ||
        !lanes_open(feed, error) || !control_open(feed, error))
        return false;
    pthread_mutex_lock(&feed->mutex);
    memo_resume(feed);
    pthread_mutex_unlock(&feed->mutex);
    return true;
}

double feed_idle_s(const struct feed *feed) {
    return isnan(feed->options.idle_s) ? fmax(LEAST_IDLE_S, IDLE_INTERVALS * feed->interval_s)
                                       : feed->options.idle_s;
}

void feed_wait(struct feed *feed, pthread_cond_t *condition) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + MOMENT_NS) / 1000000000L;
    until.tv_nsec = (until.tv_nsec + MOMENT_NS) % 1000000000L;
    pthread_cond_clockwait(condition, &feed->mutex, CLOCK_MONOTONIC, &until);
}

void feed_tend_scans(struct feed *feed) {
    pthread_mutex_lock(&feed->mutex);
    if (!cuts_tend(feed))
        feed_wait(feed, &feed->scan_changed);
    if (feed->options.count > 0 && feed->scans_ended >= feed->options.count)
        feed_stop(feed);
    pthread_mutex_unlock(&feed->mutex);
    journal_flush(&feed->journal, false);
}

bool feed_is_done(struct feed *feed) {
    return feed->outlet.stopping;
}

void feed_stop(struct feed *feed) {
    feed->outlet.stopping = true;
}

json_t *feed_totals(struct feed *feed) {
    pthread_mutex_lock(&feed->mutex);
    json_t *totals = json_pack("{sI sI}", "scans", (json_int_t)feed->scans_ended, "stored",
                               (json_int_t)feed->frames_stored);
    pthread_mutex_unlock(&feed->mutex);
    journal_totals(&feed->journal, totals);
    return totals;
}

void feed_close(struct feed *feed) {
    feed_stop(feed);
    lanes_close(feed);
    control_close(feed);
    endpoints_close(&feed->endpoints);
    pthread_mutex_lock(&feed->mutex);
    cuts_close_before(feed, INT64_MAX);
    while (feed->cuts)
        cuts_tend(feed);
    rolling_end_unused(feed, true);
    pthread_mutex_unlock(&feed->mutex);
    journal_flush(&feed->journal, true);
    tomod_disconnect(feed->outlet.client);
    takes_free(&feed->takes);
    cutter_free(&feed->cutter);
    if (feed->source_lock >= 0)
        close(feed->source_lock);
    json_decref(feed->start);
    stated_motion_free(&feed->motion);
}
