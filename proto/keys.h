/* CURVE keys, as Z85 text. A key file is a ZeroMQ certificate, of which only the secret key is read. */
#pragma once

#include "proto/error.h"

#define KEY_LENGTH 40

struct key_pair {
    char public[KEY_LENGTH + 1], secret[KEY_LENGTH + 1];
};

/* `name` says where the text was given. */
bool key_check(const char *text, const char *name, struct error *error);
/* False if the text of a key file has no secret key. */
bool key_pair_parse(struct key_pair *pair, const char *text);
/* Refuses a file that every user may read. */
bool key_pair_read(struct key_pair *pair, const char *path, struct error *error);
