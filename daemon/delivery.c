#include "daemon/delivery.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/job.h"

#define SLABS_IN_SPACE 3

enum slot_state { SLOT_FREE, SLOT_COMPUTING, SLOT_SENT, SLOT_SPENT, SLOT_GIVEN_BACK };

struct slot {
    enum slot_state state;
    int64_t slice;
    const char *pixels; /* NULL in a ring */
    struct slice_facts facts;
    atomic_int borrowers; /* messages that point into it */
};

void delivery_init(struct delivery *delivery, struct range slices) {
    *delivery = (struct delivery){.acknowledged = allocate(8 * (size_t)divide_up(range_count(slices), 64)),
                                  .first_unacknowledged = slices.first};
}

void delivery_destroy(struct delivery *delivery) {
    free(delivery->acknowledged);
}

void delivery_want(struct delivery *delivery, struct ring *ring, int64_t space_bytes, int64_t band_bytes) {
    delivery->wanted = true;
    delivery->ring = ring;
    delivery->space_bytes = space_bytes;
    delivery->band_bytes = band_bytes;
    if (ring)
        ring->users++;
}

static void let_go_of_ring(struct delivery *delivery) {
    if (delivery->ring)
        delivery->ring->users--;
    delivery->ring = NULL;
}

int64_t delivery_slot_bytes(const struct recipe *recipe) {
    return round_up(recipe_slice_bytes(recipe), EXTENT_ALIGNMENT);
}

int64_t delivery_best_slots(const struct server *server, const struct recipe *recipe) {
    return min64(range_count(recipe->slices), SLABS_IN_SPACE * workers_slab_slices(server));
}

static bool ring_is_taken(const struct server *server, const struct ring *ring) {
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->delivery.ring == ring && job->delivery.slots)
            return true;
    return false;
}

bool delivery_find_space(struct server *server, struct job *job, struct error *error) {
    struct delivery *delivery = &job->delivery;
    struct extents *shared = &server->pool.slices;
    if (!delivery->wanted || delivery->slots)
        return true;
    const int64_t bytes = delivery_slot_bytes(&job->recipe), best = delivery_best_slots(server, &job->recipe);
    if (delivery->ring && delivery->ring->segment.bytes < bytes)
        let_go_of_ring(delivery);

    int64_t count;
    if (delivery->ring) {
        count = ring_is_taken(server, delivery->ring)
                    ? 0
                    : min64(delivery->ring->segment.bytes / bytes, 2 * best);
    } else if (bytes > shared->size) {
        return fail(error, STATUS_NO_MEMORY, "a slice needs %s, but the daemon's slice_memory is %s",
                    bytes_text(bytes).text, bytes_text(shared->size).text);
    } else {
        /* Half of what is left, so that stalled readers always leave some for the next. */
        const int64_t left = extents_largest(shared) / bytes;
        count = min64(best, divide_up(left, 2));
        count = delivery->space_bytes > 0 ? min64(count, max64(1, delivery->space_bytes / bytes)) : count;
    }
    if (count == 0)
        return true;
    delivery->offset = delivery->ring ? 0 : extents_take(shared, count * bytes);
    delivery->slot_bytes = bytes;
    delivery->slot_count = count;
    delivery->slots = allocate((size_t)count * sizeof *delivery->slots);
    for (int64_t i = 0; i < count && !delivery->ring; i++)
        delivery->slots[i].pixels = server->pool.segment.base + delivery->offset + i * bytes;
    work_add_slots(&job->work, count);
    return true;
}

static int64_t offset_of(const struct delivery *delivery, const struct slot *slot) {
    return delivery->offset + (slot - delivery->slots) * delivery->slot_bytes;
}

static struct slot *find_slot(struct delivery *delivery, enum slot_state state, int64_t slice) {
    for (int64_t i = 0; delivery->slots && i < delivery->slot_count; i++)
        if (delivery->slots[i].state == state && (state == SLOT_FREE || delivery->slots[i].slice == slice))
            return &delivery->slots[i];
    return NULL;
}

int64_t delivery_take_slot(struct delivery *delivery, int64_t slice) {
    struct slot *slot = find_slot(delivery, SLOT_FREE, slice);
    assert(slot);
    slot->state = SLOT_COMPUTING;
    slot->slice = slice;
    return offset_of(delivery, slot);
}

void delivery_return_slot(struct delivery *delivery, int64_t slice) {
    struct slot *slot = find_slot(delivery, SLOT_COMPUTING, slice);
    assert(slot);
    slot->state = SLOT_FREE;
}

