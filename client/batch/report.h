/* The morning's report: index.html and summary.csv, from all that a ledger has. */
#pragma once

#include "client/batch/ledger.h"

#define REPORT_PAGE "index.html"
#define REPORT_SUMMARY "summary.csv"

enum verdict { VERDICT_FAILED, VERDICT_DOUBTFUL, VERDICT_FINE, VERDICT_COUNT };

struct report {
    struct ledger ledger;
    double due_at;
    int64_t counts[VERDICT_COUNT]; /* as last written */
};

/* Makes the folder. Fails if another program's files have the report's names. */
bool report_open(struct report *report, const char *pattern, struct error *error);
bool report_write(struct report *report, struct error *error);
/* Whether it is time to write it again. A long report is written less often. */
bool report_is_due(const struct report *report);

/* ---- Its two forms */

struct report_form {
    const char *name;
    const char *start; /* by which it is known */
    void (*begin)(FILE *out, const int64_t counts[VERDICT_COUNT]);
    /* `number` is the scan's place in the order of the names. */
    void (*add)(FILE *out, const json_t *entry, int64_t number, enum verdict verdict);
    const char *ending;
};
extern const struct report_form page_form, summary_form;

/* An entry's settings, as "filter=hann bin=2". The caller frees the text. */
char *report_settings(const json_t *entry);
