/* Projectors. These need the client's mutex. */
#pragma once

#include "client/lib/client.h"

/* Whether the answer is to one of their calls. */
bool projectors_take_answer(tomod_client *client, json_t *answer);
/* Asks again for the calls that have not been answered. */
void projectors_resume(tomod_client *client);
