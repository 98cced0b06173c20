#include "client/feed/outlet.h"

#include <inttypes.h>
#include <unistd.h>

#define RETRY_S 0.05
#define RING_PATIENCE_MS 1000
#define MEAN_PIECE_BYTES (4 * MIB)

static bool succeeded(tomod_status status, const tomod_error *said, struct error *error) {
    return status == TOMOD_OK || fail(error, (enum status)status, "%s", said->text);
}

static void reconnect(struct outlet *outlet, int64_t generation, const struct error *reason) {
    pthread_rwlock_wrlock(&outlet->lock);
    if (outlet->client && outlet->generation == generation) {
        journal_note(outlet->journal, TROUBLE_DAEMON_CUTS, 1, "%s", reason->text);
        tomod_disconnect(outlet->client);
        outlet->client = NULL;
        outlet->generation++;
    }
    if (!outlet->client && now_s() >= outlet->retry_at) {
        outlet->connect(&outlet->client, outlet->context, &outlet->failure);
        outlet->retry_at = outlet->client ? 0 : now_s() + 4 * RETRY_S;
    }
    pthread_rwlock_unlock(&outlet->lock);
}

/* These need the outlet's lock, and the delivery's mutex. */

static void forget_stale(struct outlet *outlet, struct delivery *delivery) {
    if (!delivery->scan || delivery->generation == outlet->generation)
        return;
    journal_note(outlet->journal, TROUBLE_NOT_STORED, atomic_exchange(&delivery->sent, 0),
                 "they were in scan '%s' when the daemon was lost", delivery->name);
    delivery->scan = NULL;
    delivery->has_means = false;
}

static tomod_scan *open_scan(struct outlet *outlet, struct delivery *delivery, struct error *error) {
    tomod_error said;
    forget_stale(outlet, delivery);
    if (!outlet->client) {
        error_set(error, STATUS_DISCONNECTED, "%s", outlet->failure.text);
        return NULL;
    }
    if (!delivery->scan && (now_s() >= delivery->retry_at || delivery->generation != outlet->generation)) {
        succeeded(
            tomod_scan_open(&delivery->scan, outlet->client, &delivery->shape, delivery->options, &said),
            &said, &delivery->refusal);
        delivery->generation = outlet->generation;
        delivery->retry_at = now_s() + RETRY_S;
    }
    if (!delivery->scan)
        *error = delivery->refusal;
    return delivery->scan;
}

enum outcome { SENT, UNDECODABLE, REFUSED };

static enum outcome try_frame(struct outlet *outlet, struct delivery *delivery, const struct frame *frame,
                              const tomod_chunk *chunk, int timeout_ms, struct error *error) {
    pthread_mutex_lock(&delivery->mutex);
    tomod_scan *scan = open_scan(outlet, delivery, error);
    pthread_mutex_unlock(&delivery->mutex);
    tomod_error said;
    void *pixels;
    if (!scan || !succeeded(tomod_scan_reserve(scan, chunk, &pixels, timeout_ms, &said), &said, error))
        return REFUSED;
    if (!frame_decode(frame, pixels, error)) {
        tomod_scan_discard(scan, pixels);
        return UNDECODABLE;
    }
    if (!succeeded(tomod_scan_commit(scan, pixels, &said), &said, error))
        return REFUSED;
    delivery->sent++;
    return SENT;
}

static bool may_pass(enum status status) {
    return status == STATUS_AGAIN || status == STATUS_TIMEOUT || status == STATUS_NO_MEMORY ||
           status == STATUS_LIMIT || status == STATUS_DISCONNECTED;
}

/* The wait is for the whole trouble, not for each frame, so that the stream moves on after it. */
static bool has_patience(const struct outlet *outlet) {
    const double since = outlet->stuck_since;
    return !outlet->stopping && (since == 0 || now_s() - since < outlet->wait_s);
}

