/* What --settings-from takes from a volume's record. On the scan that it was made from, that is everything.
 * On another, it is only what the user chose. */
#pragma once

#include "client/formats/source.h"

/* Of a scan's shape and some of its pixels, in hex. Its first digit is the version of this rule. */
struct fingerprint {
    char text[20];
};
bool fingerprint_take(struct fingerprint *fingerprint, struct source *source, struct error *error);

/* The settings that the user chose for the record's volume, borrowed; NULL if the record does not say. */
json_t *stored_choices(const json_t *record);
/* The settings that apply to this scan, borrowed. */
json_t *stored_settings_for(const json_t *record, const struct fingerprint *fingerprint);
/* For a record that does not say what was chosen: warns of those of `applied` that crop the scan, or override
 * what its files state. */
void stored_warn(json_t *applied, struct source *source);

/* Replaces the source's shifts with those that a report has for each of its frames. */
bool stored_take_shifts(const json_t *report, struct source *source, struct error *error);
