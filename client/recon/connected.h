/* Bruker's connected scans: each part is reconstructed, and their volumes are stitched. */
#pragma once

#include "client/formats/sink.h"
#include "client/recon/upload.h"

bool connected_run(struct upload *upload, struct sink *sink, struct error *error);
