#include "client/feed/memo.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/feed/cut.h"
#include "client/feed/cuts.h"
#include "proto/pixels.h"
#include "proto/warnings.h"

#define MEMO_VERSION 1

/* False if an endpoint has a port that the system picks. */
static bool hash_endpoints(uint64_t *hash, const json_t *addresses) {
    char folder[PATH_MAX] = "";
    for (size_t i = 0; i < json_array_size(addresses); i++) {
        const char *address = json_string_value(json_array_get(addresses, i));
        const char *port = strrchr(address, ':');
        if (port && (strcmp(port, ":*") == 0 || strcmp(port, ":0") == 0 || strcmp(port, "://*") == 0))
            return false;
        const bool is_relative = strncmp(address, "ipc://", 6) == 0 && address[6] != '/';
        *hash += hash_text(hash_text(0, is_relative && getcwd(folder, sizeof folder) ? folder : ""), address);
    }
    return true;
}

static void derive_source(struct feed_options *options) {
    char host[HOST_NAME_MAX + 1] = "";
    uint64_t hash = hash_text(options->ring > 0, options->frame.channel);
    gethostname(host, sizeof host - 1);
    if (hash_endpoints(&hash, options->endpoints.connect) && hash_endpoints(&hash, options->endpoints.bind))
        snprintf(options->source, sizeof options->source, "feed-%s-%016" PRIx64, host, hash);
}

/* An abstract socket's name is a lock that ends with its process, and leaves no file. */
static bool lock_source(struct feed *feed) {
    const char *server = feed->server[0] ? feed->server : getenv("TOMOD_SERVER");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tomod-feed-%016" PRIx64,
             hash_text(hash_text(0, server ? server : ""), feed->options.source));
    feed->source_lock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return bind(feed->source_lock, (struct sockaddr *)&address, sizeof address) == 0 || errno != EADDRINUSE;
}

void memo_claim_source(struct feed *feed) {
    char *source = feed->options.source;
    if (!source[0])
        derive_source(&feed->options);
    const bool is_wanted = source[0] && strcmp(source, "none") != 0;
    if (is_wanted && lock_source(feed))
        return;
    if (is_wanted)
        feed->journal.say("another feed has the source '%s', so this one cannot resume after a restart: give "
                          "it a --source of its own",
                          source);
    source[0] = 0;
}

json_t *memo_write(const struct feed *feed, const struct verdict *verdict, int64_t first, int64_t skipped) {
    const struct cutter *cutter = &feed->cutter;
    const struct landmarks *marks = &cutter->landmarks;
    const struct run *run = verdict->run;
    char label[17], texts[17];
    snprintf(label, sizeof label, "%" PRIx64, run->label);
    snprintf(texts, sizeof texts, "%" PRIx64, verdict->clue.texts);
    return json_pack("{si sI sI sI sI ss ss sb sb si sI sI sb sb sb}", "version", MEMO_VERSION, "skipped",
                     (json_int_t)skipped, "number", (json_int_t)feed->last_number, "position",
                     (json_int_t)first, "series", (json_int_t)run->series, "label", label, "texts", texts,
                     "guessed", run->is_guessed, "restarts", cutter->habits.restarts, "labels",
                     cutter->habits.labels, "lead", (json_int_t)marks->lead, "most_lead",
                     (json_int_t)marks->most_lead, "lead_repeats", marks->lead_repeats, "flats_recur",
                     marks->flats_recur, "own_counter", marks->has_own_counter);
}

static int64_t number_within(const json_t *object, const char *name, int64_t least, int64_t most) {
    return clamp64(message_integer(object, name), least, most);
}

