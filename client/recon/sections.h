/* A long helix is reconstructed in sections, so that the daemon needs room only for one section's frames. */
#pragma once

#include "client/recon/download.h"
#include "client/recon/upload.h"

/* Whether upload->needs calls for them. */
bool sections_are_needed(const struct upload *upload);
/* The input's values must have a centre. */
bool sections_run(struct upload *upload, struct sink *sink, struct error *error);
