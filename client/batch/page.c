/* The report as one page, with its pictures inside it and no script. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/batch/report.h"

#define START                                                                                                \
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"generator\" "               \
    "content=\"tomod\">\n"

static const char head[] =
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n"
    "<title>Reconstructions</title>\n"
    "<style>\n"
    ":root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; --faint: #777 }\n"
    "body { max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem }\n"
    "h1 { margin: 0; font-size: 1.5rem } h2 { margin: 0 0 .3rem; font-size: 1.1rem }\n"
    "article { display: flex; flex-wrap: wrap; gap: .5rem 1rem; margin: .6rem 0; padding: .7rem 1rem;\n"
    "  background: #8881; border-left: 5px solid var(--mark); overflow-wrap: anywhere }\n"
    ".failed { --mark: #d33 } .doubtful { --mark: #c70 } .fine { --mark: #294 }\n"
    "article > div { flex: 1 1 22rem } h2 small { color: var(--mark); margin-left: .6rem }\n"
    "article > .views { flex: 0 1 auto; display: flex; gap: .3rem }\n"
    "figure { margin: 0 } figcaption { color: var(--faint); font-size: .8rem; text-align: center }\n"
    "img { display: block; width: 192px; max-width: 100%; aspect-ratio: 1; object-fit: contain; background: "
    "#000 }\n"
    "dl { display: grid; grid-template-columns: 5rem 1fr; margin: 0 } dt { color: var(--faint) } dd { "
    "margin: 0 }\n"
    "ul { margin: .4rem 0; padding-left: 1.1rem }\n"
    "</style>\n"
    "<h1>Reconstructions</h1>\n";

static const char *const verdict_names[] = {"failed", "doubtful", "fine"};

static void print_text(FILE *out, const char *text) {
    for (; text && *text; text++)
        *text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\''
            ? fprintf(out, "&#%d;", *text)
            : fputc(*text, out);
}

static void begin(FILE *out, const int64_t counts[VERDICT_COUNT]) {
    fputs(head, out);
    fprintf(out,
            "<p>%" PRId64 " failed, %" PRId64 " doubtful and %" PRId64
            " fine, in that order. <a href=\"" REPORT_SUMMARY "\">" REPORT_SUMMARY
            "</a> has the same for a spreadsheet.</p>\n",
            counts[VERDICT_FAILED], counts[VERDICT_DOUBTFUL], counts[VERDICT_FINE]);
}

static double number_in(const json_t *entry, const char *name) {
    return json_number_value(json_object_get(entry, name));
}

static void print_fact(FILE *out, const char *title, const char *text) {
    if (!text || !text[0])
        return;
    fprintf(out, "<dt>%s<dd>", title);
    print_text(out, text);
}

static void print_volume(FILE *out, const json_t *entry) {
    const json_t *range = json_object_get(entry, "output_range");
    if (json_is_number(json_object_get(entry, "center")))
        fprintf(out, "<dt>Centre<dd>%.2f", number_in(entry, "center"));
    if (json_is_number(json_object_get(entry, "center")) && json_object_get(entry, "center_confidence"))
        fprintf(out, ", found with a confidence of %.2f", number_in(entry, "center_confidence"));
    fputs("<dt>Volume<dd><a href=\"./", out);
    print_text(out, message_text(entry, "link"));
    fputs("\">", out);
    print_text(out, message_text(entry, "output"));
    fputs("</a>, ", out);
    if (number_in(entry, "times") > 0)
        fprintf(out, "%.0f times of ", number_in(entry, "times"));
    fprintf(out, "%.0f &times; %.0f &times; %.0f ", number_in(entry, "slices"), number_in(entry, "height"),
            number_in(entry, "width"));
    print_text(out, message_text(entry, "pixel_type"));
    if (json_is_array(range))
        fprintf(out, " for %.6g to %.6g", json_number_value(json_array_get(range, 0)),
                json_number_value(json_array_get(range, 1)));
    if (number_in(entry, "voxel_size_m") > 0)
        fprintf(out, ", voxels of %.4g &micro;m", 1e6 * number_in(entry, "voxel_size_m"));
}

static void print_findings(FILE *out, const json_t *entry) {
    const json_t *warnings = json_object_get(entry, "warnings");
    fputs("<ul>", out);
    if (json_object_get(entry, "error")) {
        fputs("<li>", out);
        print_text(out, message_text(entry, "error"));
    }
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        fputs("<li>", out);
        print_text(out, json_string_value(json_array_get(warnings, i)));
    }
    fputs("</ul>", out);
}

static void print_views(FILE *out, const json_t *thumbnails) {
    static const char *const planes[THUMBNAIL_COUNT] = {"xy", "xz", "yz"};
    fputs("<div class=\"views\">", out);
    for (size_t i = 0; i < json_array_size(thumbnails) && i < THUMBNAIL_COUNT; i++) {
        fprintf(out, "<figure><img alt=\"The middle %s plane\" src=\"data:image/png;base64,", planes[i]);
        print_text(out, json_string_value(json_array_get(thumbnails, i)));
        fprintf(out, "\"><figcaption>%s</figcaption></figure>", planes[i]);
    }
    fputs("</div>", out);
}

static void add(FILE *out, const json_t *entry, int64_t number, enum verdict verdict) {
    char *settings = report_settings(entry);
    fprintf(out, "<article class=\"%s\" id=\"scan-%" PRId64 "\"><div><h2><bdi>", verdict_names[verdict],
            number);
    print_text(out, message_text(entry, "name"));
    fprintf(out, "</bdi> <small>%s</small></h2>", verdict_names[verdict]);
    print_findings(out, entry);
    fputs("<dl>", out);
    if (verdict != VERDICT_FAILED) {
        print_volume(out, entry);
        print_fact(out, "Settings", settings && settings[0] ? settings : "the defaults");
    }
    print_fact(out, "Input", message_text(entry, "input"));
    print_fact(out, "Time", message_text(entry, "date"));
    if (json_object_get(entry, "seconds"))
        fprintf(out, ", in %.1f s", number_in(entry, "seconds"));
    fputs("</dl></div>", out);
    print_views(out, json_object_get(entry, "thumbnails"));
    fputs("</article>\n", out);
    free(settings);
}

const struct report_form page_form = {REPORT_PAGE, START, begin, add, "</html>\n"};
