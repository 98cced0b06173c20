#include "client/batch/report.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "proto/warnings.h"

#define LEAST_PAUSE_S 2.0
/* The report takes at most one part in so many of the time. */
#define PAUSE_FACTOR 30
#define NEIGHBOURS 4
/* Centres within this many columns agree. */
#define AGREEMENT 2.0

static const struct report_form *const forms[] = {&summary_form, &page_form};

/* All that is kept of an entry while the others are read. */
struct line {
    const char *file;
    char output[256], columns[24];
    double center, usual_center; /* the second is NaN unless the first strays from it */
    enum verdict verdict;
};

static bool check_form(const struct report *report, const struct report_form *form, struct error *error) {
    char path[PATH_MAX + 16], start[256] = "";
    snprintf(path, sizeof path, "%s%s", report->ledger.folder, form->name);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    const bool is_ours =
        read_at(fd, start, (int64_t)strlen(form->start), 0) && strcmp(start, form->start) == 0;
    close(fd);
    return is_ours ||
           fail(error, STATUS_INVALID,
                "%s is not as tomoctl wrote it, and the report would replace it: move it away", path);
}

bool report_open(struct report *report, const char *pattern, struct error *error) {
    *report = (struct report){.due_at = now_s() + LEAST_PAUSE_S};
    ledger_init(&report->ledger, pattern);
    return (make_folders_for(report->ledger.folder) ||
            fail(error, STATUS_SYSTEM, "cannot make %s: %m", report->ledger.folder)) &&
           check_form(report, forms[0], error) && check_form(report, forms[1], error);
}

bool report_is_due(const struct report *report) {
    return now_s() >= report->due_at;
}

/* Nearly every real scan has some of these, and they say nothing against it. */
static bool is_harmless(const char *code) {
    static const char *const codes[] = {"repaired_pixels", "pixels_taken_square", "connected_scan"};
    bool is = false;
    for (size_t i = 0; code && i < COUNT_OF(codes); i++)
        is |= strcmp(code, codes[i]) == 0;
    return is;
}

static enum verdict judge(const json_t *entry) {
    const json_t *codes = json_object_get(entry, "warning_codes");
    bool is_fine = true;
    for (size_t i = 0; i < json_array_size(codes); i++)
        is_fine &= is_harmless(json_string_value(json_array_get(codes, i)));
    return json_object_get(entry, "error") ? VERDICT_FAILED : is_fine ? VERDICT_FINE : VERDICT_DOUBTFUL;
}

static int by_name(const void *one, const void *other) {
    const struct line *a = one, *b = other;
    const int order = series_compare(a->output, b->output);
    return order ? order : strcmp(a->output, b->output);
}

/* It strays if it agrees with none of the nearest scans of its width, though two of those agree. So neither a
 * slow drift counts, nor a new alignment in the night. */
static double find_usual_center(const struct line *lines, int64_t count, int64_t at) {
    double near[NEIGHBOURS], usual = NAN;
    int found = 0;
    for (int64_t step = 1; step < 2 * count && found < NEIGHBOURS; step++) {
        const int64_t other = at + (step % 2 ? -(step + 1) / 2 : step / 2);
        if (other >= 0 && other < count && !isnan(lines[other].center) &&
            strcmp(lines[other].columns, lines[at].columns) == 0)
            near[found++] = lines[other].center;
    }
    for (int i = found - 1; i >= 0; i--) {
        if (!(fabs(near[i] - lines[at].center) > AGREEMENT))
            return NAN;
        for (int k = 0; k < i; k++)
            usual = fabs(near[i] - near[k]) <= AGREEMENT ? (near[i] + near[k]) / 2 : usual;
    }
    return usual;
}

