#include "client/feed/cbor_json.h"

#include <cbor.h>

#include "proto/limits.h"

#define MAX_ITEMS 100000
#define UNTIL_BREAK SIZE_MAX

struct reader {
    const uint8_t *data;
    size_t size;
    json_t *root;
    const char *fault;
    int depth;
    struct level {
        json_t *container, *key;
        size_t left; /* members */
    } levels[MAX_JSON_DEPTH];
};

/* Takes over the value, and closes the containers that it completes. */
static void add(struct reader *reader, json_t *value) {
    value = value ? value : json_null();
    for (; reader->depth > 0; reader->depth--) {
        struct level *level = &reader->levels[reader->depth - 1];
        if (!json_is_object(level->container)) {
            json_array_append_new(level->container, value);
        } else if (!level->key) {
            level->key = value;
            return;
        } else {
            json_object_set_new(level->container, json_string_value(level->key), value);
            json_decref(level->key);
            level->key = NULL;
        }
        if (level->left == UNTIL_BREAK || --level->left > 0)
            return;
        value = level->container;
    }
    reader->root = value;
}

static void begin(struct reader *reader, json_t *container, json_t *key, size_t members) {
    if (members == 0) {
        add(reader, container);
    } else if (reader->depth < MAX_JSON_DEPTH && container) {
        reader->levels[reader->depth++] = (struct level){container, key, members};
    } else {
        reader->fault = "it is nested too deeply";
        json_decref(container);
        json_decref(key);
    }
}

static void on_break(void *context) {
    struct reader *reader = context;
    if (reader->depth == 0 || reader->levels[reader->depth - 1].left != UNTIL_BREAK ||
        reader->levels[reader->depth - 1].key)
        reader->fault = "a break is out of place";
    else
        add(reader, reader->levels[--reader->depth].container);
}

static void on_tag(void *context, uint64_t tag) {
    if (tag == TAG_MATRIX || tag == TAG_COMPRESSED || (tag >= TAG_FIRST_TYPED && tag <= TAG_LAST_TYPED))
        begin(context, json_pack("{si}", "tag", (int)tag), json_string("value"), 1);
}

static bool fits(struct reader *reader, cbor_data start, size_t size) {
    if (size > reader->size - (size_t)(start - reader->data))
        reader->fault = "it is cut short";
    return !reader->fault;
}

static void on_bytes(void *context, cbor_data start, size_t size) {
    struct reader *reader = context;
    if (fits(reader, start, size))
        add(reader,
            json_pack("{sI sI}", "offset", (json_int_t)(start - reader->data), "bytes", (json_int_t)size));
}

static void on_text(void *context, cbor_data start, size_t size) {
    if (fits(context, start, size))
        add(context, size <= MAX_METADATA_BYTES ? json_stringn((const char *)start, size) : NULL);
}

#define ON_VALUE(name, type, expression)                                                                     \
    static void name(void *context, type value) {                                                            \
        add(context, expression);                                                                            \
    }
ON_VALUE(on_uint8, uint8_t, json_integer(value))
ON_VALUE(on_uint16, uint16_t, json_integer(value))
ON_VALUE(on_uint32, uint32_t, json_integer(value))
ON_VALUE(on_uint64, uint64_t, value <= INT64_MAX ? json_integer((json_int_t)value) : NULL)
ON_VALUE(on_negative8, uint8_t, json_integer(-1 - (json_int_t)value))
ON_VALUE(on_negative16, uint16_t, json_integer(-1 - (json_int_t)value))
ON_VALUE(on_negative32, uint32_t, json_integer(-1 - (json_int_t)value))
ON_VALUE(on_negative64, uint64_t, value <= INT64_MAX ? json_integer(-1 - (json_int_t)value) : NULL)
ON_VALUE(on_float, float, json_real(value))
ON_VALUE(on_double, double, json_real(value))
ON_VALUE(on_boolean, bool, json_boolean(value))

static void on_null(void *context) {
    add(context, NULL);
}

static void on_array(void *context, size_t members) {
    begin(context, json_array(), NULL, members);
}

static void on_map(void *context, size_t members) {
    begin(context, json_object(), NULL, members);
}

static void on_open_array(void *context) {
    on_array(context, UNTIL_BREAK);
}

static void on_open_map(void *context) {
    on_map(context, UNTIL_BREAK);
}

static void on_open_string(void *context) {
    begin(context, json_null(), NULL, UNTIL_BREAK);
}

json_t *cbor_to_json(const uint8_t *data, size_t size, struct error *error) {
    struct cbor_callbacks callbacks = cbor_empty_callbacks;
    callbacks.uint8 = on_uint8;
    callbacks.uint16 = on_uint16;
    callbacks.uint32 = on_uint32;
    callbacks.uint64 = on_uint64;
    callbacks.negint8 = on_negative8;
    callbacks.negint16 = on_negative16;
    callbacks.negint32 = on_negative32;
    callbacks.negint64 = on_negative64;
    callbacks.float2 = callbacks.float4 = on_float;
    callbacks.float8 = on_double;
    callbacks.boolean = on_boolean;
    callbacks.null = callbacks.undefined = on_null;
    callbacks.byte_string = on_bytes;
    callbacks.string = on_text;
    callbacks.byte_string_start = callbacks.string_start = on_open_string;
    callbacks.array_start = on_array;
    callbacks.map_start = on_map;
    callbacks.indef_array_start = on_open_array;
    callbacks.indef_map_start = on_open_map;
    callbacks.indef_break = on_break;
    callbacks.tag = on_tag;

    struct reader reader = {.data = data, .size = size};
    size_t at = 0;
    for (int items = 0; !reader.root && !reader.fault; items++) {
        const struct cbor_decoder_result result =
            cbor_stream_decode(data + at, size - at, &callbacks, &reader);
        if (result.status != CBOR_DECODER_FINISHED)
            reader.fault = result.status == CBOR_DECODER_NEDATA ? "it is cut short" : "an item is malformed";
        else if (items == MAX_ITEMS)
            reader.fault = "it has too many items";
        else
            at += result.read;
    }
    if (!reader.fault && at == size)
        return reader.root;
    error_set(error, STATUS_INVALID, "the CBOR is broken at byte %zu: %s", at,
              reader.fault ? reader.fault : "more follows its end");
    json_decref(reader.root);
    for (int i = 0; i < reader.depth; i++) {
        json_decref(reader.levels[i].container);
        json_decref(reader.levels[i].key);
    }
    return NULL;
}
