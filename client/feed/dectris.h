/* DECTRIS Stream V2: a start message, images and an end message for each series, all CBOR. */
#pragma once

#include "client/feed/frame.h"

#define DECTRIS_SIGNATURE "\xd9\xd9\xf7"

/* An empty `channel` means the first. */
bool dectris_parse(struct frame *frame, struct bytes message, int parts, const char *channel,
                   struct error *error);

/* An image's angle, from the goniometer axis that turns in the series' start message. NaN if none does. */
double dectris_angle_rad(json_t *start, int64_t image);

/* The CBOR tag of a typed array of this enum pixel_type. */
int dectris_tag(int pixel_type);
