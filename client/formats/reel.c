#include "client/formats/reel.h"

#include <stdlib.h>

#include "proto/pixels.h"

void findings_add_file(struct findings *findings, const char *path) {
    json_array_append_new(findings->files, json_string_nocheck(path));
}

struct constant_reel {
    struct reel reel;
    float value;
};

static bool read_constant(const struct reel *reel, struct range outer, struct range inner, void *out,
                          struct error *error) {
    (void)error;
    for (int64_t i = 0; i < range_count(outer) * range_count(inner) * reel->shape[2]; i++)
        ((float *)out)[i] = ((const struct constant_reel *)reel)->value;
    return true;
}

struct reel *constant_reel_open(int64_t rows, int64_t columns, float value, struct error *error) {
    struct constant_reel *constant = malloc(sizeof *constant);
    if (!constant) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    constant->reel = (struct reel){.name = "a constant",
                                   .shape = {1, rows, columns},
                                   .block = {1, 1},
                                   .pixel_type = PIXEL_FLOAT32,
                                   .order = ORDER_PROJECTION,
                                   .read = read_constant};
    constant->value = value;
    return &constant->reel;
}

void reel_close(struct reel *reel) {
    for (struct reel *next; reel; reel = next) {
        next = reel->next;
        if (reel->release)
            reel->release(reel);
        free(reel);
    }
}

bool reel_is_blank(const struct reel *reel, bool *blank, struct error *error) {
    *blank = true;
    if (reel->shape[0] == 0 || reel->shape[1] == 0 || reel->shape[2] == 0)
        return true;
    const int64_t line_bytes = reel->shape[2] * pixel_bytes(reel->pixel_type);
    const int64_t lines = clamp64(MIB / line_bytes, 1, reel->shape[1]), ends[] = {0, reel->shape[0] - 1};
    char *bytes = malloc((size_t)(lines * line_bytes));
    bool ok = bytes || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int end = 0; end < 2; end++)
        for (int64_t line = 0; ok && *blank && line < reel->shape[1]; line += lines) {
            const struct range inner = {line, min64(line + lines, reel->shape[1])};
            ok = reel->read(reel, (struct range){ends[end], ends[end] + 1}, inner, bytes, error);
            for (int64_t i = 0; ok && *blank && i < range_count(inner) * line_bytes; i++)
                *blank = bytes[i] == 0;
        }
    free(bytes);
    return ok;
}
