/* Chunks on their way into the pool. serve_chunk hands each to a copy thread, and the reply, which returns
 * the client's credit, follows when it is stored. */
#pragma once

#include "daemon/clients/request.h"

void ingest_finish_copies(struct server *server);
