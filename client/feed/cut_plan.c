#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/feed/cut.h"
#include "client/feed/memo.h"
#include "client/feed/name.h"
#include "client/feed/rolling.h"

/* The feed ends its own scans. */
#define DAEMON_IDLE_S 1e7

struct delivery *cut_delivery(struct cut *cut) {
    return cut->rolling ? &cut->rolling->delivery : &cut->delivery;
}

json_t *feed_start_of(const struct feed *feed, const struct frame *frame) {
    return frame->series == message_integer(feed->start, "series_id") ? feed->start : NULL;
}

void cut_free(struct cut *cut) {
    take_release(cut->takes[STACK_FLATS]);
    take_release(cut->takes[STACK_DARKS]);
    delivery_free(&cut->delivery);
    free(cut->projection);
    free(cut->angles_rad);
    free(cut->arrived);
    free(cut);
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

struct cut *cut_new(const struct feed *feed, const struct run *run, int64_t first) {
    const size_t count = (size_t)feed->options.projections;
    struct cut *cut = malloc(sizeof *cut);
    if (!cut)
        return NULL;
    *cut = (struct cut){.run = run->serial,
                        .first = first,
                        .opened_at = now_s(),
                        .fed_at = now_s(),
                        .restart_at = -1,
                        .arrived = calloc(count, sizeof(bool))};
    if (delivery_init(&cut->delivery, count) && cut->arrived && set_angles(feed, cut))
        return cut;
    cut_free(cut);
    return NULL;
}

static void describe(struct feed *feed, struct cut *cut, const struct verdict *verdict,
                     const struct frame *frame) {
    tomod_options *options = cut->delivery.options;
    const char *name;
    json_t *value, *header = json_copy(frame->header);
    json_object_foreach(feed->settings, name, value)
        tomod_options_set(options, name, json_string_value(value));
    json_object_update_missing(header, feed_start_of(feed, frame));
    name_make(cut->delivery.name, feed->options.name, ++feed->last_number, header);
    tomod_options_set(options, "name", cut->delivery.name);
    tomod_options_set(options, "source", feed->options.source);
    tomod_options_set_number(options, "idle_s", DAEMON_IDLE_S);
    const double no_data = feed_no_data(feed, frame);
    if (!isnan(no_data))
        tomod_options_set_number(options, "no_data", no_data);

    /* A header that the daemon would refuse must not cost the scan. */
    json_t *metadata =
        json_pack("{sI so so}", "first_frame", (json_int_t)verdict->run->origin + cut->first, "header",
                  header, "feed", memo_write(feed, verdict, cut->first, cut->skipped));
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

bool cut_plan(struct feed *feed, struct cut *cut, const struct verdict *verdict, const struct frame *frame) {
    cut->shape = frame->shape;
    describe(feed, cut, verdict, frame);
    cut->projection = sample_frame(frame, feed_no_data(feed, frame));
    cut_choose_takes(feed, cut);
    struct error error;
    if (!feed_settings_suit(feed, cut->shape.rows, cut->shape.columns, &error))
        journal_note(&feed->journal, TROUBLE_BAD_SETTINGS, 1, "scan '%s': %s", cut->delivery.name,
                     error.text);
    cut->delivery.shape = (tomod_scan_shape){TOMOD_SCAN_SHAPE_INIT,
                                             .frames = feed->options.projections,
                                             .rows = cut->shape.rows,
                                             .columns = cut->shape.columns,
                                             .type = (tomod_type)cut->shape.pixel_type,
                                             .flats = cut->takes[STACK_FLATS] != NULL,
                                             .darks = cut->takes[STACK_DARKS] != NULL,
                                             .angles_rad = feed->motion.poses ? NULL : cut->angles_rad,
                                             .poses = feed->motion.poses};
    return feed->options.ring < 0 ||
           (cut->rolling = rolling_join(feed, cut->run, cut->takes, &cut->delivery));
}
