#include "client/feed/cutter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/feed/dectris.h"
#include "client/feed/lane.h"
#include "client/feed/name.h"
#include "client/feed/rolling.h"

#define MAX_OPEN_SCANS 3
#define STRAGGLER_S 1
#define STRAGGLER_INTERVALS 10
/* One frame says nothing of how slow the detector is. */
#define FIRST_FRAME_IDLE_S 600
/* The feed ends its own scans. */
#define DAEMON_IDLE_S 1e7

struct cut {
    struct cut *next;
    int64_t run, first;
    struct frame_shape shape;
    struct take *takes[STACK_COUNT];
    struct sample *projection; /* its first */
    json_t *warnings;          /* of the takes, once they are judged */
    struct delivery delivery;
    struct rolling *rolling; /* takes the frames instead */
    double *angles_rad;
    double opened_at, fed_at;
    int users; /* lanes that are sending */
    bool closing;
    int64_t frames;
    bool arrived[];
};

static struct delivery *delivery_of(struct cut *cut) {
    return cut->rolling ? &cut->rolling->delivery : &cut->delivery;
}

static struct cut *find_cut(const struct feed *feed, int64_t run, int64_t first) {
    struct cut *cut = feed->cuts;
    while (cut && (cut->run != run || cut->first != first || cut->closing))
        cut = cut->next;
    return cut;
}

bool cutter_has_scan(const struct feed *feed, int64_t run, int64_t first) {
    return find_cut(feed, run, first);
}

static void close_cut(struct feed *feed, struct cut *cut) {
    struct run *run = runs_find(&feed->runs, cut->run);
    for (int64_t i = 0; run && !cut->closing && i < feed->options.projections; i++)
        if (!cut->arrived[i])
            run_set(run, cut->first + i, RECORD_CLOSED);
    cut->closing = true;
    pthread_cond_signal(&feed->scan_changed);
}

void cutter_close_before(struct feed *feed, int64_t run) {
    for (struct cut *cut = feed->cuts; cut; cut = cut->next)
        if (cut->run < run)
            close_cut(feed, cut);
}

static void free_cut(struct cut *cut) {
    take_release(cut->takes[STACK_FLATS]);
    take_release(cut->takes[STACK_DARKS]);
    free(cut->projection);
    json_decref(cut->warnings);
    tomod_options_free(cut->delivery.options);
    free(cut->angles_rad);
    free(cut);
}

static json_t *start_of(const struct feed *feed, const struct frame *frame) {
    return frame->series == message_integer(feed->start, "series_id") ? feed->start : NULL;
}

static void describe(struct feed *feed, struct cut *cut, const struct frame *frame, int64_t first_number) {
    tomod_options *options = cut->delivery.options;
    const char *name;
    json_t *value, *header = json_copy(frame->header);
    json_object_foreach(feed->settings, name, value)
        tomod_options_set(options, name, json_string_value(value));
    json_object_update_missing(header, start_of(feed, frame));
    name_make(cut->delivery.name, feed->options.name, feed->scans_opened + 1, header);
    tomod_options_set(options, "name", cut->delivery.name);
    tomod_options_set_number(options, "idle_s", DAEMON_IDLE_S);
    const double no_data = feed_no_data(feed, frame);
    if (!isnan(no_data))
        tomod_options_set_number(options, "no_data", no_data);

    /* A header that the daemon would refuse must not cost the scan. */
    json_t *metadata = json_pack("{sI so}", "first_frame", (json_int_t)first_number, "header", header);
    json_t *request = json_pack("{sO}", "metadata", metadata);
    char *text = json_dumps(request, JSON_COMPACT);
    json_t *accepted = text && strlen(text) < MAX_METADATA_BYTES
                           ? message_decode(text, strlen(text), &(struct error){0})
                           : NULL;
    free(text);
    if (!accepted)
        json_object_del(metadata, "header");
    text = json_dumps(metadata, JSON_COMPACT);
    tomod_options_set(options, "metadata", text);
    free(text);
    json_decref(accepted);
    json_decref(request);
    json_decref(metadata);
}

static bool set_angles(const struct feed *feed, struct cut *cut) {
    const int64_t count = feed->options.projections;
    if (!feed->angles_rad)
        return true;
    const double step = (feed->angles_rad[count - 1] - feed->angles_rad[0]) / (double)max64(1, count - 1);
    const double turned =
        feed->options.continuous || feed->options.ring > 0 ? fmod(step * (double)cut->first, 2 * M_PI) : 0;
    cut->angles_rad = malloc((size_t)count * sizeof *cut->angles_rad);
    for (int64_t i = 0; cut->angles_rad && i < count; i++)
        cut->angles_rad[i] = feed->angles_rad[i] + turned;
    return cut->angles_rad;
}

