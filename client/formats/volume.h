/* The shape of a volume, or of a time series of volumes. */
#pragma once

#include "proto/message.h"
#include "proto/pixels.h"

struct volume {
    int64_t first_slice, slices, width, height;
    int64_t times; /* 0 unless it is a series */
    int pixel_type;
};

/* From a report or a record. */
static inline struct volume volume_in(const json_t *report) {
    return (struct volume){
        message_integer(report, "first_slice"), message_integer(report, "slices"),
        message_integer(report, "width"),       message_integer(report, "height"),
        message_integer(report, "times"),       pixel_type_from_name(message_text(report, "pixel_type"))};
}

/* A plane is a slice at one time. They are counted from 0, slice by slice and then time by time. */
static inline int64_t volume_planes(const struct volume *volume) {
    return volume->slices * max64(1, volume->times);
}

/* The middle slice, at the middle time. */
static inline int64_t volume_middle(const struct volume *volume) {
    return volume->times / 2 * volume->slices + volume->slices / 2;
}

static inline int64_t volume_plane_bytes(const struct volume *volume) {
    return volume->width * volume->height * pixel_bytes(volume->pixel_type);
}
