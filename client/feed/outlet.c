#include "client/feed/outlet.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/warnings.h"

#define RETRY_S 0.05
#define RING_PATIENCE_MS 1000
#define MEAN_PIECE_BYTES (4 * MIB)

static bool succeeded(tomod_status status, const tomod_error *said, struct error *error) {
    return status == TOMOD_OK || fail(error, (enum status)status, "%s", said->text);
}

bool delivery_init(struct delivery *delivery, size_t frames) {
    *delivery = (struct delivery){
        .options = tomod_options_new(), .warnings = warnings_new(), .stored = calloc(frames, sizeof(bool))};
    pthread_mutex_init(&delivery->mutex, NULL);
    return delivery->options && delivery->warnings && delivery->stored;
}

void delivery_free(struct delivery *delivery) {
    tomod_options_free(delivery->options);
    json_decref(delivery->warnings);
    free(delivery->stored);
}

bool delivery_warn(struct delivery *delivery, const char *code, const char *format, ...) {
    char text[MAX_WARNING_BYTES + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&delivery->mutex);
    const json_t *texts = json_object_get(delivery->warnings, "warnings");
    bool is_new = true;
    for (size_t i = 0; i < json_array_size(texts); i++)
        is_new &= strcmp(json_string_value(json_array_get(texts, i)), text) != 0;
    if (is_new)
        warnings_add(delivery->warnings, code, "%s", text);
    pthread_mutex_unlock(&delivery->mutex);
    return is_new;
}

json_t *outlet_describe(const tomod_scan *scan) {
    char *text;
    json_t *described = tomod_scan_describe(scan, &text, NULL) == TOMOD_OK ? json_loads(text, 0, NULL) : NULL;
    tomod_free(text);
    return described;
}

json_t *outlet_resume(struct outlet *outlet, tomod_scan **scan) {
    *scan = NULL;
    const bool ok =
        outlet->source[0] && tomod_scan_resume(scan, outlet->client, outlet->source, NULL) == TOMOD_OK;
    return ok ? outlet_describe(*scan) : NULL;
}

size_t warnings_send(tomod_scan *scan, const json_t *warnings, size_t first) {
    const json_t *texts = json_object_get(warnings, "warnings"),
                 *codes = json_object_get(warnings, "warning_codes");
    for (size_t i = first; i < json_array_size(texts); i++)
        tomod_scan_warn(scan, json_string_value(json_array_get(codes, i)),
                        json_string_value(json_array_get(texts, i)), NULL);
    return json_array_size(texts);
}

bool *outlet_read_stored(const json_t *described, bool *stored, int64_t count) {
    const json_t *runs = json_object_get(described, "whole_frames");
    if (stored)
        memset(stored, 0, (size_t)count * sizeof *stored);
    for (size_t i = 0; stored && i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        const int64_t end = min64(count, json_integer_value(json_array_get(run, 1)));
        for (int64_t k = max64(0, json_integer_value(json_array_get(run, 0))); k < end; k++)
            stored[k] = true;
    }
    return stored;
}

static json_t *read_status(const struct outlet *outlet) {
    char *text = NULL;
    json_t *status =
        tomod_get_status(outlet->client, &text, NULL) == TOMOD_OK ? json_loads(text, 0, NULL) : NULL;
    tomod_free(text);
    return status;
}

/* A scan's id means the same scan for as long as the daemon's epoch lasts. 0 if it does not answer. */
static uint64_t read_epoch(const struct outlet *outlet) {
    json_t *status = read_status(outlet);
    const char *name = message_text(status, "epoch");
    const uint64_t epoch = name[0] ? hash_text(0, name) : 0;
    json_decref(status);
    return epoch;
}

static bool has_outlasted(const struct outlet *outlet, const struct delivery *delivery) {
    return delivery->epoch != 0 && delivery->epoch == read_epoch(outlet);
}

/* Only a daemon with state is worth the library's waiting, which no signal cuts short. */
bool outlet_connect(struct outlet *outlet, struct error *error) {
    if (!outlet->connect(&outlet->client, outlet->context, 0, error))
        return false;
    json_t *status = read_status(outlet);
    const bool has_state = json_is_object(json_object_get(status, "state"));
    json_decref(status);
    if (!has_state)
        return true;
    tomod_disconnect(outlet->client);
    return outlet->connect(&outlet->client, outlet->context, outlet->wait_s, error);
}

/* After a call has failed. The library outlasts a short absence by itself. True if it is worth another try.
 */
