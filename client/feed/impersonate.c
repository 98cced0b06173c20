#include "client/feed/impersonate.h"

#include <cbor.h>
#include <math.h>
#include <string.h>
#include <zmq.h>

#include "client/feed/cbor_json.h"
#include "client/feed/dectris.h"
#include "proto/pixels.h"

/* All of a CBOR message but its pixels. */
struct head {
    uint8_t bytes[512];
    size_t size;
};
#define PUT(head, kind, value)                                                                               \
    ((head)->size +=                                                                                         \
     cbor_encode_##kind(value, (head)->bytes + (head)->size, sizeof(head)->bytes - (head)->size))

static void put_text(struct head *head, const char *text) {
    PUT(head, string_start, strlen(text));
    head->size = (size_t)((uint8_t *)mempcpy(head->bytes + head->size, text, strlen(text)) - head->bytes);
}

static void put_count(struct head *head, const char *key, int64_t count) {
    put_text(head, key);
    PUT(head, uint, (uint64_t)count);
}

static struct head begin_head(const char *type, int64_t round, size_t further_members) {
    struct head head = {DECTRIS_SIGNATURE, 3};
    char unique[48];
    snprintf(unique, sizeof unique, "replay-%lld", (long long)round + 1);
    PUT(&head, map_start, 3 + further_members);
    put_text(&head, "type");
    put_text(&head, type);
    put_count(&head, "series_id", round + 1);
    put_text(&head, "series_unique_id");
    put_text(&head, unique);
    return head;
}

bool impersonate_start(const struct player *player, void *socket, int64_t round, int64_t frames) {
    struct head head = begin_head("start", round, 5);
    put_count(&head, "image_size_x", player->source.columns);
    put_count(&head, "image_size_y", player->source.rows);
    put_count(&head, "number_of_images", frames);
    put_text(&head, "image_dtype");
    put_text(&head, pixel_type_names[player->source.stacks[STACK_PROJECTIONS].pixel_type]);
    put_text(&head, "channels");
    PUT(&head, array_start, 1);
    put_text(&head, "threshold_1");
    return player->options.as != AS_DECTRIS || zmq_send(socket, head.bytes, head.size, 0) >= 0;
}

bool impersonate_end(const struct player *player, void *socket, int64_t round) {
    const struct head head = begin_head("end", round, 0);
    return player->options.as != AS_DECTRIS || zmq_send(socket, head.bytes, head.size, 0) >= 0;
}

static bool send_message(zmq_msg_t *message, void *socket) {
    const bool ok = zmq_msg_send(message, socket, 0) >= 0;
    zmq_msg_close(message);
    return ok;
}

static bool send_dectris(const struct player *player, void *socket, const struct shot *shot, int64_t round,
                         int64_t place) {
    const int type = player->source.stacks[shot->stack].pixel_type, compression = player->options.compression;
    struct head head = begin_head("image", round, 3);
    put_count(&head, "image_id", place);
    put_text(&head, "user_data");
    put_text(&head, stack_names[shot->stack]);
    put_text(&head, "data");
    PUT(&head, map_start, 1);
    put_text(&head, "threshold_1");
    PUT(&head, tag, TAG_MATRIX);
    PUT(&head, array_start, 2);
    PUT(&head, array_start, 2);
    PUT(&head, uint, (uint64_t)player->source.rows);
    PUT(&head, uint, (uint64_t)player->source.columns);
    PUT(&head, tag, (uint64_t)dectris_tag(type));
    if (compression != COMPRESSION_NONE) {
        PUT(&head, tag, TAG_COMPRESSED);
        PUT(&head, array_start, 3);
        put_count(&head, compression_names[compression],
                  compression == COMPRESSION_BSLZ4 ? pixel_bytes(type) : 0);
    }
    PUT(&head, bytestring_start, shot->size);
    zmq_msg_t message;
    if (zmq_msg_init_size(&message, head.size + shot->size) != 0)
        return false;
    memcpy(mempcpy(zmq_msg_data(&message), head.bytes, head.size), shot->payload, shot->size);
    return send_message(&message, socket);
}

static json_t *make_header(const struct player *player, const struct shot *shot, int64_t round,
                           int64_t number) {
    static const char *const locations[] = {"/exchange/data", "/exchange/data_white", "/exchange/data_dark"};
    const struct source *source = &player->source;
    const char *type = pixel_type_names[source->stacks[shot->stack].pixel_type];
    const json_int_t rows = source->rows, columns = source->columns;
    const bool projects = shot->stack == STACK_PROJECTIONS, old = player->options.as == AS_ADZMQ_OLD;
    if (player->options.as == AS_RECASTX)
        return json_pack(
            "{sI s[II] ss s{si}}", "frame",
            (json_int_t)shot->index + (projects ? round * source->stacks[shot->stack].frames : 0), "shape",
            rows, columns, "type", type, "image_attributes", "scan_index", STACK_DARKS - shot->stack);
    if (player->options.as == AS_ARRAY)
        return json_pack("{ss sI s[II] ss}", "htype", "array-1.0", "frame", (json_int_t)number, "shape", rows,
                         columns, "type", type);
    return json_pack("{so sI s[II] ss ss s{ss sf}}", "htype", json_pack(old ? "[s]" : "s", "array-1.0"),
                     "frame", (json_int_t)number + 1, "shape", old ? columns : rows, old ? rows : columns,
                     "type", type, "encoding", "", "ndattr", "HDF5FrameLocation", locations[shot->stack],
                     "Angle", projects ? source->angles_rad[shot->index] * (180 / M_PI) : 0.0);
}

bool impersonate_frame(const struct player *player, void *socket, const struct shot *shot, int64_t round,
                       int64_t before, int64_t place) {
    if (player->options.as == AS_DECTRIS)
        return send_dectris(player, socket, shot, round, place);
    char text[512];
    json_t *header = make_header(player, shot, round, before + place);
    const size_t size = json_dumpb(header, text, sizeof text, JSON_COMPACT);
    json_decref(header);
    zmq_msg_t pixels;
    return zmq_send(socket, text, size, ZMQ_SNDMORE) >= 0 &&
           zmq_msg_init_data(&pixels, shot->payload, shot->size, NULL, NULL) == 0 &&
           send_message(&pixels, socket);
}
