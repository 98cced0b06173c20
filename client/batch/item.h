/* What a batch does with one scan. */
#pragma once

#include "client/batch/batch.h"

/* Opens the scan, to see whether its output is missing or outdated. Sets its state. */
void item_examine(struct batch *batch, struct item *item);
/* Once one_range has its range: whether the output is still what is wanted. */
void item_compare(struct batch *batch, struct item *item);
/* A hash of the path's own size and time. It opens nothing. */
uint64_t item_glance(const struct item *item);
void item_fail(struct item *item, const struct error *reason);
struct subject item_subject(const struct item *item);

/* These use the batch's connection. Several threads may call them at once, for different items. */
bool item_find_range(const struct batch *batch, struct item *item, const struct listener *listener,
                     struct error *error);
/* *report is the record, which the caller frees. */
bool item_make(const struct batch *batch, struct item *item, const struct listener *listener, json_t **report,
               struct error *error);

/* For a volume that is done: gives the ledger its entry, if that has been lost. */
bool item_mend_entry(const struct batch *batch, const struct item *item, struct error *error);
