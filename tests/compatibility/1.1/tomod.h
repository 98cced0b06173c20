/* libtomod: feeds scans to a tomod daemon and reads their slices. docs/c-api.md is the guide.
 *
 * Errors     A call that can fail returns a tomod_status and, unless `error` is NULL, a sentence.
 *            The library never prints or exits.
 * Time       No call waits without a limit. Where there is a timeout_ms, 0 means do not wait (the call then
 *            returns TOMOD_AGAIN), and a negative value means the client's timeout_s plus its reconnect_s.
 * Threads    Any call may be made from any thread, but nothing may be closed while another call uses it.
 *            A client does not survive fork().
 * Ownership  What a call returns through `out` is the caller's to close or free, and is NULL after a failure.
 *            Arguments are only read during the call.
 * Growth     A struct that the caller fills begins with its size: set it with the _INIT macro. */
#ifndef TOMOD_H
#define TOMOD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TOMOD_API __attribute__((visibility("default")))

typedef enum tomod_status {
    TOMOD_OK = 0,
    TOMOD_END = 1,           /* the job has no more slices */
    TOMOD_AGAIN = 2,         /* the call would have had to wait, and did nothing */
    TOMOD_TIMEOUT = 3,       /* the call may be made again */
    TOMOD_INVALID = 4,       /* an argument or a setting is wrong */
    TOMOD_UNSUPPORTED = 5,   /* the daemon or its devices cannot do that */
    TOMOD_NOT_FOUND = 6,     /* no such scan or job */
    TOMOD_STATE = 7,         /* not at this point: the scan has ended, say */
    TOMOD_LIMIT = 8,         /* a stated limit was passed */
    TOMOD_NO_MEMORY = 9,     /* here or in the daemon's pool */
    TOMOD_DENIED = 10,       /* this client may not do that */
    TOMOD_ABORTED = 11,      /* the scan was aborted or deleted */
    TOMOD_DEVICE = 12,       /* a device failed, or is missing */
    TOMOD_DISCONNECTED = 13, /* the daemon is out of reach: disconnect, connect anew and send again */
    TOMOD_SYSTEM = 14        /* any other failure */
} tomod_status;

typedef struct tomod_error {
    tomod_status code;
    char text[512];
} tomod_error;

typedef enum tomod_type {
    TOMOD_FLOAT32 = 0,
    TOMOD_FLOAT16 = 1, /* slices only */
    TOMOD_UINT16 = 2,
    TOMOD_UINT8 = 3,
    TOMOD_UINT32 = 4 /* frames only */
} tomod_type;

typedef struct tomod_options tomod_options;
typedef struct tomod_client tomod_client;
typedef struct tomod_scan tomod_scan;
typedef struct tomod_job tomod_job;
typedef struct tomod_view tomod_view;
typedef struct tomod_projector tomod_projector;
typedef struct tomod_gpu_memory tomod_gpu_memory;

TOMOD_API const char *tomod_version(void);
/* The code's name in the protocol, such as "no_memory". */
TOMOD_API const char *tomod_status_name(tomod_status status);
/* Frees text that the library returned. */
TOMOD_API void tomod_free(char *text);

/* ---- Options: values by name. They are checked by the call that takes them, where NULL means none. */

/* NULL if memory ran out. */
TOMOD_API tomod_options *tomod_options_new(void);
TOMOD_API void tomod_options_free(tomod_options *options);
/* The value is UTF-8, spelled as on the command line: "hann", "100:200", "0.65um". NULL unsets it. */
TOMOD_API tomod_status tomod_options_set(tomod_options *options, const char *name, const char *value);
TOMOD_API tomod_status tomod_options_set_number(tomod_options *options, const char *name, double value);

/* ---- Clients */

/* The endpoint is ipc://PATH or tcp://HOST:PORT. NULL means $TOMOD_SERVER, or else the system's daemon.
 * With the option reconnect_s, the client waits that long for a daemon that goes away later, and carries on.
 * What the daemon has not kept then fails with TOMOD_ABORTED. */
TOMOD_API tomod_status tomod_connect(tomod_client **out, const char *endpoint, const tomod_options *options,
                                     tomod_error *error);