static void choose_takes(struct feed *feed, struct cut *cut) {
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        const struct range positions = sequence_reference(&feed->sequence, cut->first, stack);
        cut->takes[stack] = range_count(positions) > 0
                                ? takes_filling(&feed->takes, stack, &cut->shape, cut->run, positions, 0)
                                : takes_latest(&feed->takes, stack, &cut->shape);
        takes_finish(&feed->takes, stack);
    }
    if (!cut->takes[STACK_FLATS] && !json_object_get(feed->settings, "white") &&
        !json_object_get(feed->settings, "values"))
        journal_note(&feed->journal, TROUBLE_NO_FLATS, 1,
                     "no flats came before scan '%s': see --sequence, --kind-key, --control and --white",
                     cut->delivery.name);
}

static void note_skipped_scans(struct feed *feed, struct run *run, int64_t first) {
    if (run->next_scan > 0 && feed->sequence.count == 1)
        journal_note(&feed->journal, TROUBLE_MISSING, first - run->next_scan,
                     "none of the frames %" PRId64 ":%" PRId64 " has come", run->origin + run->next_scan,
                     run->origin + first);
    run->next_scan = max64(run->next_scan, first + feed->options.projections);
}

static struct cut *open_cut(struct feed *feed, struct run *run, int64_t first, const struct frame *frame) {
    struct cut *cut = calloc(1, sizeof *cut + (size_t)feed->options.projections), **end = &feed->cuts;
    if (!cut)
        return NULL;
    *cut = (struct cut){.run = run->serial, .first = first, .shape = frame->shape, .opened_at = now_s()};
    pthread_mutex_init(&cut->delivery.mutex, NULL);
    if (!(cut->delivery.options = tomod_options_new()) || !set_angles(feed, cut)) {
        free_cut(cut);
        return NULL;
    }
    describe(feed, cut, frame, run->origin + first);
    choose_takes(feed, cut);
    cut->projection = sample_frame(frame, feed_no_data(feed, frame));
    cut->delivery.shape = (tomod_scan_shape){TOMOD_SCAN_SHAPE_INIT,
                                             .frames = feed->options.projections,
                                             .rows = cut->shape.rows,
                                             .columns = cut->shape.columns,
                                             .type = (tomod_type)cut->shape.pixel_type,
                                             .flats = cut->takes[STACK_FLATS] != NULL,
                                             .darks = cut->takes[STACK_DARKS] != NULL,
                                             .angles_rad = cut->angles_rad};
    if (feed->options.ring > 0 &&
        !(cut->rolling = rolling_join(feed, run->serial, cut->takes, &cut->delivery))) {
        free_cut(cut);
        return NULL;
    }
    note_skipped_scans(feed, run, first);
    int open = 0;
    for (; *end; end = &(*end)->next)
        open += !(*end)->closing;
    for (struct cut *old = feed->cuts; old && open >= MAX_OPEN_SCANS; old = old->next) {
        open -= !old->closing;
        close_cut(feed, old);
    }
    feed->scans_opened++;
    return *end = cut;
}

void cutter_take(struct feed *feed, struct run *run, const struct frame *frame) {
    const int64_t position = frame->number - run->origin, serial = run->serial;
    const int64_t first = sequence_locate(&feed->sequence, position).positions.first;
    const double angle_rad = feed->options.frame.angle_key[0]
                                 ? frame->angle_rad
                                 : dectris_angle_rad(start_of(feed, frame), frame->number);
    struct cut *cut = find_cut(feed, serial, first);
    struct error error;
    if (!feed->angles_rad && isnan(angle_rad)) {
        journal_note(&feed->journal, TROUBLE_BAD, 1,
                     "frame %" PRId64 " has no angle: see --angles and --angle-key", frame->number);
        return;
    }
    const bool enough = feed->scans_opened == feed->options.count;
    if (!cut && (enough || !(cut = open_cut(feed, run, first, frame)))) {
        journal_note(&feed->journal, TROUBLE_NOT_STORED, 1, "%s",
                     enough ? "they came after the last scan that --count allows" : "out of memory");
        return;
    }
    if (cut->shape.pixel_type != frame->shape.pixel_type) {
        journal_note(&feed->journal, TROUBLE_WRONG_SHAPE, 1, "frame %" PRId64 " is %s, unlike scan '%s'",
                     frame->number, frame->wire_type->name, cut->delivery.name);
        return;
    }
    run_set(run, position, RECORD_TAKEN);
    cut->arrived[position - first] = true;
    if (++cut->frames > 1)
        feed->interval_s = (now_s() - cut->opened_at) / (double)(cut->frames - 1);
    cut->users++;

    pthread_mutex_unlock(&feed->mutex);
    const double *angle = !feed->angles_rad ? &angle_rad
                          : cut->rolling    ? &cut->angles_rad[position - first]
                                            : NULL;
    const bool ok = delivery_send(&feed->outlet, delivery_of(cut), frame,
                                  cut->rolling ? position : position - first, angle, &error);
    pthread_mutex_lock(&feed->mutex);

    cut->users--;
    cut->fed_at = now_s();
    if (!ok) {
        journal_note(&feed->journal, TROUBLE_BAD, 1, "frame %" PRId64 ": %s", frame->number, error.text);
        cut->arrived[position - first] = false;
        cut->frames--;
        if ((run = runs_find(&feed->runs, serial)))
            run_set(run, position, cut->closing ? RECORD_CLOSED : RECORD_FREE);
    }
    if (cut->frames == 1 || cut->frames == feed->options.projections || cut->closing)
        pthread_cond_signal(&feed->scan_changed);
}

