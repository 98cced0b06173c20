/* Slices on their way from a connection to their job's queue. All bands of a slice come on one connection, in
 * order. After a cut, whole slices may come twice. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/view.h"
#include "proto/pixels.h"

void held_slices_free(struct held_slice *list) {
    for (struct held_slice *next; list; list = next) {
        next = list->next;
        free((char *)list->picture.json);
        free(list->buffer);
        free(list);
    }
}

static int64_t slice_bytes(const tomod_slice *slice) {
    return slice->width * slice->height * pixel_bytes((int)slice->type);
}

static bool begin_slice(struct link *link, const json_t *header, struct error *error) {
    tomod_client *client = link->client;
    pthread_mutex_lock(&client->mutex);
    struct held_slice *held = link->assembling ? link->assembling : client->spare_slices;
    if (held && held == client->spare_slices)
        client->spare_slices = held->next;
    pthread_mutex_unlock(&client->mutex);
    link->assembling = held = held ? held : calloc(1, sizeof *held);
    if (!held)
        return fail(error, STATUS_NO_MEMORY, "no memory for a slice");
    held->next = NULL;
    held->lines = 0;
    snprintf(held->device, sizeof held->device, "%s", message_text(header, "device"));
    snprintf(held->kernel, sizeof held->kernel, "%s", message_text(header, "kernel"));
    held->slice = (tomod_slice){.index = message_integer(header, "slice"),
                                .width = clamp64(message_integer(header, "width"), 1, MAX_SLICE_WIDTH),
                                .height = clamp64(message_integer(header, "height"), 1, MAX_SLICE_WIDTH),
                                .type = (tomod_type)pixel_type_from_name(message_text(header, "pixel_type")),
                                .missing_frames = message_integer(header, "missing_frames"),
                                .repaired_pixels = message_integer(header, "repaired_pixels"),
                                .device = held->device,
                                .kernel = held->kernel};
    const int64_t bytes = json_object_get(header, "offset") ? 0 : slice_bytes(&held->slice);
    if (bytes > 0 && bytes > held->buffer_bytes) {
        free(held->buffer);
        held->buffer = malloc((size_t)bytes);
        held->buffer_bytes = held->buffer ? bytes : 0;
    }
    held->slice.pixels = held->buffer;
    return bytes <= held->buffer_bytes || fail(error, STATUS_NO_MEMORY, "no memory for a slice");
}

/* Needs the mutex. A slice that is not wanted stays with the link, whose next slice reuses it. */
static bool hand_over(struct link *link, const json_t *header) {
    struct held_slice *held = link->assembling;
    tomod_job *job = job_find(link->client, message_integer(header, "job"));
    if (!job)
        return true;
    const int64_t index = held->slice.index, offset = message_integer(header, "offset");
    if (index < job->info.first_slice || index >= job->info.first_slice + job->info.slices)
        return false;
    if (job->is_on_gpu) {
        held->slice.pixels = NULL;
    } else if (json_object_get(header, "offset")) {
        if (!job->ring || offset < 0 || offset > job->ring->segment.bytes - slice_bytes(&held->slice))
            return false;
        held->slice.pixels = job->ring->segment.base + offset;
    }
    /* A job that was opened again has no ring, so the daemon need not keep what is here already. */
    if (bit_is_set(job->was_reopened ? job->arrived : job->released, index - job->info.first_slice))
        job_acknowledge(job, index);
    if (bit_is_set(job->arrived, index - job->info.first_slice))
        return true;
    bit_set(job->arrived, index - job->info.first_slice);
    *(job->first ? &job->last->next : &job->first) = held;
    job->last = held;
    link->assembling = NULL;
    client_notify(link->client);
    return true;
}

bool slice_assemble(struct link *link, const json_t *header, const void *pixels, int64_t bytes,
                    struct error *error) {
    const int64_t first_line = message_integer(header, "first_line"),
                  lines = message_integer(header, "lines");
    if (first_line == 0 && !begin_slice(link, header, error))
        return false;
    struct held_slice *held = link->assembling;
    bool ok = held && first_line == held->lines && lines > 0 && lines <= held->slice.height - first_line;
    if (ok && !json_object_get(header, "offset")) {
        const int64_t line_bytes = slice_bytes(&held->slice) / held->slice.height;
        ok = bytes == lines * line_bytes && slice_bytes(&held->slice) <= held->buffer_bytes;
        if (ok)
            memcpy(held->buffer + first_line * line_bytes, pixels, (size_t)bytes);
    }
    if (ok && (held->lines += lines) == held->slice.height) {
        pthread_mutex_lock(&link->client->mutex);
        ok = link->session_number != link->client->session_number ||
             (message_is(header, "picture") ? views_take_picture : hand_over)(link, header);
        pthread_mutex_unlock(&link->client->mutex);
    }
    return ok || fail(error, STATUS_DISCONNECTED, "the daemon sent a slice that does not fit its job");
}