/* Also closes all of the client's handles. Like every close call, it accepts NULL. */
TOMOD_API void tomod_disconnect(tomod_client *client);

/* The daemon's devices, scans, jobs and memory, as JSON. */
TOMOD_API tomod_status tomod_get_status(tomod_client *client, char **out_json, tomod_error *error);

/* For the caller's own event loop: an eventfd that becomes readable when a call that returned TOMOD_AGAIN
 * might now succeed. Read 8 bytes from it, then make those calls until they return TOMOD_AGAIN again.
 * Ask for it once, outside the loop: asking makes it readable. */
TOMOD_API int tomod_event_fd(tomod_client *client);

/* ---- Scans */

typedef struct tomod_scan_shape {
    size_t size;
    int64_t frames, rows, columns; /* of the projections */
    tomod_type type;               /* of the projections */
    int64_t flats, darks;          /* how many frames of each will be sent */
    const double *angles_rad;      /* one for each frame, or NULL if the chunks carry them */
    const double *poses; /* in their place, twelve numbers for each frame: see docs/trajectories.md */
} tomod_scan_shape;
#define TOMOD_SCAN_SHAPE_INIT .size = sizeof(tomod_scan_shape)

/* The options are the scan's own (name, source, kind, content, private, no_data, flats_from, window_rows,
 * kept_frames, idle_s, and metadata as JSON), and any settings, as defaults for its jobs. With content
 * "volume" it holds voxels, to project or to mask with, and has no angles, flats or darks. Its rows are the
 * slices and its frames their lines, so a chunk in sinogram order is [slice][row][column]. */
TOMOD_API tomod_status tomod_scan_open(tomod_scan **out, tomod_client *client, const tomod_scan_shape *shape,
                                       const tomod_options *options, tomod_error *error);
/* A scan that any client opened: by id, or if id is 0 the newest with that name, or if name is NULL too the
 * newest of all. Only a streamed scan's opener waits for its window: a chunk that another handle sends
 * beyond it is refused. */
TOMOD_API tomod_status tomod_scan_find(tomod_scan **out, tomod_client *client, int64_t id, const char *name,
                                       tomod_error *error);
/* The newest scan that was opened with this `source`, for a sender that has restarted. If the scan is open,
 * this client becomes its opener. tomod_scan_describe says which frames it has. TOMOD_NOT_FOUND if the source
 * is new to the daemon. */
TOMOD_API tomod_status tomod_scan_resume(tomod_scan **out, tomod_client *client, const char *source,
                                         tomod_error *error);
/* What the daemon said of the scan when the handle was made, as JSON: see docs/protocol.md. */
TOMOD_API tomod_status tomod_scan_describe(const tomod_scan *scan, char **out_json, tomod_error *error);
/* Waits for chunks on their way, and frees the handle. The scan stays in the daemon as it is. */
TOMOD_API void tomod_scan_close(tomod_scan *scan);

TOMOD_API int64_t tomod_scan_id(const tomod_scan *scan);
TOMOD_API const char *tomod_scan_name(const tomod_scan *scan);
/* Lives as long as the handle, like the name. Its angles_rad and poses are NULL. */
TOMOD_API const tomod_scan_shape *tomod_scan_get_shape(const tomod_scan *scan);
/* How many rows the daemon keeps at once: all of them, unless the scan is streamed. */
TOMOD_API int64_t tomod_scan_window_rows(const tomod_scan *scan);

typedef enum tomod_stack { TOMOD_PROJECTIONS = 0, TOMOD_FLATS = 1, TOMOD_DARKS = 2 } tomod_stack;
typedef enum tomod_order {
    TOMOD_PROJECTION_ORDER = 0, /* [frame][row][column] */
    TOMOD_SINOGRAM_ORDER = 1    /* [row][frame][column] */
} tomod_order;

/* A block of frames x rows x all columns. */
typedef struct tomod_chunk {
    size_t size;
    tomod_stack stack;
    tomod_order order;
    tomod_type type;
    int64_t first_frame, frames, first_row, rows;
    const double *angles_rad; /* one for each frame, or NULL */
} tomod_chunk;
#define TOMOD_CHUNK_INIT .size = sizeof(tomod_chunk)

