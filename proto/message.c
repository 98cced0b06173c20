#include "proto/message.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>

#include "proto/pixels.h"

const char *const scan_kind_names[] = {"held", "streamed", "ring", NULL};
const char *const content_names[] = {"projections", "volume", NULL};
const char *const stack_names[] = {"projections", "flats", "darks", NULL};
const char *const order_names[] = {"projection", "sinogram", NULL};

#define AT(member) offsetof(struct open_scan_request, member)
const struct field open_scan_fields[] = {
    {"frames", FIELD_INTEGER, AT(shape.frames), NULL, .min = 1, .max = MAX_FRAMES},
    {"rows", FIELD_INTEGER, AT(shape.rows), NULL, .min = 1, .max = MAX_ROWS},
    {"columns", FIELD_INTEGER, AT(shape.columns), NULL, .min = 1, .max = MAX_COLUMNS},
    {"pixel_type", FIELD_CHOICE, AT(shape.pixel_type), NULL, .choices = pixel_type_names},
    {"flats", FIELD_INTEGER, AT(shape.flats), "0", .max = MAX_FLATS},
    {"darks", FIELD_INTEGER, AT(shape.darks), "0", .max = MAX_FLATS},
    {"no_data", FIELD_REAL, AT(shape.no_data), "none", .min = -3.4e38, .max = 3.4e38},
    {"name", FIELD_TEXT, AT(name), "", .max = MAX_NAME_BYTES},
    {"source", FIELD_TEXT, AT(source), "", .max = MAX_NAME_BYTES},
    {"token", FIELD_TEXT, AT(token), "", .max = SESSION_TOKEN_LENGTH},
    {"kind", FIELD_CHOICE, AT(kind), "held", .choices = scan_kind_names},
    {"content", FIELD_CHOICE, AT(content), "projections", .choices = content_names},
    {"private", FIELD_BOOL, AT(is_private), .fallback = "false"},
    {"flats_from", FIELD_INTEGER, AT(flats_from), "none", .min = 1, .max = MAX_ID},
    {"window_rows", FIELD_INTEGER, AT(window_rows), "auto", .min = 1, .max = MAX_ROWS},
    {"kept_frames", FIELD_RANGE, AT(kept_frames), "all", .max = MAX_FRAMES},
    {"idle_s", FIELD_REAL, AT(idle_s), "auto", .min = 0.01, .max = 1e7},
    {"angles_rad", FIELD_ARRAY, AT(angles_rad), .fallback = "none"},
    {"angles_deg", FIELD_ARRAY, AT(angles_deg), .fallback = "none"},
    {"settings", FIELD_OBJECT, AT(settings), .fallback = "none"},
    {"metadata", FIELD_OBJECT, AT(metadata), .fallback = "none"},
    {0},
};
#undef AT

#define AT(member) offsetof(struct open_job_request, member)
const struct field open_job_fields[] = {
    {"scan", FIELD_INTEGER, AT(scan), NULL, .min = 1, .max = MAX_ID},
    {"settings", FIELD_OBJECT, AT(settings), .fallback = "none"},
    {"mask_from", FIELD_INTEGER, AT(mask_from), "none", .min = 1, .max = MAX_ID},
    {"detector_columns", FIELD_INTEGER, AT(detector_columns), "auto", .min = 1, .max = MAX_COLUMNS},
    {"angles_rad", FIELD_ARRAY, AT(angles_rad), .fallback = "none"},
    {"angles_deg", FIELD_ARRAY, AT(angles_deg), .fallback = "none"},
    {0},
};
#undef AT

