/* Reads CBOR as JSON, so that all headers are looked into in one way. Pixels stay where they are. */
#pragma once

#include "proto/fields.h"

enum { TAG_MATRIX = 40, TAG_FIRST_TYPED = 64, TAG_LAST_TYPED = 87, TAG_COMPRESSED = 56500 };

/* A new value, or NULL if the bytes are not one CBOR item. A byte string becomes {"offset": N, "bytes": N},
 * and an item with one of the tags above {"tag": N, "value": ...}. Other tags are dropped, as are members
 * whose key is not text. What else JSON cannot hold becomes null. */
json_t *cbor_to_json(const uint8_t *data, size_t size, struct error *error);
