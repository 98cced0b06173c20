/* A sample may be wider than the domain too. What lies beyond would pile up inside, so it is taken off the
 * measured lines first. Nothing measured says how much that is. So each sinogram's sample is taken for an
 * even cylinder, whose radius follows from how its mean line falls towards the edges. What is not round about
 * it shows as slow waves that filtered back-projection does not explain, and those go too. */
#pragma once

#include "gpu/methods/method.h"

/* Changes the first sinogram. It reads SUPPORT, and overwrites what start_from_fbp does. */
bool overhang_remove(struct run *run, struct error *error);