bool delivery_send(struct outlet *outlet, struct delivery *delivery, const struct frame *frame, int64_t index,
                   const double *angle_rad, struct error *error) {
    const tomod_chunk chunk = {TOMOD_CHUNK_INIT, .type = delivery->shape.type, .first_frame = index,
                               .frames = 1,      .rows = delivery->shape.rows, .angles_rad = angle_rad};
    if (outlet->stuck_since != 0 && now_s() - outlet->failed_at > 1 + outlet->wait_s)
        outlet->stuck_since = 0;
    for (bool told = false;; told = true) {
        pthread_rwlock_rdlock(&outlet->lock);
        const int64_t generation = outlet->generation;
        const enum outcome outcome =
            try_frame(outlet, delivery, frame, &chunk, has_patience(outlet) ? RING_PATIENCE_MS : 0, error);
        pthread_rwlock_unlock(&outlet->lock);
        if (outcome == SENT)
            outlet->stuck_since = 0;
        if (outcome != REFUSED)
            return outcome == SENT;
        if (error->status == STATUS_DISCONNECTED)
            reconnect(outlet, generation, error);
        if (!may_pass(error->status))
            break;
        outlet->failed_at = now_s();
        atomic_compare_exchange_strong(&outlet->stuck_since, &(double){0}, now_s());
        if (!has_patience(outlet))
            break;
        journal_note(outlet->journal, TROUBLE_WAITS, !told, "scan '%s': %s", delivery->name, error->text);
        usleep((useconds_t)(RETRY_S * 1e6));
    }
    journal_note(outlet->journal, TROUBLE_NOT_STORED, 1, "scan '%s': %s", delivery->name, error->text);
    return true;
}

/* A failure comes back to the scan's next frame, or to its end. */
static bool send_mean(tomod_scan *scan, const tomod_scan_shape *shape, int stack, struct sieve *sieve) {
    const int64_t step = MEAN_PIECE_BYTES / (int64_t)sizeof(float) / shape->columns;
    for (int64_t row = 0; sieve && row < shape->rows; row += step) {
        const tomod_chunk chunk = {TOMOD_CHUNK_INIT,      .stack = (tomod_stack)stack,
                                   .type = TOMOD_FLOAT32, .frames = 1,
                                   .first_row = row,      .rows = min64(step, shape->rows - row)};
        void *pixels;
        if (tomod_scan_reserve(scan, &chunk, &pixels, -1, NULL) != TOMOD_OK)
            return false;
        sieve_read_mean(sieve, (struct range){row, row + chunk.rows}, pixels);
        if (tomod_scan_commit(scan, pixels, NULL) != TOMOD_OK)
            return false;
    }
    return true;
}

void delivery_send_means(struct outlet *outlet, struct delivery *delivery, struct sieve *flats,
                         struct sieve *darks, const json_t *warnings) {
    pthread_rwlock_rdlock(&outlet->lock);
    pthread_mutex_lock(&delivery->mutex);
    forget_stale(outlet, delivery);
    tomod_scan *scan = delivery->has_means ? NULL : delivery->scan;
    pthread_mutex_unlock(&delivery->mutex);
    const json_t *texts = json_object_get(warnings, "warnings"),
                 *codes = json_object_get(warnings, "warning_codes");
    for (size_t i = 0; scan && i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        journal_note(outlet->journal, TROUBLE_BAD_FLATS, 1, "scan '%s': %s", delivery->name, text);
        tomod_scan_warn(scan, json_string_value(json_array_get(codes, i)), text, NULL);
    }
    const bool ok = scan && send_mean(scan, &delivery->shape, STACK_FLATS, flats) &&
                    send_mean(scan, &delivery->shape, STACK_DARKS, darks);
    pthread_mutex_lock(&delivery->mutex);
    delivery->has_means |= ok;
    pthread_mutex_unlock(&delivery->mutex);
    pthread_rwlock_unlock(&outlet->lock);
}

int64_t delivery_end(struct outlet *outlet, struct delivery *delivery) {
    tomod_error said;
    pthread_rwlock_rdlock(&outlet->lock);
    forget_stale(outlet, delivery);
    if (delivery->scan && tomod_scan_end(delivery->scan, -1, &said) != TOMOD_OK)
        journal_note(outlet->journal, TROUBLE_NOT_STORED, atomic_exchange(&delivery->sent, 0),
                     "scan '%s' could not be ended: %s", delivery->name, said.text);
    tomod_scan_close(delivery->scan);
    pthread_rwlock_unlock(&outlet->lock);
    return delivery->sent;
}
