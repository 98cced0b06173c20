/* Frames that come as a JSON header, then pixels: array-1.0, areaDetector's ZeroMQ plugin, RecastX's input.
 */
#pragma once

#include "client/feed/frame.h"

bool json_header_parse(struct frame *frame, const struct bytes parts[2], int count,
                       const struct frame_options *options, struct error *error);
