/* Takes changes of the beam out of a source's projections as they are read: between any number of series of
 * flats, and from frame to frame by a monitor. They become float32 counts, as if under the first series. */
#pragma once

#include "client/formats/source.h"

/* Whether flats were taken between projections. */
bool source_has_flats_between(const struct source *source);
/* Leaves the source with only its first series of flats. `uses_flats` is false if a white level replaces
 * them. */
bool source_steady_beam(struct source *source, bool by_monitor, bool uses_flats, float zinger_ratio,
                        struct error *error);

/* For source_read and source_close. */
bool beam_read(struct source *source, struct range frames, struct range rows, float *out,
               struct error *error);
void beam_free(struct beam *beam);
