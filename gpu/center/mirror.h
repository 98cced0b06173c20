/* Finds where profiles are each other's mirror images. */
#pragma once

#include "gpu/fourier/fft.h"
#include "proto/error.h"

/* Profile 2i is compared with profile 2i + 1. */
struct profile_pairs {
    int count, columns;
    float *values; /* [profile][column] */
};

struct mirror_search {
    double blur;        /* the width of the Gaussian whose derivative the profiles are filtered with */
    double least, most; /* the sums to try */
    /* From 0 to 1: how much a match counts for less when the profiles overlap only in part. */
    double wholeness;
};

/* Column k of one profile shows what column sum - k of the other does. */
struct mirror {
    double sum;          /* NaN if the profiles show nothing */
    double error;        /* the standard error of that sum */
    double distinctness; /* from 0, where another sum fits as well, to 1 */
};

/* Fails only for want of memory. */
bool mirror_find(const struct profile_pairs *pairs, const struct mirror_search *search, struct mirror *mirror,
                 struct error *error);