static bool is_set(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

static void recall_habits(struct cutter *cutter, const json_t *memo) {
    struct landmarks *marks = &cutter->landmarks;
    cutter->habits.restarts = is_set(memo, "restarts");
    cutter->habits.labels = (enum labels)number_within(memo, "labels", LABELS_UNTRIED, LABELS_RESTLESS);
    marks->lead = number_within(memo, "lead", -1, MAX_FRAME_NUMBER);
    marks->most_lead = number_within(memo, "most_lead", 0, MAX_FRAME_NUMBER);
    marks->lead_repeats = is_set(memo, "lead_repeats") && marks->lead >= 0;
    marks->flats_recur = is_set(memo, "flats_recur");
    marks->has_own_counter = is_set(memo, "own_counter");
}

/* Says what the last feed would have, if it had lived to end the scan. */
static void warn_of_left_over(tomod_scan *scan, const json_t *described) {
    const bool is_held = strcmp(message_text(described, "kind"), "held") == 0;
    const int64_t frames = tomod_scan_get_shape(scan)->frames;
    bool *stored =
        is_held ? outlet_read_stored(described, malloc((size_t)frames * sizeof(bool)), frames) : NULL;
    json_t *lists = stored ? lacks_as_lists(stored, frames) : NULL, *warnings = warnings_new();
    for (size_t i = 0; i < json_array_size(lists); i++)
        warnings_add(warnings, WARNING_PROJECTIONS_LOST, json_string_value(json_array_get(lists, i)));
    const json_t *memo = json_object_get(json_object_get(described, "metadata"), "feed");
    char skipped[32];
    snprintf(skipped, sizeof skipped, "%" PRId64 " frames", message_integer(memo, "skipped"));
    if (message_integer(memo, "skipped") > 0)
        warnings_add(warnings, WARNING_FEED_RESTARTED, "before", skipped);
    warnings_add(warnings, WARNING_FEED_RESTARTED, "during", "the frames that it lacks");
    if (is_set(memo, "guessed"))
        warnings_add(warnings, WARNING_START_GUESSED);
    warnings_send(scan, warnings, 0);
    json_decref(warnings);
    json_decref(lists);
    free(stored);
}

static void end_left_over(tomod_scan *scan) {
    json_t *described = scan ? outlet_describe(scan) : NULL;
    if (described) {
        warn_of_left_over(scan, described);
        tomod_scan_end(scan, -1, NULL);
    }
    json_decref(described);
    tomod_scan_close(scan);
}

static void end_older_scans(struct feed *feed, const json_t *ids) {
    for (size_t i = 0; i < json_array_size(ids); i++) {
        tomod_scan *scan;
        tomod_scan_find(&scan, feed->outlet.client, json_integer_value(json_array_get(ids, i)), NULL, NULL);
        end_left_over(scan);
    }
}

/* Whether this feed would have made the scan, at that place in its sequence. */
static bool is_like_ours(const struct feed *feed, const json_t *described, int64_t first) {
    const struct stretch stretch = sequence_locate(&feed->cutter.sequence, first);
    return feed->options.ring < 0 && strcmp(message_text(described, "kind"), "held") == 0 &&
           message_integer(described, "frames") == feed->options.projections &&
           stretch.stack == STACK_PROJECTIONS && stretch.positions.first == first;
}

static bool flats_follow(const struct feed *feed, int64_t first) {
    return sequence_reference(&feed->cutter.sequence, first, STACK_FLATS).first > first ||
           sequence_reference(&feed->cutter.sequence, first, STACK_DARKS).first > first;
}

/* True if it has taken over the handle. */
static bool resume_stream(struct feed *feed, tomod_scan *scan, const json_t *described) {
    const json_t *metadata = json_object_get(described, "metadata"),
                 *memo = json_object_get(metadata, "feed");
    const tomod_scan_shape *shape = tomod_scan_get_shape(scan);
    const int64_t first = number_within(memo, "position", 0, MAX_FRAME_NUMBER);
    const int64_t origin = number_within(metadata, "first_frame", 0, MAX_FRAME_NUMBER) - first;
    if (message_integer(memo, "version") != MEMO_VERSION)
        return false;
    feed->last_number = number_within(memo, "number", 0, MAX_ID);
    const struct clue last = {.series = message_integer(memo, "series"),
                              .shape = {shape->rows, shape->columns, (int)shape->type},
                              .label = strtoull(message_text(memo, "label"), NULL, 16),
                              .texts = strtoull(message_text(memo, "texts"), NULL, 16),
                              .angle_rad = NAN};
    /* The series' start message does not come again. */
    feed->start = json_incref(json_object_get(metadata, "header"));
    const bool moved = feed->options.first_frame >= 0 && feed->options.first_frame != origin;
    bool *arrived =
        is_like_ours(feed, described, first) && !moved
            ? outlet_read_stored(described, malloc((size_t)shape->frames * sizeof(bool)), shape->frames)
            : NULL;
    if (!arrived)
        return false;
    const json_t *silent_s = json_object_get(described, "silent_s");
    const bool has_means = is_set(described, "has_whole_flats") || shape->flats + shape->darks == 0;
    const bool is_empty = json_array_size(json_object_get(described, "whole_frames")) == 0;
    const bool is_void = silent_s && (is_empty || (!has_means && !flats_follow(feed, first)));
    /* The feed died before it had sent the means. Its first frames are given up, to save the rest. */
    if (is_void) {
        tomod_scan_abort(scan, "the feed died as it opened the scan, and makes it again", NULL);
        outlet_read_stored(NULL, arrived, shape->frames);
    }
    recall_habits(&feed->cutter, memo);
    struct run *run = cutter_resume(&feed->cutter, &last, origin, first, arrived,
                                    silent_s ? now_s() - json_number_value(silent_s) : -INFINITY);
    run->is_guessed = is_set(memo, "guessed");
    /* An aborted scan has no report, so the next one counts its frames too, and those that it was to count.
     */
    const int64_t skipped = number_within(memo, "skipped", 0, first);
    const bool is_aborted = is_void || strcmp(message_text(described, "state"), "aborted") == 0;
    feed->furthest = (struct spot){run->serial, is_aborted ? first - skipped : run->next_scan};
    feed->has_restarted = true;
    const bool is_taken =
        silent_s && !is_void && cuts_resume(feed, run, first, scan, arrived, has_means, skipped);
    if (!is_taken && !is_void)
        cutter_close(&feed->cutter, run->serial, first);
    free(arrived);
    return is_taken;
}

void memo_resume(struct feed *feed) {
    tomod_scan *scan;
    json_t *described = outlet_resume(&feed->outlet, &scan);
    if (!described)
        return;
    end_older_scans(feed, json_object_get(described, "older_open_scans"));
    const tomod_scan_shape *shape = tomod_scan_get_shape(scan);
    if (message_integer(described, "flats_from") > 0)
        feed->loan = (struct loan){
            {.rows = shape->rows, .columns = shape->columns}, shape->flats > 0, shape->darks > 0};
    if (!resume_stream(feed, scan, described))
        (json_object_get(described, "silent_s") ? end_left_over : tomod_scan_close)(scan);
    json_decref(described);
}
