#include "daemon/clients/access.h"

#include <errno.h>
#include <string.h>

#include "daemon/log.h"

/* The frames of a ZAP request (ZeroMQ's RFC 27). */
enum { ZAP_VERSION, ZAP_ID, ZAP_DOMAIN, ZAP_ADDRESS, ZAP_ROUTE, ZAP_MECHANISM, ZAP_KEY, ZAP_FRAMES };
#define KEY_BYTES 32

enum rights access_rights(const struct config *config, const char *key) {
    return !key[0] || config_lists(config->client_keys, key) ? RIGHTS_ALL
           : config_lists(config->read_only_keys, key)       ? RIGHTS_READ
                                                             : RIGHTS_NONE;
}

const char *access_key_of(const struct incoming *incoming) {
    /* What access_answer set: ZeroMQ lets no property that the peer sends replace it. */
    const char *key = zmq_msg_gets(&incoming->header, "User-Id");
    return key ? key : "";
}

/* An endpoint keeps the options that the socket had when it was bound. */
bool access_guard(struct door *door, const struct config *config, bool keyed, struct error *error) {
    const int on = keyed;
    return ((!keyed ||
             zmq_setsockopt(door->socket, ZMQ_CURVE_SECRETKEY, config->keys.secret, KEY_LENGTH + 1) == 0) &&
            zmq_setsockopt(door->socket, ZMQ_CURVE_SERVER, &on, sizeof on) == 0) ||
           fail(error, STATUS_SYSTEM, "cannot set up CURVE: %s", zmq_strerror(errno));
}

static bool answer_one(void *zap, const struct config *config) {
    char frames[ZAP_FRAMES][256] = {""}, key[KEY_LENGTH + 1] = "";
    int count = 0, size = 0, more = 1;
    for (size_t more_size = sizeof more; more; count++) {
        if ((size = zmq_recv(zap, frames[min64(count, ZAP_KEY)], sizeof frames[0] - 1, ZMQ_DONTWAIT)) < 0)
            return false;
        zmq_getsockopt(zap, ZMQ_RCVMORE, &more, &more_size);
    }
    const bool admitted = count == ZAP_FRAMES && size == KEY_BYTES &&
                          zmq_z85_encode(key, (const uint8_t *)frames[ZAP_KEY], KEY_BYTES) &&
                          access_rights(config, key) != RIGHTS_NONE;
    if (!admitted)
        log_line(LOG_WARNING, "turned away %s, whose key is not listed: %s", frames[ZAP_ADDRESS], key);
    const char *const reply[] = {"1.0", frames[ZAP_ID], admitted ? "200" : "400", "", key, ""};
    for (size_t i = 0; i < COUNT_OF(reply); i++)
        zmq_send(zap, reply[i], strlen(reply[i]), i + 1 < COUNT_OF(reply) ? ZMQ_SNDMORE : 0);
    return true;
}

void access_answer(struct door *door, const struct config *config) {
    /* A flood of connections must not keep the loop from its work. */
    for (int i = 0; i < 64 && answer_one(door->zap, config); i++)
        continue;
}