static bool recover(struct outlet *outlet, const struct delivery *delivery, int64_t generation,
                    const struct error *reason) {
    if (reason->status != STATUS_DISCONNECTED && reason->status != STATUS_ABORTED)
        return false;
    pthread_rwlock_wrlock(&outlet->lock);
    if (outlet->client && outlet->generation == generation &&
        (reason->status == STATUS_DISCONNECTED || !has_outlasted(outlet, delivery))) {
        journal_note(outlet->journal, TROUBLE_DAEMON_CUTS, 1, "%s", reason->text);
        tomod_disconnect(outlet->client);
        outlet->client = NULL;
        outlet->generation++;
    }
    if (!outlet->client && now_s() >= outlet->retry_at)
        outlet->retry_at = outlet_connect(outlet, &outlet->failure) ? 0 : now_s() + 4 * RETRY_S;
    const bool is_new = outlet->client && outlet->generation != generation;
    pthread_rwlock_unlock(&outlet->lock);
    return is_new;
}

/* These need the outlet's lock, and the delivery's mutex. */

static void take_scan(const struct outlet *outlet, struct delivery *delivery, tomod_scan *scan) {
    delivery->scan = scan;
    delivery->id = scan ? tomod_scan_id(scan) : 0;
    delivery->generation = outlet->generation;
    delivery->epoch = scan ? read_epoch(outlet) : 0;
}

/* The scan is still in a daemon that kept its state, but for the frames that were on their way. */
static tomod_scan *find_again(struct outlet *outlet, struct delivery *delivery) {
    tomod_scan *scan;
    json_t *described = outlet_resume(outlet, &scan);
    if (message_integer(described, "scan") != delivery->id) {
        tomod_scan_close(scan);
        tomod_scan_find(&scan, outlet->client, delivery->id, NULL, NULL);
    } else if (outlet_read_stored(described, delivery->stored, delivery->shape.frames)) {
        int64_t count = 0;
        for (int64_t i = 0; i < delivery->shape.frames; i++)
            count += delivery->stored[i];
        journal_note(outlet->journal, TROUBLE_NOT_STORED, atomic_exchange(&delivery->sent, count) - count,
                     "they were on their way to scan '%s' when the daemon was lost", delivery->name);
    }
    json_decref(described);
    return scan;
}

static void forget_scan(struct outlet *outlet, struct delivery *delivery) {
    journal_note(outlet->journal, TROUBLE_NOT_STORED, atomic_exchange(&delivery->sent, 0),
                 "they were in scan '%s' when the daemon was lost", delivery->name);
    take_scan(outlet, delivery, NULL);
    outlet_read_stored(NULL, delivery->stored, delivery->shape.frames);
}

/* A handle goes with its client. */
static void renew(struct outlet *outlet, struct delivery *delivery) {
    if (delivery->id == 0 || delivery->generation == outlet->generation)
        return;
    delivery->scan = NULL;
    delivery->has_means = false;
    delivery->warned = 0;
    if (!outlet->client)
        return;
    take_scan(outlet, delivery, has_outlasted(outlet, delivery) ? find_again(outlet, delivery) : NULL);
    if (!delivery->scan)
        forget_scan(outlet, delivery);
}

static void send_warnings(struct delivery *delivery) {
    if (delivery->scan)
        delivery->warned = warnings_send(delivery->scan, delivery->warnings, delivery->warned);
}

/* By the source's name, since an id may mean another's scan to a daemon that has restarted. */
static int64_t find_lender(struct outlet *outlet) {
    tomod_scan *newest;
    json_t *described = outlet_resume(outlet, &newest);
    const int64_t id = message_integer(described, "flats_from");
    json_decref(described);
    tomod_scan_close(newest);
    return id;
}

static void send_shifts(const struct outlet *outlet, struct delivery *delivery) {
    const double *columns = outlet->motion->shifts_columns, *rows = outlet->motion->shifts_rows;
    tomod_error said;
    if (!columns || (rows ? tomod_scan_set_shifts_2d(delivery->scan, columns, rows, &said)
                          : tomod_scan_set_shifts(delivery->scan, columns, &said)) == TOMOD_OK)
        return;
    warnings_add(delivery->warnings, WARNING_SHIFTS_REFUSED, said.text);
    journal_note(outlet->journal, TROUBLE_BAD_SETTINGS, 1, "scan '%s': %s", delivery->name, said.text);
}

