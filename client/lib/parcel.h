/* Sending chunks. A parcel is a chunk in the input ring. It stays there until the daemon has stored it, so
 * the ring is the client's credit, and after a cut connection the parcel can be sent again. */
#pragma once

#include "client/lib/scan.h"

/* These need the client's mutex. */
void parcels_take_answer(tomod_client *client, const json_t *answer);
void parcels_resend(tomod_client *client, struct link *link);
/* Those that no daemon will take any more. */
void parcels_drop_lost(tomod_client *client);
void parcels_forget_scan(tomod_scan *scan);

void parcels_free(tomod_client *client);