static json_t *header_of(const struct job *job, const struct slot *slot, int64_t first_line, int64_t lines) {
    const struct recipe *recipe = &job->recipe;
    return json_pack(
        "{ss sI sI si si ss sI sI sI sI ss ss}", "type", "slice", "job", (json_int_t)job->id, "slice",
        (json_int_t)slot->slice, "width", recipe->grid.width, "height", recipe->grid.height, "pixel_type",
        pixel_type_names[recipe->settings.output_type], "first_line", (json_int_t)first_line, "lines",
        (json_int_t)lines, "missing_frames", (json_int_t)slot->facts.missing_frames, "repaired_pixels",
        (json_int_t)slot->facts.repaired_pixels, "device", slot->facts.device, "kernel", slot->facts.kernel);
}

static void send_slot(struct job *job, struct slot *slot) {
    const struct delivery *delivery = &job->delivery;
    const int64_t height = job->recipe.grid.height, line_bytes = recipe_slice_bytes(&job->recipe) / height;
    if (delivery->ring) {
        json_t *header = header_of(job, slot, 0, height);
        json_object_set_new(header, "offset", json_integer(offset_of(delivery, slot)));
        client_tell(job->reader, header);
        return;
    }
    struct link *link = client_data_link(job->reader);
    const int64_t step = delivery->band_bytes > 0 ? max64(1, delivery->band_bytes / line_bytes) : height;
    for (int64_t line = 0; line < height; line += step) {
        const int64_t lines = min64(step, height - line);
        link_post_pixels(link, header_of(job, slot, line, lines), slot->pixels + line * line_bytes,
                         lines * line_bytes, &slot->borrowers);
    }
}

void delivery_send(struct job *job, int64_t slice, const struct slice_facts *facts) {
    struct slot *slot = find_slot(&job->delivery, SLOT_COMPUTING, slice);
    assert(slot);
    slot->state = SLOT_SENT;
    slot->facts = *facts;
    send_slot(job, slot);
}

void delivery_resend(struct job *job) {
    for (int64_t i = 0; job->delivery.slots && i < job->delivery.slot_count; i++)
        if (job->delivery.slots[i].state == SLOT_SENT)
            send_slot(job, &job->delivery.slots[i]);
}

bool delivery_acknowledge(struct job *job, int64_t slice, struct error *error) {
    struct delivery *delivery = &job->delivery;
    const struct range slices = job->recipe.slices;
    if (slice < slices.first || slice >= slices.end)
        return fail(error, STATUS_INVALID,
                    "slice is %" PRId64 ", but the job has slices %" PRId64 ":%" PRId64, slice, slices.first,
                    slices.end);
    struct slot *slot = find_slot(delivery, SLOT_SENT, slice);
    if (!slot)
        return bit_is_set(delivery->acknowledged, slice - slices.first) ||
               fail(error, STATUS_STATE, "slice %" PRId64 " has not been sent yet", slice);
    slot->state = SLOT_SPENT;
    delivery->spent++;
    bit_set(delivery->acknowledged, slice - slices.first);
    while (delivery->first_unacknowledged < slices.end &&
           bit_is_set(delivery->acknowledged, delivery->first_unacknowledged - slices.first))
        delivery->first_unacknowledged++;
    return true;
}

/* Slot by slot, since a stalled connection may hold on to a few for as long as it lasts. */
static void give_back_space(struct server *server, struct delivery *delivery) {
    bool all = true;
    for (struct slot *slot = delivery->slots; slot && slot < delivery->slots + delivery->slot_count; slot++) {
        if (slot->state != SLOT_GIVEN_BACK && slot->borrowers == 0) {
            if (!delivery->ring)
                extents_give(&server->pool.slices, offset_of(delivery, slot), delivery->slot_bytes);
            slot->state = SLOT_GIVEN_BACK;
        }
        all &= slot->state == SLOT_GIVEN_BACK;
    }
    if (!all)
        return;
    free(delivery->slots);
    delivery->slots = NULL;
    delivery->spent = 0;
    let_go_of_ring(delivery);
}

void delivery_advance(struct server *server, struct job *job) {
    struct delivery *delivery = &job->delivery;
    for (int64_t i = 0; delivery->spent > 0 && i < delivery->slot_count; i++)
        if (delivery->slots[i].state == SLOT_SPENT && delivery->slots[i].borrowers == 0) {
            delivery->slots[i].state = SLOT_FREE;
            delivery->spent--;
            work_free_slot(&job->work);
        }
    if (job->work.running == 0 && (!job->reader || delivery->first_unacknowledged == job->recipe.slices.end))
        give_back_space(server, delivery);
}
