/* The report as CSV. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "client/batch/report.h"

/* Excel needs the byte order mark to read UTF-8. The first heading is one that programs can do without. */
#define START "\ufeffnumber,name,status,"
#define LONGEST_EXACT_DIGITS 11

static void begin(FILE *out, const int64_t counts[VERDICT_COUNT]) {
    (void)counts;
    fputs("doubtful,center,center_confidence,warnings,warning_codes,error,seconds,date,slices,height,width,"
          "voxel_size_um,clipped_share,settings,input,output\r\n",
          out);
}

/* A spreadsheet would run it as a formula, or make a number or a date of it that reads differently. */
static bool would_be_changed(const char *text) {
    text += strspn(text, " ");
    const size_t digits = strspn(text, "0123456789");
    if (digits > 0 && !text[digits])
        return (text[0] == '0' && digits > 1) || digits > LONGEST_EXACT_DIGITS;
    return (text[0] && strchr("=+-@'", text[0])) ||
           (digits > 0 && !text[strspn(text, "0123456789.,:/%eE+- ")]) || strcasecmp(text, "true") == 0 ||
           strcasecmp(text, "false") == 0;
}

static void print_text(FILE *out, const char *text) {
    char *marked = NULL;
    fputc(',', out);
    if (text && text[0] && asprintf(&marked, "%s%s", would_be_changed(text) ? "'" : "", text) > 0)
        csv_fwrite(out, marked, strlen(marked));
    free(marked);
}

static void print_texts(FILE *out, const json_t *texts, const char *joint) {
    char *joined = NULL;
    size_t size;
    FILE *all = open_memstream(&joined, &size);
    for (size_t i = 0; all && i < json_array_size(texts); i++)
        if (json_is_string(json_array_get(texts, i)))
            fprintf(all, "%s%s", i ? joint : "", json_string_value(json_array_get(texts, i)));
    if (all)
        fclose(all);
    print_text(out, joined);
    free(joined);
}

static void print_number(FILE *out, const json_t *entry, const char *name, int digits, double scale) {
    fputc(',', out);
    if (json_is_number(json_object_get(entry, name)))
        fprintf(out, "%.*g", digits, scale * json_number_value(json_object_get(entry, name)));
}

static void add(FILE *out, const json_t *entry, int64_t number, enum verdict verdict) {
    char *settings = report_settings(entry);
    fprintf(out, "%lld", (long long)number);
    print_text(out, message_text(entry, "name"));
    fputs(verdict == VERDICT_FAILED ? ",failed," : verdict == VERDICT_DOUBTFUL ? ",ok,yes" : ",ok,no", out);
    print_number(out, entry, "center", 7, 1);
    print_number(out, entry, "center_confidence", 2, 1);
    print_texts(out, json_object_get(entry, "warnings"), " | ");
    print_texts(out, json_object_get(entry, "warning_codes"), " ");
    print_text(out, message_text(entry, "error"));
    print_number(out, entry, "seconds", 4, 1);
    print_text(out, message_text(entry, "date"));
    print_number(out, entry, "slices", 9, 1);
    print_number(out, entry, "height", 9, 1);
    print_number(out, entry, "width", 9, 1);
    print_number(out, entry, "voxel_size_m", 7, 1e6);
    print_number(out, entry, "clipped_share", 3, 1);
    print_text(out, settings);
    print_text(out, message_text(entry, "input"));
    print_text(out, message_text(entry, "output"));
    fputs("\r\n", out);
    free(settings);
}

const struct report_form summary_form = {REPORT_SUMMARY, START, begin, add, ""};