/* Copies the pixels, so the buffer is the caller's again on return. stride_bytes leads from one line of
 * columns to the next; 0 means that they touch. The chunk may have any size if the call may wait, and after
 * TOMOD_TIMEOUT it may be sent again, whole. With timeout_ms 0 it is taken whole or not at all, and must fit
 * the input ring. Success means that it is on its way: a refusal by the daemon fails a later call on the
 * scan. */
TOMOD_API tomod_status tomod_scan_send(tomod_scan *scan, const tomod_chunk *chunk, const void *pixels,
                                       size_t stride_bytes, int timeout_ms, tomod_error *error);

/* Sending without that copy: lends the caller space in the input ring, to fill with touching lines and then
 * hand back with exactly one of tomod_scan_commit and tomod_scan_discard. */
TOMOD_API tomod_status tomod_scan_reserve(tomod_scan *scan, const tomod_chunk *chunk, void **out_pixels,
                                          int timeout_ms, tomod_error *error);
TOMOD_API tomod_status tomod_scan_commit(tomod_scan *scan, void *pixels, tomod_error *error);
TOMOD_API void tomod_scan_discard(tomod_scan *scan, void *pixels);

/* Waits until the daemon has stored every chunk that was sent. */
TOMOD_API tomod_status tomod_scan_flush(tomod_scan *scan, int timeout_ms, tomod_error *error);
/* Flushes, then ends the scan. Frames that were not sent count as missing. */
TOMOD_API tomod_status tomod_scan_end(tomod_scan *scan, int timeout_ms, tomod_error *error);
/* Replaces the angles of all the frames. No job may be running on the scan. */
TOMOD_API tomod_status tomod_scan_set_angles(tomod_scan *scan, const double *angles_rad, tomod_error *error);
/* Likewise says by how many columns the axis lies beyond the centre in each frame. */
TOMOD_API tomod_status tomod_scan_set_shifts(tomod_scan *scan, const double *shifts_columns,
                                             tomod_error *error);
/* Likewise, and by how many rows each frame's picture lies beyond its place. No job may be open on the scan.
 */
TOMOD_API tomod_status tomod_scan_set_shifts_2d(tomod_scan *scan, const double *shifts_columns,
                                                const double *shifts_rows, tomod_error *error);
/* Adds a warning to the reports of the scan's jobs. `code` is for programs, and `text` for people. */
TOMOD_API tomod_status tomod_scan_warn(tomod_scan *scan, const char *code, const char *text,
                                       tomod_error *error);
/* Both fail the scan's unfinished jobs, and free its memory. `reason` may be NULL. */
TOMOD_API tomod_status tomod_scan_abort(tomod_scan *scan, const char *reason, tomod_error *error);
TOMOD_API tomod_status tomod_scan_delete(tomod_scan *scan, tomod_error *error);

/* Overrides these settings in all scans that the source opens from now on. Each call replaces the last one's,
 * so NULL ends it. */
TOMOD_API tomod_status tomod_source_tune(tomod_client *client, const char *source,
                                         const tomod_options *settings, tomod_error *error);

/* ---- Watching for scans */

/* From now on the daemon keeps every held scan for this client, however far it lags: those that are open,
 * those to come and, with `existing`, those that have ended. If they fill the pool, new scans are refused. */
TOMOD_API tomod_status tomod_watch(tomod_client *client, int existing, tomod_error *error);
/* Likewise, under a name that outlasts the client, and a daemon that has state. Whoever watches under that
 * name next takes over all scans that were not closed. Meanwhile they are evicted if the space is needed. */
TOMOD_API tomod_status tomod_watch_as(tomod_client *client, const char *name, int existing,
                                      tomod_error *error);
/* Has the daemon forget that name, and keep no more scans for it. */
TOMOD_API tomod_status tomod_unwatch(tomod_client *client, const char *name, tomod_error *error);
/* The oldest of them that has ended or was aborted, once each. Closing the handle lets the scan be evicted.
 */
