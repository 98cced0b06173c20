/* output_range auto: the volume is made twice, the first time only for its percentiles. */
#pragma once

#include "client/formats/sink.h"

struct voxel_form {
    int type;
    struct interval range; /* infinite for auto */
};

typedef bool volume_maker(void *context, struct voxel_form form, struct sink *sink, struct error *error);

/* The maker is given no range that is still on auto. A sink that is a probe gets only the first pass. */
bool grey_range_make(volume_maker *make, void *context, struct voxel_form form, struct sink *sink,
                     struct error *error);
/* Sets output_type and output_range, as texts. */
void voxel_form_store(struct voxel_form form, json_t *values);
