/* A scan in files with the settings for it: the files' own, then a stored volume's, then those typed. */
#pragma once

#include "client/formats/source.h"
#include "client/recon/listener.h"
#include "client/recon/stored.h"
#include "proto/settings.h"

#define INPUT_HELP                                                                                           \
    "INPUT is an HDF5 file, FILE::DATASET, a TIFF file, folder or 'pattern', or a Nikon or Bruker scan:"

struct input {
    /* The caller sets these. */
    const struct listener *listener;
    bool joins_parts;

    /* The flags' targets. After input_open they have what came from elsewhere too. */
    struct source_options options;
    char settings_from[PATH_MAX];
    struct settings settings;

    const char *path;
    json_t *parts; /* if it joins_parts, the logs of connected scans. The source is then the first of them */
    json_t *typed_options, *typed_settings;
    struct source source;
    char stored_mask[PATH_MAX];
    struct source mask; /* it has no rows if there is none */
    json_t *values;     /* the settings that were stated anywhere, as texts and numbers */
    json_t *chosen;     /* those that the user chose; NULL if an older record hides which they are */
    struct fingerprint fingerprint;

    json_t *additions; /* what the stored report should say beyond the job's own: for sink->additions */
};
extern const struct field input_fields[];

/*  Call input_close even after a failure. */
bool input_open(struct input *input, const char *path, json_t *typed_options, json_t *typed_settings,
                struct error *error);
/* Then this opens the mask that was typed, or else the stored one, or with "none" neither. */
bool input_open_mask(struct input *input, const char *typed, struct error *error);
/* In place of input_open, for a volume to project. */
bool input_open_volume(struct input *input, const char *path, json_t *typed_settings, struct error *error);
void input_close(struct input *input);
/* Closes it, so that it can be opened again. */
void input_reset(struct input *input);

/* An input flag's value as a new text, with a relative path taken from that folder. */
json_t *input_place_in(const char *folder, const char *text);

/* The rows that the settings ask for, as far as the scan has them. */
struct range input_rows(const struct input *input);
