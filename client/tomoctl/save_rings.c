#include "client/tomoctl/save_rings.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/formats/record.h"
#include "client/recon/windows.h"

#define IDLE_LOOK_S 0.5
/* Frames may overtake each other, so a window waits this long for its last ones, or for a quarter of the
 * next. */
#define STRAGGLER_S 0.2

struct ring {
    struct ring *next;
    struct saved_scan named; /* with the next window's number */
    struct series series;
    json_t *values;
    bool is_settled; /* the values have the centre and the range */
    double whole_at; /* when the next window's last frame was first seen, or 0 */
};

static void drop_ring(struct ring **at) {
    struct ring *ring = *at;
    *at = ring->next;
    json_decref(ring->values);
    free(ring);
}

void ring_saver_forget(struct ring_saver *saver) {
    while (saver->rings)
        drop_ring(&saver->rings);
    saver->newest = 0;
}

static int64_t oldest_window(const struct ring *ring, const json_t *described) {
    return divide_up(max64(0, message_integer(described, "end_frame") - message_integer(described, "frames")),
                     ring->series.step);
}

static bool is_open(const json_t *described) {
    return strcmp(message_text(described, "state"), "open") == 0;
}

/* So that all the windows match. */
static void follow(struct ring *ring, const json_t *record) {
    if (ring->is_settled || !record)
        return;
    windows_follow(ring->values, record);
    voxel_form_store((struct voxel_form){volume_in(record).pixel_type, record_range(record)}, ring->values);
    ring->is_settled = true;
}

/* An earlier save may have begun this ring. Returns the number after its last window, or -1. */
static int64_t take_up(const struct ring_saver *saver, struct ring *ring, int64_t oldest) {
    char path[PATH_MAX];
    struct saved_scan named = ring->named;
    json_t *record = NULL;
    for (named.window = oldest;
         named.window >= 0 && !(record = pattern_find_output(&saver->output->pattern, &named, path));)
        named.window--;
    follow(ring, record);
    json_decref(record);
    return record ? named.window + 1 : -1;
}

static bool plan_ring(const struct ring_saver *saver, struct ring *ring, tomod_client *client,
                      const json_t *described, struct error *error) {
    struct settings settings;
    tomod_scan *scan = NULL;
    const bool ok = LIBRARY(tomod_scan_find, &scan, client, ring->named.id, NULL) &&
                    recon_settings_of(scan, saver->values, &settings, error);
    tomod_scan_close(scan);
    if (ok && !series_is_wanted(&settings))
        return fail(error, STATUS_INVALID,
                    "it is a ring, which keeps only its newest frames, for views. To save volumes, "
                    "give --series, or feed scans of a fixed number of projections");
    return ok && series_parse(&ring->series, settings.series, error) &&
           (ring->series.length <= message_integer(described, "frames") ||
            fail(error, STATUS_INVALID,
                 "its ring has %" PRId64 " frames, which is less than a window of the series",
                 message_integer(described, "frames")));
}

static void add_ring(struct ring_saver *saver, tomod_client *client, const json_t *described) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    struct ring *ring = calloc(1, sizeof *ring), **at = &saver->rings;
    saver->newest = message_integer(described, "scan");
    while (*at)
        at = &(*at)->next;
    if ((*at = ring)) {
        *ring = (struct ring){.named.id = saver->newest, .values = json_copy(saver->values)};
        snprintf(ring->named.name, sizeof ring->named.name, "%s", message_text(described, "name"));
        snprintf(ring->named.token, sizeof ring->named.token, "%s", message_text(described, "token"));
    }
    if (!ring || !plan_ring(saver, ring, client, described, &error)) {
        say("warning: nothing is written for scan %" PRId64 " '%s': %s", saver->newest,
            message_text(described, "name"), error.text);
        if (ring)
            drop_ring(at);
        return;
    }
    const int64_t oldest = oldest_window(ring, described), next = take_up(saver, ring, oldest);
    /* What a ring had lost before the first save began is no loss of that save's. */
    ring->named.window = next >= 0 ? next : saver->has_looked ? 0 : oldest;
    if (next < 0 && !saver->has_looked && !is_open(described) && !saver->takes_ended)
        drop_ring(at);
}

