/* The workbench's requests, apart from HTTP. docs/workbench.md lists them. The caller has raised the fence.
 */
#pragma once

#include "client/workbench/datasets.h"
#include "client/workbench/queue.h"

struct workbench {
    char token[SESSION_TOKEN_LENGTH + 1];
    json_t *daemon_flags; /* as typed, for the commands that it spells out */
    struct address address;
    struct datasets datasets;
    struct queue queue;
    pthread_t tender;
    atomic_bool is_closing;
};

/* It keeps the flags. */
bool workbench_open(struct workbench *workbench, const struct server_options *server, json_t *daemon_flags,
                    struct error *error);
/* Once no request is in hand. Returns how many tasks were cancelled. */
int workbench_close(struct workbench *workbench);

/* `token` may be NULL. */
bool workbench_admits(const struct workbench *workbench, const char *token);

/* Any thread may ask. Returns a new object, or NULL. If the answer is a picture,
 * that fills the image. */
json_t *workbench_answer(struct workbench *workbench, const char *name, json_t *request, struct image *image,
                         struct error *error);
