/* The headers of areaDetector's ZeroMQ plugin are nearly JSON. It prints its attributes as C++ does: a text
 * with no escapes and in any encoding, an 8-bit number as a character, and nan and inf bare. */
#pragma once

#include "client/feed/frame.h"

/* A new object, or NULL if the text is not even that. What is no finite number becomes null. */
json_t *loose_json_decode(struct bytes text);
