/* A stack's record says where it lies. Its pixels, arrays and record of stored lines stay there. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/state/files.h"
#include "daemon/state/records.h"

/* A pass over all pixels would take too long, so a stack that no longer changes is checked in some spots. */
#define SPOT_BYTES 256
#define SPOTS 2048
#define SPOTS_ON_DISK 16

struct stack_record {
    struct stack_shape shape;
    int area;
    int64_t offset, bytes, annex_offset, annex_bytes, first_row, checksum;
    struct stack_parts parts;
    json_t *arrays; /* each one's name and width, in their order */
};

#define AT(member) offsetof(struct stack_record, member)
#define PLACE(name, member)                                                                                  \
    { name, FIELD_INTEGER, AT(member), NULL, .max = MAX_ID }
static const struct field stack_fields[] = {
    {"frames", FIELD_INTEGER, AT(shape.frames), NULL, .min = 1, .max = MAX_FRAMES},
    {"rows", FIELD_INTEGER, AT(shape.rows), NULL, .min = 1, .max = MAX_ROWS},
    {"columns", FIELD_INTEGER, AT(shape.columns), NULL, .min = 1, .max = MAX_COLUMNS},
    {"window_rows", FIELD_INTEGER, AT(shape.window_rows), NULL, .min = 1, .max = MAX_ROWS},
    {"pixel_type", FIELD_CHOICE, AT(shape.pixel_type), NULL, .choices = pixel_type_names},
    {"is_rolling", FIELD_BOOL, AT(shape.is_rolling), .fallback = "false"},
    {"has_poses", FIELD_BOOL, AT(shape.has_poses), .fallback = "false"},
    {"frames_before", FIELD_INTEGER, AT(shape.frames_before), "0", .max = MAX_FRAMES},
    {"frames_after", FIELD_INTEGER, AT(shape.frames_after), "0", .max = MAX_FRAMES},
    {"area", FIELD_CHOICE, AT(area), NULL, .choices = (const char *const[]){"memory", "spool", NULL}},
    PLACE("offset", offset),
    PLACE("bytes", bytes),
    PLACE("annex_offset", annex_offset),
    PLACE("annex_bytes", annex_bytes),
    PLACE("first_row", first_row),
    PLACE("checksum", checksum),
    PLACE("claimed_at", parts.claimed),
    PLACE("stored_at", parts.stored),
    PLACE("tallies_at", parts.tallies),
    PLACE("arrays_at", parts.angles),
    PLACE("states_at", parts.states),
    {"arrays", FIELD_ARRAY, AT(arrays), .fallback = NULL},
    {0},
};

static json_t *todays_arrays(const struct stack_shape *shape) {
    json_t *arrays = json_array();
    for (int i = 0; i < frame_array_count(shape); i++)
        json_array_append_new(arrays, json_pack("{ss sI}", "name", frame_arrays[i].name, "width",
                                                (json_int_t)frame_arrays[i].width));
    return arrays;
}

/* Never 0, and within what JSON holds exactly. */
static int64_t checksum_of(const struct stack *stack) {
    const int64_t bytes = stack->parts.claimed, spots = stack->is_spooled ? SPOTS_ON_DISK : SPOTS;
    uint64_t sum = checksum_add(CHECKSUM_START, stack->stored, stack->parts.tallies - stack->parts.stored);
    for (int64_t at = 0; at < bytes; at += max64(SPOT_BYTES, bytes / spots))
        sum = checksum_add(sum, stack->pixels + at, min64(SPOT_BYTES, bytes - at));
    return (int64_t)(sum >> 12 | 1);
}

static json_t *stack_to_record(const struct pool *pool, struct stack *stack) {
    const struct stack_shape *shape = &stack->shape;
    const bool is_whole = !shape->is_rolling && stack->whole_frames == shape->frames;
    if (!stack->checksum && shape->window_rows == shape->rows && (stack->settled || is_whole))
        stack->checksum = checksum_of(stack);
    const enum area area = pool_area_of(pool, stack->extent.first);
    const struct stack_record record = {*shape,
                                        (int)area,
                                        stack->extent.first - (area == AREA_SPOOL ? pool->spool_start : 0),
                                        range_count(stack->extent),
                                        stack->annex.first,
                                        range_count(stack->annex),
                                        stack->first_row,
                                        stack->checksum,
                                        stack->parts,
                                        todays_arrays(shape)};
    json_t *written = fields_to_json(stack_fields, &record);
    json_decref(record.arrays);
    return written;
}

