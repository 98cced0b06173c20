/* The datasets that are open. Each is opened by the first request that names it, and closed when it has not
 * been used for a while or its files have changed. So a request never depends on an earlier one. */
#pragma once

#include "client/workbench/dataset.h"

struct datasets {
    struct address *address;
    pthread_mutex_t lock;
    struct dataset *open; /* the one that was last used comes first */
    struct errand *errands;
    bool is_closing;
};

/* Any thread may make these calls. */

/* Returns what there is to say of the image, as a new object; or NULL. */
json_t *datasets_draw(struct datasets *datasets, struct wish *wish, struct image *image, struct error *error);
void datasets_cancel(struct datasets *datasets, const char *channel);
/* A new array. */
json_t *datasets_describe(struct datasets *datasets);
void datasets_tend(struct datasets *datasets);
/* Cancels the requests in hand, and refuses later ones. */
void datasets_cancel_all(struct datasets *datasets);
/* Once no other thread is left. */
void datasets_close(struct datasets *datasets);