/* A counted take is waited for, but a few lost flats do not hold up the scan. */
static bool is_due(const struct feed *feed, const struct cut *cut, const struct take *take) {
    const int64_t wanted = take ? range_count(take->positions) : 0;
    return !take || take->frames >= wanted ||
           (take->positions.first < cut->first && 4 * take->frames >= 3 * wanted &&
            4 * cut->frames >= feed->options.projections);
}

static bool has_takes(const struct feed *feed, const struct cut *cut) {
    return is_due(feed, cut, cut->takes[STACK_FLATS]) && is_due(feed, cut, cut->takes[STACK_DARKS]);
}

static bool is_over(const struct feed *feed, const struct cut *cut) {
    const int64_t count = feed->options.projections;
    int64_t later_frames = 0;
    for (const struct cut *later = cut->next; later; later = later->next)
        later_frames += later->frames;
    if (cut->users > 0)
        return false;
    if ((cut->frames == count && has_takes(feed, cut)) || 2 * later_frames > count)
        return true;
    /* While lanes are at work, its frames may only be waiting in a queue. */
    const double quiet_s = fmin(now_s() - cut->fed_at, cut->next ? INFINITY : lanes_silence_s(feed));
    if (!isnan(feed->options.idle_s))
        return quiet_s > feed->options.idle_s;
    if (cut->next || (has_takes(feed, cut) && cut->arrived[count - 1] && 10 * cut->frames >= 9 * count))
        return quiet_s > STRAGGLER_S + STRAGGLER_INTERVALS * feed->interval_s;
    return quiet_s > (cut->frames == 1 && feed->interval_s == 0 ? FIRST_FRAME_IDLE_S : feed_idle_s(feed));
}

static void fall_back_on_earlier_takes(struct feed *feed, struct cut *cut) {
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        struct take *take = cut->takes[stack];
        if (!take || take->frames > 0)
            continue;
        cut->takes[stack] = takes_latest(&feed->takes, stack, &cut->shape);
        take_release(take);
        journal_note(&feed->journal, TROUBLE_NO_FLATS, 1, "none of the %s of scan '%s' came%s",
                     stack_names[stack], cut->delivery.name,
                     cut->takes[stack] ? ", so it has earlier ones" : "");
    }
}

static void send_means(struct feed *feed, struct cut *cut) {
    struct sieve *flats = cut->takes[STACK_FLATS] ? cut->takes[STACK_FLATS]->sieve : NULL,
                 *darks = cut->takes[STACK_DARKS] ? cut->takes[STACK_DARKS]->sieve : NULL;
    pthread_mutex_unlock(&feed->mutex);
    if (!cut->warnings)
        cut->warnings = sieves_judge(flats, darks, cut->projection, &feed->parsed_settings);
    delivery_send_means(&feed->outlet, delivery_of(cut), flats, darks, cut->warnings);
    pthread_mutex_lock(&feed->mutex);
}

static void note_missing(struct feed *feed, const struct cut *cut) {
    const int64_t count = feed->options.projections;
    char list[160] = "";
    size_t used = 0;
    for (int64_t first = 0, end; first < count && used < sizeof list; first = end + 1) {
        for (end = first; end < count && !cut->arrived[end];)
            end++;
        if (end > first)
            used += (size_t)snprintf(list + used, sizeof list - used, " %" PRId64 ":%" PRId64, first, end);
    }
    journal_note(&feed->journal, TROUBLE_MISSING, count - cut->frames, "scan '%s' lacks projections%s%s",
                 cut->delivery.name, list, used < sizeof list ? "" : "...");
}

static void end_cut(struct feed *feed, struct cut *cut) {
    pthread_mutex_unlock(&feed->mutex);
    const int64_t stored = cut->rolling ? atomic_exchange(&cut->rolling->delivery.sent, 0)
                                        : delivery_end(&feed->outlet, &cut->delivery);
    note_missing(feed, cut);
    if (!feed->options.quiet && !cut->rolling)
        feed->journal.say("scan '%s' has ended with %" PRId64 " of %" PRId64 " projections",
                          cut->delivery.name, stored, feed->options.projections);
    pthread_mutex_lock(&feed->mutex);
    struct cut **at = &feed->cuts;
    while (*at != cut)
        at = &(*at)->next;
    *at = cut->next;
    feed->scans_ended++;
    feed->frames_stored += stored;
    if (cut->rolling)
        cut->rolling->cuts--;
    free_cut(cut);
}

bool cutter_tend(struct feed *feed) {
    rolling_end_unused(feed, false);
    for (struct cut *cut = feed->cuts; cut; cut = cut->next) {
        if (!cut->closing && is_over(feed, cut))
            close_cut(feed, cut);
        const bool ending = cut->closing && cut->users == 0;
        if (ending)
            fall_back_on_earlier_takes(feed, cut);
        if (ending || has_takes(feed, cut))
            send_means(feed, cut);
        if (ending) {
            end_cut(feed, cut);
            return true;
        }
    }
    return false;
}
