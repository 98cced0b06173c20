/* What the queue is asked to do: the same as one `tomoctl recon`, or one `tomoctl batch`. */
#pragma once

#include "client/formats/sink.h"
#include "client/workbench/choices.h"

struct order {
    json_t *inputs;
    char output[PATH_MAX];
    bool is_batch;
    struct sink_options sink;
    struct choices choices;
};

/* Call order_free even after a failure. */
bool order_parse(struct order *order, json_t *request, struct error *error);
void order_free(struct order *order);

/* For a POSIX shell, as a new text. `daemon_flags` are those that tomoctl web was given. */
json_t *order_as_command(const struct order *order, json_t *daemon_flags);