json_t *stacks_to_record(struct pool *pool, struct stack *const stacks[STACK_COUNT]) {
    json_t *record = json_object();
    for (int i = 0; i < STACK_COUNT; i++)
        if (stacks[i])
            json_object_set_new(record, stack_names[i], stack_to_record(pool, stacks[i]));
    return record;
}

static int find_array(const json_t *stored) {
    for (int i = 0; i < FRAME_ARRAY_COUNT; i++)
        if (strcmp(frame_arrays[i].name, message_text(stored, "name")) == 0 &&
            frame_arrays[i].width == message_integer(stored, "width"))
            return i;
    return -1;
}

static bool check_layout(const struct stack_record *record, struct error *error) {
    const struct stack_shape *shape = &record->shape;
    const struct stack_parts *parts = &record->parts, today = stack_parts_of(shape);
    int64_t array_bytes = 0;
    for (size_t i = 0; i < json_array_size(record->arrays); i++) {
        const json_t *array = json_array_get(record->arrays, i);
        if (find_array(array) < 0 || find_array(array) >= frame_array_count(shape))
            return fail(error, STATUS_UNSUPPORTED, "it has the array '%s', of a later release",
                        message_text(array, "name"));
        array_bytes += message_integer(array, "width") * shape->frames * (int64_t)sizeof(double);
    }
    const bool ok =
        record->first_row + shape->window_rows <= shape->rows &&
        shape->frames_before + shape->frames_after < shape->frames && parts->claimed == today.claimed &&
        parts->stored == today.stored && parts->tallies == today.tallies && parts->angles == today.angles &&
        parts->states >= parts->angles && parts->states % 8 == 0 &&
        parts->states + today.end - today.states <= record->bytes &&
        array_bytes <= (record->annex_bytes ? record->annex_bytes : parts->states - parts->angles) &&
        (record->offset | record->bytes | record->annex_offset | record->annex_bytes) % EXTENT_ALIGNMENT == 0;
    return ok || fail(error, STATUS_INVALID, "its layout is impossible");
}

static bool take_place(struct restoration *restoration, enum area area, struct range in_file,
                       struct range *extent, struct error *error) {
    struct pool *pool = &restoration->server->pool;
    const int64_t start = area == AREA_SPOOL ? pool->spool_start : 0;
    const struct range wanted = {start + in_file.first, start + in_file.end};
    if (in_file.end > restoration->file_bytes[area])
        return fail(error, STATUS_INVALID, "its pixels are gone from the %s",
                    area == AREA_SPOOL ? "spool" : "pool");
    if (area == AREA_MEMORY && in_file.end > pool->scans.size)
        return fail(error, STATUS_NO_MEMORY, "the pool has shrunk");
    if (!extents_take_at(pool_extents(pool, area), wanted))
        return fail(error, STATUS_INVALID, "another scan lies in its place");
    *extent = wanted;
    return true;
}

static bool check_contents(const struct stack *stack, struct error *error) {
    bool ok = !stack->checksum || stack->checksum == checksum_of(stack);
    for (int64_t place = 0; ok && place < stack->shape.frames; place++) {
        const int64_t number = stack->states[place].number;
        ok = stack->shape.is_rolling
                 ? number == -1 || (number <= (int64_t)MAX_ID * 2 && number % stack->shape.frames == place)
                 : number == place;
        ok &= !(fabs(stack->angles_rad[place]) > LARGEST_ANGLE);
    }
    return ok || fail(error, STATUS_INVALID, "its pixels have been overwritten");
}

