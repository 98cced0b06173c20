/* Live views: planes through running scans, drawn again and again. They bypass the scheduler. One device
 * draws them all, a picture at a time and in turn, and a live view gets its next picture when its reader
 * asks. A live view does not hold its scan, which may give way under it. */
#pragma once

#include "daemon/jobs/slice_memory.h"
#include "daemon/scans/scan.h"

enum { SPAN_ALL, SPAN_HALF_TURN };

struct live_options {
    int plane, span;
    double position, tilt_deg, turn_deg, max_rate_hz;
    int64_t max_size;
};
extern const struct field live_option_fields[];

/* What a set of filtered frames is made from, and how. Live views that agree in it share the set. */
struct frame_set {
    int64_t id;
    json_t *key;          /* the scan, the state of its flats, and the settings but for the centre */
    struct recipe recipe; /* binned to fit, and wider than the picture by `margin` all round */
    double margin;        /* how far the centre may move, in detector columns */
};

/* Whenever any of this changes, there is a new picture. */
struct live_subject {
    int64_t revision, scan, whole_frames, scan_revision;
    double center;
    bool center_is_provisional;
};

/* What the reader has offered for its next picture. */
struct picture_room {
    int64_t ring, offset, bytes;
};

struct live_view {
    struct live_view *next;
    int64_t id, scan_id;   /* scan 0 follows the newest */
    struct client *reader; /* NULL once it is closed and only waiting to be freed */
    struct live_options options;
    json_t *settings;
    int64_t revision, band_bytes;
    struct picture_room room;

    struct frame_set frames;
    struct live_subject drawn;
    bool behind, awaits_read;
    struct error failure; /* if set, it rests until its options change or another scan comes */
    double due_at;
    int strikes;
    int64_t center_job, center_scan, center_revision; /* the job that finds a scan's centre for it */

    json_t *header;    /* of the picture that is being drawn */
    struct ring *ring; /* has that picture at `offset`; or else it has a place */
    int64_t offset;
    struct slice_place place;
    atomic_int borrowers;
};

void live_close(struct live_view *live);
void live_advance(struct server *server);
/* The drawing device's answer, or its loss. */
void live_take_picture(struct server *server, const struct report *report);
void live_lose_device(struct server *server, int device);
/* Whether slabs must wait, since the picture that is being drawn may be what killed a worker. */
bool live_is_suspect(const struct server *server);
/* Whether a live view waits only for time to pass. */
bool live_is_waiting(const struct server *server);

/* live_plan.c. Works out the picture of live view->drawn: fills the order, and makes live view->header. */
bool live_plan(struct server *server, struct live_view *live, const struct scan *scan, struct order *order,
               struct error *error);
bool live_settings(const struct live_view *live, const struct scan *scan, struct settings *settings,
                   struct error *error);
/* Fills in what is on auto, with what a job has found. False if something is only provisional. */
bool live_take_findings(const struct server *server, const struct scan *scan, struct settings *settings);
