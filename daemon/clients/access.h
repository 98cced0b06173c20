/* Who may do what. With a key_file, TCP connections are encrypted and must show a listed key.
 * A Unix socket is guarded by its file's permissions instead. */
#pragma once

#include "daemon/clients/door.h"

enum rights { RIGHTS_NONE, RIGHTS_READ, RIGHTS_ALL };

/* `key` is empty for a connection that needs none. */
enum rights access_rights(const struct config *config, const char *key);
/* The key that the message's connection has shown, or an empty text. */
const char *access_key_of(const struct incoming *incoming);

/* Says whether the endpoints that are bound from now on ask for keys. */
bool access_guard(struct door *door, const struct config *config, bool keyed, struct error *error);
/* Admits or refuses the connections that are waiting to hear. */
void access_answer(struct door *door, const struct config *config);