TOMOD_API tomod_status tomod_watch_next(tomod_scan **out, tomod_client *client, int timeout_ms,
                                        tomod_error *error);
/* Closing this handle will leave the scan for whoever watches under the same name next. */
TOMOD_API void tomod_scan_keep(tomod_scan *scan);

/* ---- Jobs */

/* Asks for slices of the scan, which may still be empty. docs/settings.md lists the settings.
 * The job does not need the scan's handle afterwards.
 * The option mask_from is the id of a held, ended uint8 volume, with the slices' height and width and either
 * one slice or as many as the job. Voxels are zero where it is. */
TOMOD_API tomod_status tomod_job_open(tomod_job **out, tomod_scan *scan, const tomod_options *settings,
                                      tomod_error *error);
/* Forward projection of a volume in a parallel beam. Each of the job's slices is a sinogram, with a line for
 * each angle. The options are detector_columns and the settings that docs/iterative.md lists. */
TOMOD_API tomod_status tomod_job_open_projection(tomod_job **out, tomod_scan *volume, int64_t frames,
                                                 const double *angles_rad, const tomod_options *options,
                                                 tomod_error *error);
/* Cancels what is left of the job. Its slices that were not released are gone too. */
TOMOD_API void tomod_job_close(tomod_job *job);

typedef struct tomod_job_input {
    int64_t first_frame, frames, first_row, rows;
    int64_t rows_per_slice;      /* a streamed scan's window keeps this many for the first unread slice */
    int64_t first_slice, slices; /* that it makes of them */
} tomod_job_input;

/* The part of the scan that the job reads: the rest need not be sent. It lives as long as the job. */
TOMOD_API const tomod_job_input *tomod_job_get_input(const tomod_job *job);

typedef struct tomod_job_info {
    int64_t first_slice, slices, width, height;
    tomod_type type;
    double center; /* the one in use */
} tomod_job_info;

/* Waits until the job has started, which takes its first rows and its centre. *out lives as long as the job.
 */
TOMOD_API tomod_status tomod_job_get_info(tomod_job *job, const tomod_job_info **out, int timeout_ms,
                                          tomod_error *error);
/* JSON with every setting used. After TOMOD_END it also has the totals and the warnings. */
TOMOD_API tomod_status tomod_job_get_report(tomod_job *job, char **out_json, tomod_error *error);

typedef struct tomod_job_progress {
    size_t size;
    double done; /* the share of its work, from 0 to 1 */
    /* Of the slab that an iterative method last reported on; 0, 0 and NaN before that, and for other jobs. */
    int64_t iteration, iterations;
    double residual; /* relative to the measured attenuation */
} tomod_job_progress;
#define TOMOD_JOB_PROGRESS_INIT .size = sizeof(tomod_job_progress)

/* Never waits. */
TOMOD_API void tomod_job_get_progress(tomod_job *job, tomod_job_progress *progress);

typedef struct tomod_slice {
    int64_t index; /* in a parallel beam, the detector row */
    int64_t width, height;
    tomod_type type;
    const void *pixels; /* [row][column], touching */
    int64_t missing_frames, repaired_pixels;
    const char *device, *kernel;
} tomod_slice;

/* Lends the next finished slice until tomod_job_release. Each comes once, in any order. The daemon makes only
 * as many as there is room for, so release each soon. Returns TOMOD_END after the last. */
TOMOD_API tomod_status tomod_job_read(tomod_job *job, const tomod_slice **out, int timeout_ms,
                                      tomod_error *error);
TOMOD_API void tomod_job_release(tomod_job *job, const tomod_slice *slice);

/* ---- Projectors: from volumes to projections, and the exact transpose */

typedef struct tomod_projector_shape {
    size_t size;
    int64_t slices, height, width; /* of a volume, which is float32 as [slice][row][column] */
    int64_t frames, rows, columns; /* of its projections, float32 as [frame][row][column] */
    const double *angles_rad;      /* one for each frame */
    const double *poses;           /* or else twelve numbers for each */
} tomod_projector_shape;
#define TOMOD_PROJECTOR_SHAPE_INIT .size = sizeof(tomod_projector_shape)