static void count_failure(struct ring_saver *saver, const struct ring *ring, int64_t count,
                          const char *reason) {
    const struct saved_scan *named = &ring->named;
    say("scan %" PRId64 " '%s': %" PRId64 " window%s not saved, from number %" PRId64 ": %s", named->id,
        named->name, count, count > 1 ? "s are" : " is", named->window, reason);
    save_output_note_failure(saver->output, named, reason);
    saver->failed += count;
}

static bool is_due(struct ring *ring, const json_t *described) {
    const int64_t beyond =
        message_integer(described, "end_frame") - series_window(&ring->series, ring->named.window).end;
    const int64_t spare = message_integer(described, "frames") - ring->series.length;
    ring->whole_at = beyond < 0 ? 0 : ring->whole_at > 0 ? ring->whole_at : now_s();
    return beyond >= 0 && (!is_open(described) || 4 * beyond >= min64(spare, ring->series.length) ||
                           now_s() > ring->whole_at + STRAGGLER_S);
}

static bool write_window(struct ring_saver *saver, struct ring *ring, tomod_client *client,
                         struct error *error) {
    json_t *record;
    struct error failure;
    windows_choose(ring->values, series_window(&ring->series, ring->named.window));
    const enum outcome outcome =
        save_output_write(saver->output, &ring->named, client, ring->values, true, &record, &failure);
    follow(ring, record);
    json_decref(record);
    saver->saved += outcome == WRITTEN;
    if (!record && (failure.status == STATUS_DISCONNECTED || !command_goes_on(&(struct error){0}))) {
        *error = failure;
        return failure.status != STATUS_DISCONNECTED;
    }
    if (!record)
        count_failure(saver, ring, 1, failure.text);
    ring->named.window++;
    ring->whole_at = 0;
    return true;
}

static const json_t *find_scan(const json_t *scans, int64_t id) {
    for (size_t i = 0; i < json_array_size(scans); i++)
        if (message_integer(json_array_get(scans, i), "scan") == id)
            return json_array_get(scans, i);
    return NULL;
}

/* The first ring with a window to write, or NULL. Drops those that have none to come. */
static struct ring *find_due(struct ring_saver *saver, const json_t *scans) {
    for (struct ring **at = &saver->rings, *ring; (ring = *at);) {
        const json_t *described = find_scan(scans, ring->named.id);
        const int64_t lost =
            described ? oldest_window(ring, described) - ring->named.window : ring->whole_at > 0;
        if (lost > 0) {
            count_failure(saver, ring, lost, "the ring had moved on: make it longer, or the volumes smaller");
            ring->named.window += lost;
        }
        if (described && is_due(ring, described))
            return ring;
        if (described && is_open(described))
            at = &ring->next;
        else
            drop_ring(at);
    }
    return NULL;
}

bool ring_saver_turn(struct ring_saver *saver, tomod_client *client, bool *is_busy, struct error *error) {
    *is_busy = false;
    if (!saver->rings && now_s() < saver->look_at)
        return true;
    saver->look_at = now_s() + IDLE_LOOK_S;
    json_t *status = library_status(client, error);
    if (!status)
        return false;
    const json_t *scans = json_object_get(status, "scans");
    for (size_t i = 0; i < json_array_size(scans); i++) {
        const json_t *scan = json_array_get(scans, i);
        if (message_integer(scan, "scan") > saver->newest &&
            strcmp(message_text(scan, "kind"), scan_kind_names[SCAN_ROLLING]) == 0)
            add_ring(saver, client, scan);
    }
    saver->has_looked = true;
    struct ring *ring = find_due(saver, scans);
    json_decref(status);
    *is_busy = ring;
    return !ring || write_window(saver, ring, client, error);
}
