#include "daemon/jobs/delivery.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/jobs/job.h"
#include "daemon/jobs/slice_memory.h"
#include "proto/plan/flip.h"

#define SLABS_IN_SPACE 3

/* A job may be lent this share of what no other has. */
#define SHARE_DIVISOR 2

enum slot_state { SLOT_EMPTY, SLOT_FREE, SLOT_COMPUTING, SLOT_SENT, SLOT_SPENT };

struct slot {
    enum slot_state state; /* an empty one has no memory */
    int64_t slice;
    struct slice_place place; /* in a ring, only its offset */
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

bool delivery_make_slots(struct server *server, struct job *job, struct error *error) {
    struct delivery *delivery = &job->delivery;
    if (!delivery->wanted || delivery->awaits_ring || delivery->slots)
        return true;
    const bool is_on_gpu = delivery->ring && delivery->ring->use == RING_GPU;
    const int64_t volume_bytes = range_count(job->recipe.slices) * recipe_slice_bytes(&job->recipe);
    if (is_on_gpu && delivery->ring->segment.bytes < volume_bytes)
        return fail(error, STATUS_INVALID, "the volume has %" PRId64 " bytes, but its GPU ring only %" PRId64,
                    volume_bytes, delivery->ring->segment.bytes);
    const int64_t bytes = delivery_slot_bytes(&job->recipe), best = delivery_best_slots(server, &job->recipe);
    if (delivery->ring && !is_on_gpu && delivery->ring->segment.bytes < bytes)
        let_go_of_ring(delivery);
    if (delivery->ring && ring_is_taken(server, delivery->ring))
        return true;
    if (!delivery->ring && bytes > server->pool.slices.size)
        return fail(error, STATUS_NO_MEMORY, "a slice needs %s, but the daemon's slice_memory is %s",
                    bytes_text(bytes).text, bytes_text(server->pool.slices.size).text);
    delivery->pool = &server->pool;
    delivery->slot_bytes = bytes;
    delivery->slot_count = is_on_gpu        ? min64(range_count(job->recipe.slices), 2 * best)
                           : delivery->ring ? min64(delivery->ring->segment.bytes / bytes, 2 * best)
                           : delivery->space_bytes > 0 ? clamp64(delivery->space_bytes / bytes, 1, best)
                                                       : best;
    delivery->slots = allocate((size_t)delivery->slot_count * sizeof *delivery->slots);
    return true;
}

static struct slot *find_slot(struct delivery *delivery, enum slot_state state, int64_t slice) {
    for (int64_t i = 0; delivery->slots && i < delivery->slot_count; i++)
        if (delivery->slots[i].state == state && (state <= SLOT_FREE || delivery->slots[i].slice == slice))
            return &delivery->slots[i];
    return NULL;
}

int64_t delivery_take_slot(struct job *job, int64_t slice) {
    const struct recipe *recipe = &job->recipe;
    struct delivery *delivery = &job->delivery;
    struct slot *slot = find_slot(delivery, SLOT_FREE, slice);
    if (!slot) {
        slot = find_slot(delivery, SLOT_EMPTY, slice);
        assert(slot);
        delivery->passing += slice_place_pass(&slot->place, delivery->pool, delivery->slot_bytes);
        assert(slot->place.bytes > 0);
    }
    slot->state = SLOT_COMPUTING;
    slot->slice = slice;
    if (delivery->ring && delivery->ring->use == RING_GPU)
        slot->place.offset = (flip_slice(recipe, slice) - flip_slices(recipe, recipe->slices).first) *
                             recipe_slice_bytes(recipe);
    return slot->place.offset;
}

void delivery_return_slot(struct delivery *delivery, int64_t slice) {
    struct slot *slot = find_slot(delivery, SLOT_COMPUTING, slice);
    assert(slot);
    slot->state = SLOT_FREE;
}

void link_post_bands(struct link *link, json_t *header, const char *pixels, int64_t bytes, int64_t band_bytes,
                     atomic_int *borrowers) {
    const int64_t height = message_integer(header, "height"), line_bytes = bytes / height;
    const int64_t step = band_bytes > 0 ? max64(1, band_bytes / line_bytes) : height;
    for (int64_t line = 0; line < height; line += step) {
        const int64_t lines = min64(step, height - line);
        json_object_update_new(
            header, json_pack("{sI sI}", "first_line", (json_int_t)line, "lines", (json_int_t)lines));
        link_post_pixels(link, json_incref(header), pixels + line * line_bytes, lines * line_bytes,
                         borrowers);
    }
    json_decref(header);
}

static void send_slot(struct job *job, struct slot *slot) {
    const struct recipe *recipe = &job->recipe;
    json_t *header = json_pack(
        "{ss sI sI si si ss si si sI sI ss ss}", "type", "slice", "job", (json_int_t)job->id, "slice",
        (json_int_t)flip_slice(recipe, slot->slice), "width", recipe_output_width(recipe), "height",
        recipe_output_height(recipe), "pixel_type", pixel_type_names[recipe->settings.output_type],
        "first_line", 0, "lines", recipe_output_height(recipe), "missing_frames",
        (json_int_t)slot->facts.missing_frames, "repaired_pixels", (json_int_t)slot->facts.repaired_pixels,
        "device", slot->facts.device, "kernel", slot->facts.kernel);
    if (job->delivery.ring) {
        json_object_set_new(header, "offset", json_integer(slot->place.offset));
        client_tell(job->reader, header);
    } else {
        link_post_bands(client_data_link(job->reader), header,
                        slice_place_pixels(&slot->place, job->delivery.pool), recipe_slice_bytes(recipe),
                        job->delivery.band_bytes, &slot->borrowers);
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

bool delivery_acknowledge(struct job *job, int64_t number, struct error *error) {
    struct delivery *delivery = &job->delivery;
    const struct range slices = job->recipe.slices, numbers = flip_slices(&job->recipe, slices);
    if (number < numbers.first || number >= numbers.end)
        return fail(error, STATUS_INVALID,
                    "slice is %" PRId64 ", but the job has slices %" PRId64 ":%" PRId64, number,
                    numbers.first, numbers.end);
    const int64_t slice = flip_slice(&job->recipe, number);
    struct slot *slot = find_slot(delivery, SLOT_SENT, slice);
    if (!slot)
        return bit_is_set(delivery->acknowledged, slice - slices.first) ||
               fail(error, STATUS_STATE, "slice %" PRId64 " has not been sent yet", number);
    slot->state = SLOT_SPENT;
    delivery->spent++;
    delivery->acknowledged_count++;
    bit_set(delivery->acknowledged, slice - slices.first);
    while (delivery->first_unacknowledged < slices.end &&
           bit_is_set(delivery->acknowledged, delivery->first_unacknowledged - slices.first))
        delivery->first_unacknowledged++;
    return true;
}

static bool fill_slot(struct delivery *delivery, struct slot *slot) {
    if (delivery->ring)
        slot->place.offset = (slot - delivery->slots) * delivery->slot_bytes;
    else if (!slice_place_lend(&slot->place, delivery->pool, delivery->slot_bytes))
        return false;
    delivery->lent += slot->place.is_lent;
    slot->state = SLOT_FREE;
    return true;
}

static void empty_slot(struct delivery *delivery, struct slot *slot) {
    if (!delivery->ring)
        --*(slot->place.is_lent ? &delivery->lent : &delivery->passing);
    slice_place_free(&slot->place, delivery->pool);
    slot->state = SLOT_EMPTY;
}

/* Slot by slot, since a stalled connection may hold on to a few for as long as it lasts. */
static bool is_done_with(const struct job *job, const struct slot *slot) {
    return slot->borrowers == 0 &&
           (slot->state == SLOT_SPENT || (slot->state == SLOT_SENT && !job->reader) ||
            (slot->state == SLOT_COMPUTING && job->phase == JOB_FAILED && job->work.running == 0));
}

void delivery_advance(struct server *server, struct job *job) {
    struct delivery *delivery = &job->delivery;
    struct slot *const end = delivery->slots ? delivery->slots + delivery->slot_count : NULL;
    int64_t in_use = 0, free_count = 0;
    for (struct slot *slot = delivery->slots; slot != end; slot++) {
        if (is_done_with(job, slot)) {
            delivery->spent -= slot->state == SLOT_SPENT;
            slot->state = SLOT_FREE;
        }
        if (slot->state == SLOT_FREE && !delivery->ring && !slot->place.is_lent)
            empty_slot(delivery, slot);
        free_count += slot->state == SLOT_FREE;
        in_use += slot->state > SLOT_FREE;
    }
    if (delivery->slots) {
        const int64_t open_to_it =
            slice_memory_lendable(&server->pool) / delivery->slot_bytes + delivery->lent;
        const int64_t room = delivery->ring ? delivery->slot_count
                                            : clamp64(open_to_it / SHARE_DIVISOR, 1, delivery->slot_count);
        const int64_t wanted = job->phase == JOB_RUNNING ? clamp64(room - in_use, 0, job->work.ready) : 0;
        for (struct slot *slot = delivery->slots; slot != end && free_count != wanted; slot++)
            if (free_count > wanted && slot->state == SLOT_FREE) {
                empty_slot(delivery, slot);
                free_count--;
            } else if (free_count < wanted && slot->state == SLOT_EMPTY) {
                free_count += fill_slot(delivery, slot);
            }
        work_set_room(&job->work, room, free_count);
    }
    if (in_use == 0 && (job->phase == JOB_DONE || job->phase == JOB_FAILED)) {
        free(delivery->slots);
        delivery->slots = NULL;
        let_go_of_ring(delivery);
    }
}

/* A reader gets more slots as it shows that it reads, so one that is stuck from the start keeps a single
 * slice. */
static void offer_passage(struct job *job) {
    const struct delivery *delivery = &job->delivery;
    const int64_t bytes = delivery->slot_bytes, most = max64(bytes, MOST_COPIED_BYTES);
    const int64_t room = min64(min64(delivery->slot_count, most / bytes), 1 + delivery->acknowledged_count);
    const int64_t kept = max64(job->reader->passing_bytes, slice_memory_unsent(job->reader));
    const int64_t allowed =
        min64(room - delivery->passing, divide_up(max64(0, MOST_COPIED_BYTES - kept), bytes));
    const bool lasts_long = job->recipe.settings.iterations > 0;
    work_set_room(&job->work, room,
                  allowed > 0 ? min64(allowed, slice_memory_passable(delivery->pool, bytes, lasts_long)) : 0);
}

void deliveries_offer_passage(struct server *server) {
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->reader)
            job->reader->passing_bytes = 0;
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->reader)
            job->reader->passing_bytes += job->delivery.passing * job->delivery.slot_bytes;
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->reader && job->phase == JOB_RUNNING && job->delivery.slots && !job->delivery.ring &&
            job->delivery.lent == 0)
            offer_passage(job);
}