typedef enum tomod_direction { TOMOD_FORWARD = 0, TOMOD_ADJOINT = 1 } tomod_direction;

/* docs/projector.md lists the settings. */
TOMOD_API tomod_status tomod_projector_open(tomod_projector **out, tomod_client *client,
                                            const tomod_projector_shape *shape, const tomod_options *settings,
                                            tomod_error *error);
/* Cancels a call that has not ended. */
TOMOD_API void tomod_projector_close(tomod_projector *projector);
/* Begins a call on `count` arrays that follow each other, and copies them. A projector takes one call at a
 * time, which lasts until tomod_projector_finish has returned anything but TOMOD_TIMEOUT or TOMOD_AGAIN. */
TOMOD_API tomod_status tomod_projector_start(tomod_projector *projector, tomod_direction direction,
                                             int64_t count, const float *input, tomod_error *error);
/* Waits for the call, and copies its result. `output` may be NULL. Values that are not finite are
 * TOMOD_INVALID. */
TOMOD_API tomod_status tomod_projector_finish(tomod_projector *projector, float *output, int timeout_ms,
                                              tomod_error *error);

/* ---- Memory on a GPU. The caller's own work on it must have ended before the daemon's begins. */

/* Shares memory from CUDA's cuMemCreate, by the descriptor from cuMemExportToShareableHandle, which stays the
 * caller's. `gpu` is the UUID as nvidia-smi spells it. TOMOD_UNSUPPORTED if the daemon is on another machine,
 * or does not use that GPU. A client may share 16 at a time. */
TOMOD_API tomod_status tomod_gpu_memory_share(tomod_gpu_memory **out, tomod_client *client, int fd,
                                              int64_t bytes, const char *gpu, tomod_error *error);
TOMOD_API void tomod_gpu_memory_close(tomod_gpu_memory *memory);
/* As tomod_projector_start, but nothing is copied. Each array begins where its memory does. */
TOMOD_API tomod_status tomod_projector_start_on_gpu(tomod_projector *projector, tomod_direction direction,
                                                    int64_t count, tomod_gpu_memory *input,
                                                    tomod_gpu_memory *output, tomod_error *error);
/* A job that was opened with the option on_gpu makes nothing until it has this place for its whole volume,
 * whose size tomod_job_get_info tells. Its slices must still be read and released, but have no pixels. */
TOMOD_API tomod_status tomod_job_place(tomod_job *job, tomod_gpu_memory *volume, tomod_error *error);

/* ---- Views: one plane of a running scan, drawn again as frames arrive */

/* Scan 0 follows the newest held or ring scan that has a whole frame, and waits for one if there is none.
 * The options are the view's own (docs/views.md), and any settings, which override each scan's. */
TOMOD_API tomod_status tomod_view_open(tomod_view **out, tomod_client *client, int64_t scan_id,
                                       const tomod_options *options, tomod_error *error);
/* Changes the options that are named, and keeps the rest. Each success raises the view's revision by one. */
TOMOD_API tomod_status tomod_view_change(tomod_view *view, const tomod_options *options, tomod_error *error);
/* Its pictures that were not released are gone too. */
TOMOD_API void tomod_view_close(tomod_view *view);

typedef struct tomod_picture {
    int64_t width, height;
    const float *pixels; /* [row][column], touching */
    int64_t revision;    /* of the options that it was drawn with; 0 is those of tomod_view_open */
    int64_t scan;
    int64_t frames, first_frame, last_frame; /* it shows that many frames, from among these */
    double center;
    const char *json; /* all of that, its plane, and every setting used */
} tomod_picture;

/* Lends the newest picture that has not been read, until tomod_view_release. Older ones are dropped.
 * If the scan cannot be drawn, one call fails with the reason, and the view carries on with the next change
 * or scan. */
TOMOD_API tomod_status tomod_view_read(tomod_view *view, const tomod_picture **out, int timeout_ms,
                                       tomod_error *error);
TOMOD_API void tomod_view_release(tomod_view *view, const tomod_picture *picture);

#ifdef __cplusplus
}
#endif

#endif
