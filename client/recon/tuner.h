/* Makes cuts of one scan in files, with one set of settings after another. Each has the voxels that recon
 * would make. Only what a change has outdated is done again: the survey, the centre, or the upload. */
#pragma once

#include "client/recon/cut.h"
#include "client/recon/holding.h"

struct tuner {
    /* The caller sets these, and zeroes the rest. Of the upload it sets what it would for recon. */
    struct upload upload;
    const char *path;
    bool keeps_calibration; /* even when the centre changes */

    struct holding holding;
    int64_t surveys;      /* so far */
    json_t *surveyed;     /* the input's values, as the survey left them; NULL without one */
    json_t *description;  /* from survey_describe */
    json_t *pixels_key;   /* all that the uploaded pixels depend on */
    json_t *center;       /* what was found of it, as a small report; or NULL */
    json_t *center_key;   /* the beam hardening that it was found with */
    bool is_calibrated;   /* the survey itself found it */
    struct extent extent; /* of the last cut */
};

/* The flags that were typed, as texts. It keeps them, so they must not change. */
bool tuner_choose(struct tuner *tuner, json_t *options, json_t *settings, struct error *error);
/* Then this makes a cut. `changes` override the job's settings, and may be NULL. It returns the job's report,
 * with the input's additions, as a new object; or NULL. */
json_t *tuner_cut(struct tuner *tuner, struct cut *cut, json_t *changes, const struct cut_reader *reader,
                  struct error *error);

/* The next cut connects anew. */
void tuner_disconnect(struct tuner *tuner);
void tuner_close(struct tuner *tuner);
