/* A time series, by a job for each of its windows. */
#pragma once

#include "client/recon/download.h"
#include "client/recon/upload.h"
#include "proto/plan/series.h"

/* The input's values must have a centre, or its poses. */
bool windows_of_input(struct upload *upload, const struct series *series, struct sink *sink,
                      struct error *error);
/* Of a scan that a daemon has. `values` override its settings. */
bool windows_of_scan(tomod_scan *scan, const struct series *series, json_t *values, struct sink *sink,
                     const struct listener *listener, struct error *error);

/* Changes `values` to those of one window's job. */
void windows_choose(json_t *values, struct range frames);
/* Fixes in `values` what a first window's job has found, so that the later ones match it. */
void windows_follow(json_t *values, const json_t *report);
