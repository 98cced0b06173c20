/* The JSON header of a message: decoding, and the requests whose fields both ends must agree on. */
#pragma once

#include "proto/fields.h"
#include "proto/limits.h"

#define MAX_ID 9007199254740991.0 /* what every JSON reader holds exactly */

enum { SCAN_HELD, SCAN_STREAMED, SCAN_ROLLING }; /* users know the last as "ring" */
enum { CONTENT_PROJECTIONS, CONTENT_VOLUME };
enum { STACK_PROJECTIONS, STACK_FLATS, STACK_DARKS, STACK_COUNT };
enum { ORDER_PROJECTION, ORDER_SINOGRAM };

extern const char *const scan_kind_names[], *const content_names[], *const stack_names[],
                                                                        *const order_names[];

/* What a plan needs of each frame. The arrays are borrowed, and NULL where the scan has none, or none yet. */
struct motion {
    const double *angles_rad, *row_shifts, *poses;
};

struct scan_shape {
    int64_t frames, rows, columns, flats, darks;
    int pixel_type;
    double no_data; /* NaN if there is none */
    struct motion motion;
};

struct open_scan_request {
    struct scan_shape shape;
    char name[MAX_NAME_BYTES + 1], source[MAX_NAME_BYTES + 1], token[SESSION_TOKEN_LENGTH + 1];
    int kind, content;
    bool is_private;
    int64_t flats_from, window_rows;
    struct range kept_frames;
    double idle_s;
    json_t *angles_rad, *angles_deg, *settings, *metadata;
};
extern const struct field open_scan_fields[];

struct open_job_request {
    int64_t scan, mask_from, detector_columns;
    json_t *settings, *angles_rad, *angles_deg;
};
extern const struct field open_job_fields[];

/* A block of frames x rows x all columns. */
struct chunk_request {
    int64_t scan;
    int stack, order, pixel_type;
    int64_t first_frame, frames, first_row, rows;
    int64_t ring, offset; /* where the pixels are, if no frame follows */
    json_t *angles_rad, *angles_deg;
};
extern const struct field chunk_fields[];

/* Returns a new object, or NULL if the bytes are not one JSON object within the limits. */
json_t *message_decode(const void *bytes, size_t size, struct error *error);

/* The id of a header that cannot be decoded, so that its error finds its request: a new number, or NULL. */
json_t *message_salvage_id(const char *bytes, size_t size);

/* Random text that no other has. */
bool token_make(char token[SESSION_TOKEN_LENGTH + 1], struct error *error);

json_t *message_from_error(const char *type, const struct error *error);
void message_to_error(const json_t *message, struct error *error);

/* Absent or mistyped members read as 0 and "". */
int64_t message_integer(const json_t *message, const char *name);
const char *message_text(const json_t *message, const char *name);
bool message_is(const json_t *message, const char *type);

/* Whether frames may have this type. */
bool pixel_type_check(int type, struct error *error);
/* Checks that a chunk lies inside the scan and has a type that the scan takes. */
bool chunk_check(const struct chunk_request *chunk, const struct scan_shape *shape, int kind,
                 struct error *error);
int64_t chunk_bytes(const struct chunk_request *chunk, const struct scan_shape *shape);

/* Checks that an array has a number for each frame, none larger in size than `largest`. */
bool numbers_check(const json_t *numbers, const char *name, int64_t frames, double largest,
                   struct error *error);
/* Checks that at most one of the two arrays is given, and that it has `count` numbers. */
bool angles_check(const json_t *angles_rad, const json_t *angles_deg, int64_t count, struct error *error);
double angle_rad_at(const json_t *angles_rad, const json_t *angles_deg, int64_t index);