#define AT(member) offsetof(struct chunk_request, member)
const struct field chunk_fields[] = {
    {"scan", FIELD_INTEGER, AT(scan), NULL, .min = 1, .max = MAX_ID},
    {"stack", FIELD_CHOICE, AT(stack), "projections", .choices = stack_names},
    {"order", FIELD_CHOICE, AT(order), "projection", .choices = order_names},
    {"pixel_type", FIELD_CHOICE, AT(pixel_type), NULL, .choices = pixel_type_names},
    {"first_frame", FIELD_INTEGER, AT(first_frame), "0", .max = MAX_ID},
    {"frames", FIELD_INTEGER, AT(frames), NULL, .min = 1, .max = MAX_FRAMES},
    {"first_row", FIELD_INTEGER, AT(first_row), "0", .max = MAX_ROWS},
    {"rows", FIELD_INTEGER, AT(rows), NULL, .min = 1, .max = MAX_ROWS},
    {"ring", FIELD_INTEGER, AT(ring), "none", .min = 1, .max = MAX_ID},
    {"offset", FIELD_INTEGER, AT(offset), "0", .max = MAX_ID},
    {"angles_rad", FIELD_ARRAY, AT(angles_rad), .fallback = "none"},
    {"angles_deg", FIELD_ARRAY, AT(angles_deg), .fallback = "none"},
    {0},
};
#undef AT

static bool is_deeper_than(json_t *value, int depth) { // NOLINT(misc-no-recursion): bounded by depth
    if (!json_is_object(value) && !json_is_array(value))
        return false;
    if (depth == 0)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (is_deeper_than(json_array_get(value, i), depth - 1))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (is_deeper_than(json_object_iter_value(at), depth - 1))
            return true;
    return false;
}

json_t *message_decode(const void *bytes, size_t size, struct error *error) {
    if (size > MAX_HEADER_BYTES) {
        error_set(error, STATUS_LIMIT, "the header has %zu bytes, but the limit is %" PRId64, size,
                  MAX_HEADER_BYTES);
        return NULL;
    }
    json_error_t why;
    json_t *message = json_loadb(size ? bytes : "", size, JSON_REJECT_DUPLICATES, &why);
    if (!message) {
        /* Jansson goes on to quote the input, which may not be text. */
        const char *quote = strstr(why.text, " near ");
        error_set(error, STATUS_INVALID, "the header is not JSON: %.*s at byte %d",
                  (int)(quote ? (size_t)(quote - why.text) : strlen(why.text)), why.text, why.position);
    } else if (!json_is_object(message)) {
        error_set(error, STATUS_INVALID, "the header must be a JSON object");
    } else if (is_deeper_than(message, MAX_JSON_DEPTH)) {
        error_set(error, STATUS_LIMIT, "the header is nested deeper than the limit of %d", MAX_JSON_DEPTH);
    } else {
        return message;
    }
    json_decref(message);
    return NULL;
}

json_t *message_salvage_id(const char *bytes, size_t size) {
    bool in_text = false;
    int64_t depth = 0;
    for (size_t at = 0; at < size; at++) {
        const char letter = bytes[at];
        if (!in_text && depth == 1 && size - at > 4 && memcmp(bytes + at, "\"id\"", 4) == 0) {
            char rest[64] = "";
            memcpy(rest, bytes + at + 4, (size_t)min64((int64_t)(size - at - 4), sizeof rest - 1));
            const char *colon = rest + strspn(rest, " \t\r\n");
            json_t *id =
                *colon == ':' ? json_loads(colon + 1, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL) : NULL;
            if (json_is_integer(id))
                return id;
            json_decref(id);
        }
        if (letter == '"')
            in_text = !in_text;
        else if (in_text)
            at += letter == '\\';
        else
            depth += (letter == '{' || letter == '[') - (letter == '}' || letter == ']');
    }
    return NULL;
}

