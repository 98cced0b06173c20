/* What tomoctl must know of a cone's geometry before it can ask a daemon. The settings may be incomplete or
 * impossible: these then give NaN or a harmless number, and the daemon says what is wrong. */
#ifndef CLIENT_TOMOCTL_CONE_H
#define CLIENT_TOMOCTL_CONE_H

#include "client/recon/input.h"

/* The rows on which the slices that are asked for cross the axis. In a parallel beam, the input's rows. */
struct range cone_rows(const struct input *input);
/* About how many detector rows the rays through one slice reach, at most, for slices on these rows. */
double cone_spread_rows(const struct input *input, struct range rows);
/* By how much a slice is wider than the binned detector, in voxels, because voxel_size is stated. */
double cone_widening(const struct input *input);
/* The height in metres, as volume_offset_z has it, of the middle one of the slices that are asked for. */
double cone_middle_z(const struct input *input);

#endif
