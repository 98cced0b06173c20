#include "client/feed/loose_json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The header, and its attributes. */
#define DEEPEST 2

static const uint8_t *skip_space(const uint8_t *at, const uint8_t *end) {
    for (int i = 0; i < 8 && at < end && isspace(*at); i++)
        at++;
    return at;
}

/* What follows the colon of the "name": that is here, or NULL. */
static const uint8_t *read_name(const uint8_t *at, const uint8_t *end, struct bytes *name) {
    at = skip_space(at, end);
    if (end - at < 3 || *at++ != '"')
        return NULL;
    const uint8_t *quote = memchr(at, '"', (size_t)min64(end - at - 1, MAX_KEY_BYTES + 1));
    *name = (struct bytes){at, quote ? (size_t)(quote - at) : 0};
    return quote && quote[1] == ':' ? quote + 2 : NULL;
}

/* Nothing marks a value's end but what follows: the next member, or the ends of the objects around it. */
static bool ends_value(const uint8_t *at, const uint8_t *end, int depth) {
    for (; depth > 0; depth--, at = skip_space(at + 1, end))
        if (at == end || *at != '}')
            return at < end && *at == ',' && read_name(at + 1, end, &(struct bytes){0});
    return at == end;
}

/* What is not UTF-8 is taken as Latin-1. */
static json_t *make_text(struct bytes raw) {
    const size_t size = strnlen((const char *)raw.data, raw.size);
    json_t *text = json_stringn((const char *)raw.data, size);
    char *wide = text ? NULL : malloc(2 * size + 1), *out = wide;
    for (size_t i = 0; wide && i < size; i++) {
        const uint8_t code = raw.data[i];
        if (code >= 0x80)
            *out++ = (char)(0xc0 | code >> 6);
        *out++ = (char)(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
    }
    text = wide ? json_stringn(wide, (size_t)(out - wide)) : text;
    free(wide);
    return text;
}

static json_t *make_value(struct bytes raw) {
    if (raw.size == 1 && !isdigit(raw.data[0]))
        return json_integer(raw.data[0]);
    if (raw.size >= 2 && raw.data[0] == '"')
        return make_text((struct bytes){raw.data + 1, raw.size - 2});
    json_t *value = json_loadb((const char *)raw.data, raw.size, JSON_DECODE_ANY, NULL);
    if (!value)
        value = json_loadb((const char *)raw.data, raw.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    return value ? value : json_null();
}

static json_t *read_object(const uint8_t **at, const uint8_t *end, int depth);

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST limits it
static json_t *read_value(const uint8_t **at, const uint8_t *end, int depth) {
    if (*at < end && **at == ' ' && !ends_value(*at + 1, end, depth))
        ++*at;
    const uint8_t *first = *at;
    if (first == end)
        return NULL;
    if (*first == '{' && depth < DEEPEST)
        return read_object(at, end, depth + 1);
    const bool is_text = *first == '"' && !ends_value(first + 1, end, depth);
    for (*at = first + 1 + is_text; *at < end; ++*at)
        if ((!is_text || (*at)[-1] == '"') && ends_value(*at, end, depth))
            return make_value((struct bytes){first, (size_t)(*at - first)});
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_t *read_object(const uint8_t **at, const uint8_t *end, int depth) {
    json_t *object = json_object();
    bool ok = *at < end && **at == '{';
    if (ok && end - *at > 1 && (*at)[1] == '}')
        ++*at;
    while (ok && **at != '}') {
        struct bytes raw;
        *at = read_name(*at + 1, end, &raw);
        json_t *name = *at ? make_text(raw) : NULL;
        ok = name && json_object_set_new(object, json_string_value(name), read_value(at, end, depth)) == 0 &&
             *at < end;
        json_decref(name);
    }
    if (!ok) {
        json_decref(object);
        return NULL;
    }
    *at = skip_space(*at + 1, end);
    return object;
}

json_t *loose_json_decode(struct bytes text) {
    const uint8_t *at = text.data;
    return text.size > 0 && text.size <= MAX_HEADER_BYTES ? read_object(&at, text.data + text.size, 1) : NULL;
}