bool token_make(char token[SESSION_TOKEN_LENGTH + 1], struct error *error) {
    unsigned char secret[SESSION_TOKEN_LENGTH / 2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return fail(error, STATUS_SYSTEM, "cannot make a token: %m");
    for (size_t i = 0; i < sizeof secret; i++)
        snprintf(token + 2 * i, 3, "%02x", secret[i]);
    return true;
}

json_t *message_from_error(const char *type, const struct error *error) {
    return json_pack("{ss ss ss*}", "type", type, "code", status_name(error->status), "message", error->text);
}

void message_to_error(const json_t *message, struct error *error) {
    error_set(error, status_from_name(message_text(message, "code")), "%s", message_text(message, "message"));
}

int64_t message_integer(const json_t *message, const char *name) {
    return json_integer_value(json_object_get(message, name));
}

const char *message_text(const json_t *message, const char *name) {
    const char *text = json_string_value(json_object_get(message, name));
    return text ? text : "";
}

bool message_is(const json_t *message, const char *type) {
    return strcmp(message_text(message, "type"), type) == 0;
}

bool pixel_type_check(int type, struct error *error) {
    return (type >= 0 && type < PIXEL_TYPE_COUNT && type != PIXEL_FLOAT16) ||
           fail(error, STATUS_INVALID, "pixel_type must be uint8, uint16, uint32 or float32");
}

bool chunk_check(const struct chunk_request *chunk, const struct scan_shape *shape, int kind,
                 struct error *error) {
    const int64_t frames = chunk->stack == STACK_FLATS   ? shape->flats
                           : chunk->stack == STACK_DARKS ? shape->darks
                                                         : shape->frames;
    const bool endless = kind == SCAN_ROLLING && chunk->stack == STACK_PROJECTIONS;
    if (chunk->first_frame < 0 || chunk->frames < 1 ||
        chunk->frames > frames - (endless ? 0 : chunk->first_frame))
        return fail(error, STATUS_INVALID,
                    "first_frame %" PRId64 " and frames %" PRId64 " do not fit the scan's %" PRId64 " %s",
                    chunk->first_frame, chunk->frames, frames, stack_names[chunk->stack]);
    if (chunk->first_row < 0 || chunk->rows < 1 || chunk->rows > shape->rows - chunk->first_row)
        return fail(error, STATUS_INVALID,
                    "first_row %" PRId64 " and rows %" PRId64 " do not fit the scan's %" PRId64 " rows",
                    chunk->first_row, chunk->rows, shape->rows);
    if (!pixel_type_check(chunk->pixel_type, error))
        return false;
    if (chunk->stack == STACK_PROJECTIONS && chunk->pixel_type != shape->pixel_type)
        return fail(error, STATUS_INVALID, "pixel_type is %s, but the scan's projections are %s",
                    pixel_type_names[chunk->pixel_type], pixel_type_names[shape->pixel_type]);
    return true;
}

int64_t chunk_bytes(const struct chunk_request *chunk, const struct scan_shape *shape) {
    /* The limits on the three sizes keep this under 2^60. */
    return chunk->frames * chunk->rows * shape->columns * pixel_bytes(chunk->pixel_type);
}

bool numbers_check(const json_t *numbers, const char *name, int64_t frames, double largest,
                   struct error *error) {
    if ((int64_t)json_array_size(numbers) != frames)
        return fail(error, STATUS_INVALID, "%s has %zu numbers for %" PRId64 " frames", name,
                    json_array_size(numbers), frames);
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const json_t *number = json_array_get(numbers, i);
        if (!json_is_number(number) || fabs(json_number_value(number)) > largest)
            return fail(error, STATUS_INVALID, "%s[%zu] must be a number from %g to %g", name, i, -largest,
                        largest);
    }
    return true;
}

bool angles_check(const json_t *angles_rad, const json_t *angles_deg, int64_t count, struct error *error) {
    if (angles_rad && angles_deg)
        return fail(error, STATUS_INVALID, "give angles_rad or angles_deg, not both");
    return (!angles_rad || numbers_check(angles_rad, "angles_rad", count, LARGEST_ANGLE, error)) &&
           (!angles_deg || numbers_check(angles_deg, "angles_deg", count, LARGEST_ANGLE, error));
}

double angle_rad_at(const json_t *angles_rad, const json_t *angles_deg, int64_t index) {
    return angles_rad ? json_number_value(json_array_get(angles_rad, (size_t)index))
                      : json_number_value(json_array_get(angles_deg, (size_t)index)) * (M_PI / 180);
}
