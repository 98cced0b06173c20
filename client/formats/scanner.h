/* A laboratory scanner's scan: numbered TIFF files, and a file beside them that has their geometry. */
#pragma once

#include "client/formats/ini.h"
#include "client/formats/source.h"

/* Starts zeroed, but for `source`, whose settings, metadata, needs and findings are filled. */
struct scanner {
    struct source *source;
    char path[PATH_MAX];
    struct ini ini; /* it holds the failure, if any */
    bool is_joined; /* as in source_options */

    /* A projection is NAME, SEPARATOR, a number and .tif. The texts are borrowed from `ini`. */
    const char *subfolder, *name, *separator;
    int64_t digits; /* 0 if they are not stated */
    int64_t least_files, most_files, rows, columns;

    double start_deg, step_deg; /* the second is NaN if it is not stated */
    bool lists_angles;          /* a file of their own has the true ones */
    bool may_lack_list;
    double pitch_mm;      /* 0 unless it is a helix */
    double drift_columns; /* of the axis, from the first projection to the last */
    double white;         /* 0 if there is none */
};

/* Whether the file is a Nikon or Bruker scan's own, and not that of a part whose whole has one too. */
bool scanner_describes_a_scan(const char *path);
/* A new array with the logs of the connected scans that the input stands for. It is empty for any other
 * input, and NULL if one is missing. */
json_t *bruker_list_parts(const char *input, struct error *error);
/* Sets `path` if the input is a scanner's file, or a folder with one. Fails for a folder with several. */
bool scanner_find(struct scanner *scanner, const char *input, struct error *error);
/* Reads the file, and returns the series of its projections, or NULL. */
json_t *scanner_read(struct scanner *scanner, struct error *error);
/* Once the source has its stacks: checks their size, and gives it its white level. */
bool scanner_complete(struct scanner *scanner, struct error *error);
/* A new array with an angle in radians for each projection, or NULL. */
double *scanner_angles(struct scanner *scanner, struct error *error);
/* Readers differ on the sign of Nikon's lists, so the stated step gives the direction. `turn` is a whole one
 * in the angles' unit. */
void scanner_follow_step(struct scanner *scanner, double *angles, double turn, const char *path);
void scanner_free(struct scanner *scanner);

/* ---- For each maker's reader */

void nikon_describe(struct scanner *scanner);
void bruker_describe(struct scanner *scanner);
/* Whether it is NAME~00.log or the like, beside a NAME.log. */
bool bruker_has_whole(const char *path);

/* A number above zero. If the file lacks it the result is NaN, and the user must give this setting. */
double scanner_positive(struct scanner *scanner, const char *section, const char *key, const char *setting);
/* Whether a lean or a shift that moves things by this many pixels can be left out. */
static inline bool scanner_is_slight(double pixels) {
    return pixels < 0.1 && pixels > -0.1;
}

/* These make a setting, unless the length is NaN. `key` is what the file calls it, in case that it is out of
 * range. */
void scanner_set(struct scanner *scanner, const char *setting, const char *key, json_t *value);
void scanner_set_mm(struct scanner *scanner, const char *setting, const char *key, double mm);
/* Adds a text to the metadata, if there is one. */
void scanner_note(struct scanner *scanner, const char *name, const char *text);
/* The file has something that cannot be applied: the scan is refused unless the user gives this setting. */
void scanner_need(struct scanner *scanner, const char *setting, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