static void ask_to_open(struct outlet *outlet, struct delivery *delivery) {
    tomod_error said;
    const int64_t lender = delivery->borrows_flats ? find_lender(outlet) : 0;
    tomod_options_set(delivery->options, "flats_from", NULL);
    if (lender > 0)
        tomod_options_set_number(delivery->options, "flats_from", (double)lender);
    const tomod_status status =
        tomod_scan_open(&delivery->scan, outlet->client, &delivery->shape, delivery->options, &said);
    if (succeeded(status, &said, &delivery->refusal) && lender > 0)
        warnings_add(delivery->warnings, WARNING_FLATS_RECOVERED,
                     delivery->shape.flats > 0   ? "darks"
                     : delivery->shape.darks > 0 ? "flats"
                                                 : "flats and darks");
    else if (delivery->scan && delivery->borrows_flats && delivery->shape.flats > 0)
        warnings_add(delivery->warnings, WARNING_DARKS_FORGOTTEN);
    if (delivery->scan)
        send_shifts(outlet, delivery);
    journal_note(outlet->journal, TROUBLE_NO_FLATS, delivery->scan && delivery->borrows_flats && lender == 0,
                 "the daemon no longer has the flats for scan '%s'", delivery->name);
    take_scan(outlet, delivery, delivery->scan);
    delivery->retry_at = delivery->scan ? 0 : now_s() + RETRY_S;
}

static tomod_scan *open_scan(struct outlet *outlet, struct delivery *delivery, struct error *error) {
    renew(outlet, delivery);
    if (!outlet->client) {
        error_set(error, STATUS_DISCONNECTED, "%s", outlet->failure.text);
        return NULL;
    }
    if (!delivery->scan && delivery->is_resumed)
        error_set(&delivery->refusal, STATUS_NOT_FOUND, "the daemon has lost it");
    else if (!delivery->scan && (now_s() >= delivery->retry_at || delivery->generation != outlet->generation))
        ask_to_open(outlet, delivery);
    send_warnings(delivery);
    if (!delivery->scan)
        *error = delivery->refusal;
    return delivery->scan;
}

void delivery_resume(struct outlet *outlet, struct delivery *delivery, tomod_scan *scan, const bool *stored,
                     bool has_means) {
    snprintf(delivery->name, sizeof delivery->name, "%s", tomod_scan_name(scan));
    delivery->shape = *tomod_scan_get_shape(scan);
    take_scan(outlet, delivery, scan);
    delivery->has_means = has_means;
    delivery->is_resumed = true;
    for (int64_t i = 0; i < delivery->shape.frames; i++)
        delivery->sent += delivery->stored[i] = stored[i];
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
    if (delivery->stored)
        delivery->stored[chunk->first_frame] = true;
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
        if (recover(outlet, delivery, generation, error))
            continue;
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
                         struct sieve *darks) {
    pthread_rwlock_rdlock(&outlet->lock);
    pthread_mutex_lock(&delivery->mutex);
    renew(outlet, delivery);
    send_warnings(delivery);
    tomod_scan *scan = delivery->has_means ? NULL : delivery->scan;
    pthread_mutex_unlock(&delivery->mutex);
    const bool ok = scan && send_mean(scan, &delivery->shape, STACK_FLATS, flats) &&
                    send_mean(scan, &delivery->shape, STACK_DARKS, darks);
    pthread_mutex_lock(&delivery->mutex);
    delivery->has_means |= ok;
    pthread_mutex_unlock(&delivery->mutex);
    pthread_rwlock_unlock(&outlet->lock);
}

void delivery_flush(struct outlet *outlet, struct delivery *delivery) {
    for (bool again = true; again;) {
        struct error error = {STATUS_DISCONNECTED, ""};
        tomod_error said;
        pthread_rwlock_rdlock(&outlet->lock);
        const int64_t generation = outlet->generation;
        pthread_mutex_lock(&delivery->mutex);
        renew(outlet, delivery);
        tomod_scan *scan = delivery->scan;
        const bool is_open = delivery->id > 0;
        pthread_mutex_unlock(&delivery->mutex);
        const bool ok = !is_open || (scan && succeeded(tomod_scan_flush(scan, -1, &said), &said, &error));
        pthread_rwlock_unlock(&outlet->lock);
        again = !ok && recover(outlet, delivery, generation, &error);
    }
}

int64_t delivery_end(struct outlet *outlet, struct delivery *delivery) {
    tomod_error said;
    pthread_rwlock_rdlock(&outlet->lock);
    renew(outlet, delivery);
    send_warnings(delivery);
    if (!delivery->scan)
        forget_scan(outlet, delivery);
    else if (tomod_scan_end(delivery->scan, -1, &said) != TOMOD_OK)
        journal_note(outlet->journal, TROUBLE_NOT_STORED, atomic_exchange(&delivery->sent, 0),
                     "scan '%s' could not be ended: %s", delivery->name, said.text);
    tomod_scan_close(delivery->scan);
    pthread_rwlock_unlock(&outlet->lock);
    return delivery->sent;
}