static int64_t read_lines(const struct ledger *ledger, const json_t *files, struct line *lines) {
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        json_t *entry = ledger_read(ledger, file), *center = json_object_get(entry, "center");
        if (entry && ledger_entry_holds(ledger, entry)) {
            struct line *line = &lines[count++];
            *line = (struct line){file, .center = json_is_number(center) ? json_number_value(center) : NAN,
                                  .verdict = judge(entry)};
            snprintf(line->output, sizeof line->output, "%s", message_text(entry, "output"));
            snprintf(line->columns, sizeof line->columns, "%s", message_text(entry, "columns"));
        }
        json_decref(entry);
    }
    qsort(lines, (size_t)count, sizeof *lines, by_name);
    for (int64_t i = 0; i < count; i++)
        if (!isnan(lines[i].usual_center = find_usual_center(lines, count, i)))
            lines[i].verdict = VERDICT_DOUBTFUL;
    return count;
}

static void print_lines(const struct ledger *ledger, const struct line *lines, int64_t count,
                        FILE *outs[COUNT_OF(forms)]) {
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        for (int64_t i = 0; i < count; i++) {
            json_t *entry = (int)lines[i].verdict == verdict ? ledger_read(ledger, lines[i].file) : NULL;
            if (entry && !isnan(lines[i].usual_center))
                warnings_add(entry, WARNING_CENTER_STRAYS, lines[i].center, lines[i].usual_center);
            for (size_t k = 0; entry && k < COUNT_OF(forms); k++)
                forms[k]->add(outs[k], entry, i + 1, lines[i].verdict);
            json_decref(entry);
        }
}

static bool write_forms(const struct report *report, const struct line *lines, int64_t count,
                        struct error *error) {
    struct draft drafts[COUNT_OF(forms)] = {0};
    FILE *outs[COUNT_OF(forms)] = {0};
    bool ok = true;
    for (size_t k = 0; ok && k < COUNT_OF(forms); k++) {
        char path[PATH_MAX + 16];
        snprintf(path, sizeof path, "%s%s", report->ledger.folder, forms[k]->name);
        ok = check_form(report, forms[k], error) && draft_begin(&drafts[k], path, NULL, true, error) &&
             ((outs[k] = fopen(drafts[k].path, "we")) ||
              fail(error, STATUS_SYSTEM, "cannot write %s: %m", path));
        if (ok) {
            fputs(forms[k]->start, outs[k]);
            forms[k]->begin(outs[k], report->counts);
        }
    }
    if (ok)
        print_lines(&report->ledger, lines, count, outs);
    for (size_t k = 0; k < COUNT_OF(forms); k++) {
        const bool printed = outs[k] && fputs(forms[k]->ending, outs[k]) >= 0 && !ferror(outs[k]);
        const bool closed = outs[k] && fclose(outs[k]) == 0;
        ok = ok &&
             ((printed && closed) ||
              fail(error, STATUS_SYSTEM, "cannot write %s: %m", drafts[k].final_path)) &&
             draft_publish(&drafts[k], error);
        draft_discard(&drafts[k]);
    }
    return ok;
}

bool report_write(struct report *report, struct error *error) {
    const double start = now_s();
    json_t *files = ledger_list(&report->ledger);
    struct line *lines = calloc(json_array_size(files) + 1, sizeof *lines);
    const int64_t count = lines ? read_lines(&report->ledger, files, lines) : 0;
    memset(report->counts, 0, sizeof report->counts);
    for (int64_t i = 0; i < count; i++)
        report->counts[lines[i].verdict]++;
    const bool ok =
        lines ? write_forms(report, lines, count, error) : fail(error, STATUS_NO_MEMORY, "out of memory");
    free(lines);
    json_decref(files);
    report->due_at = now_s() + fmax(LEAST_PAUSE_S, PAUSE_FACTOR * (now_s() - start));
    return ok;
}

char *report_settings(const json_t *entry) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    const char *name;
    json_t *value;
    if (!out)
        return NULL;
    json_object_foreach(json_object_get(entry, "settings"), name, value) {
        fprintf(out, "%s%s=", ftell(out) > 0 ? " " : "", name);
        json_is_string(value)
            ? fputs(json_string_value(value), out)
            : json_dumpf(value, out, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(10));
    }
    fclose(out);
    return text;
}