static struct stack *find_shared(const struct restoration *restoration, const struct stack_record *record) {
    const int64_t first =
        record->offset + (record->area == AREA_SPOOL ? restoration->server->pool.spool_start : 0);
    for (const struct restored_stack *each = restoration->stacks; each; each = each->next) {
        const struct stack *stack = each->stack;
        if (stack->extent.first == first && stack->shape.frames == record->shape.frames &&
            stack->shape.rows == record->shape.rows && stack->shape.columns == record->shape.columns &&
            stack->shape.pixel_type == record->shape.pixel_type &&
            (!stack->checksum || !record->checksum || stack->checksum == record->checksum))
            return each->stack;
    }
    return NULL;
}

static bool stack_from_record(struct restoration *restoration, json_t *written, bool may_share,
                              struct stack **out, struct error *error) {
    const struct pool *pool = &restoration->server->pool;
    struct stack_record record;
    if (!fields_parse(stack_fields, &record, written, "field", error) || !check_layout(&record, error))
        return false;
    if (may_share && (*out = find_shared(restoration, &record))) {
        (*out)->users++;
        return true;
    }
    struct stack *stack = *out = allocate(sizeof *stack);
    *stack = (struct stack){.users = 1,
                            .settled = true,
                            .shape = record.shape,
                            .parts = record.parts,
                            .first_row = record.first_row,
                            .checksum = record.checksum};
    if (!take_place(restoration, (enum area)record.area,
                    (struct range){record.offset, record.offset + record.bytes}, &stack->extent, error) ||
        (record.annex_bytes > 0 &&
         !take_place(restoration, AREA_MEMORY,
                     (struct range){record.annex_offset, record.annex_offset + record.annex_bytes},
                     &stack->annex, error)))
        return false;
    stack_point(stack, pool);
    if (!check_contents(stack, error))
        return false;
    stack_recount(stack);
    json_t *today = todays_arrays(&stack->shape);
    struct restored_stack *restored = allocate(sizeof *restored);
    *restored = (struct restored_stack){restoration->stacks, stack,
                                        json_equal(today, record.arrays) ? NULL : json_incref(record.arrays)};
    restoration->stacks = restored;
    stack->users++;
    json_decref(today);
    return true;
}

bool stacks_from_record(struct restoration *restoration, json_t *record, struct stack *stacks[STACK_COUNT],
                        struct error *error) {
    for (int i = 0; i < STACK_COUNT; i++) {
        json_t *written = json_object_get(record, stack_names[i]);
        if (written && !stack_from_record(restoration, written, i != STACK_PROJECTIONS, &stacks[i], error))
            return false;
    }
    return true;
}

/* An earlier annex stays taken until the next start, since the old record points at it. */
static void upgrade(struct pool *pool, struct stack *stack, const json_t *arrays) {
    struct error ignored;
    const int64_t bytes =
        round_up(frame_array_offset(stack->shape.frames, frame_array_count(&stack->shape)), EXTENT_ALIGNMENT);
    const int64_t offset = pool_take(pool, AREA_MEMORY, bytes, true, &ignored);
    const double *from = stack->angles_rad;
    if (offset < 0) {
        stack->shape.frames = 0;
        return;
    }
    stack->annex = (struct range){offset, offset + bytes};
    stack_point(stack, pool);
    for (int i = 0; i < frame_array_count(&stack->shape); i++)
        stack_blank_array(stack, i);
    for (size_t i = 0; i < json_array_size(arrays); i++) {
        const int64_t count = stack->shape.frames * message_integer(json_array_get(arrays, i), "width");
        memcpy(stack_array(stack, find_array(json_array_get(arrays, i))), from, (size_t)count * sizeof *from);
        from += count;
    }
}

void stacks_upgrade(struct restoration *restoration) {
    for (const struct restored_stack *each = restoration->stacks; each; each = each->next)
        if (each->arrays)
            upgrade(&restoration->server->pool, each->stack, each->arrays);
}

void stacks_finish(struct restoration *restoration) {
    for (struct restored_stack *each; (each = restoration->stacks); free(each)) {
        restoration->stacks = each->next;
        stack_release(&restoration->server->pool, each->stack);
        json_decref(each->arrays);
    }
}
