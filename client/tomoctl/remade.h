/* The flags that the commands share which make a volume from volumes. */
#pragma once

#include "client/tomoctl/terminal.h"
#include "client/volumes/remake.h"

struct remade_options {
    char output[PATH_MAX];
    struct sink_options sink;
    int type; /* 0 for the input's, or else one more than the type */
    struct interval range;
    double voxel_size_m;
    bool quiet, json;
};
extern const struct field remade_fields[];

struct voxel_form remade_form(const struct remade_options *options);
void remade_summarise(const struct remade_options *options, const struct sink *sink, double seconds);
