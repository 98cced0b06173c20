#include "client/batch/ledger.h"

#include <ctype.h>
#include <dirent.h>
#include <math.h>
#include <resolv.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/name_pattern.h"
#include "client/formats/picture.h"
#include "client/formats/place.h"
#include "client/formats/record.h"
#include "proto/hash.h"
#include "proto/settings.h"
#include "proto/warnings.h"

struct path {
    char text[PATH_MAX + NAME_MAX + 32];
};

void ledger_init(struct ledger *ledger, const char *pattern) {
    pattern_folder(pattern, ledger->folder);
}

static const char *within(const struct ledger *ledger, const char *output) {
    return output +
           (strncmp(output, ledger->folder, strlen(ledger->folder)) == 0 ? strlen(ledger->folder) : 0);
}

static struct path path_of(const struct ledger *ledger, const char *file, const char *kind) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s" LEDGER_FOLDER "/%.255s%s", ledger->folder, file, kind);
    return path;
}

static struct path path_for(const struct ledger *ledger, const char *output, const char *kind) {
    return path_of(ledger, hash_digits(hash_text(HASH_START, within(ledger, output))).text, kind);
}

static bool store(const struct ledger *ledger, struct path path, json_t *note, struct error *error) {
    char draft[sizeof path.text + 8];
    snprintf(draft, sizeof draft, "%s.new", path.text);
    json_object_set_new(note, "format_version", json_integer(LEDGER_VERSION));
    const bool ok = make_folders_for(path.text) &&
                    json_dump_file(note, draft, JSON_REAL_PRECISION(15)) == 0 &&
                    rename(draft, path.text) == 0;
    json_decref(note);
    return ok || fail(error, STATUS_SYSTEM, "cannot write the report in %s: %m", ledger->folder);
}

bool ledger_store(const struct ledger *ledger, const char *output, const char *kind, json_t *note,
                  struct error *error) {
    return store(ledger, path_for(ledger, output, kind), note, error);
}

static json_t *load(struct path path) {
    json_t *note = json_load_file(path.text, 0, NULL);
    if (message_integer(note, "format_version") == LEDGER_VERSION)
        return note;
    json_decref(note);
    return NULL;
}

json_t *ledger_find(const struct ledger *ledger, const char *output, const char *kind) {
    return load(path_for(ledger, output, kind));
}

json_t *ledger_read(const struct ledger *ledger, const char *file) {
    return load(path_of(ledger, file, ""));
}

json_t *ledger_list(const struct ledger *ledger) {
    json_t *files = json_array();
    DIR *folder = opendir(path_of(ledger, "", "").text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (has_suffix(entry->d_name, LEDGER_ENTRY))
            json_array_append_new(files, json_string(entry->d_name));
    if (folder)
        closedir(folder);
    return files;
}

/* ---- Entries */

/* As in a URL, which serves for any bytes. */
static json_t *as_link(const char *path) {
    char link[3 * PATH_MAX + 1], *end = link;
    for (const unsigned char *at = (const unsigned char *)path; *at && end < link + sizeof link - 3; at++)
        end += snprintf(end, 4, isalnum(*at) || strchr("/._-", *at) ? "%c" : "%%%02X", *at);
    return json_stringn(link, (size_t)(end - link));
}

static bool link_leads_somewhere(const char *folder, const char *link) {
    char path[2 * PATH_MAX], *end = path + snprintf(path, PATH_MAX, "%s", folder);
    for (; *link && end < path + sizeof path - 1; link++) {
        const bool is_coded = link[0] == '%' && link[1] && link[2];
        *end++ = (char)(is_coded ? strtol((char[]){link[1], link[2], 0}, NULL, 16) : *link);
        link += is_coded ? 2 : 0;
    }
    *end = 0;
    return access(path, F_OK) == 0;
}

bool ledger_entry_holds(const struct ledger *ledger, const json_t *entry) {
    if (!json_object_get(entry, "error"))
        return link_leads_somewhere(ledger->folder, message_text(entry, "link"));
    return !json_object_get(entry, "input_link") ||
           link_leads_somewhere("", message_text(entry, "input_link"));
}

/* JSON is UTF-8, and a file's name need not be. */
static json_t *as_text(const char *bytes) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s", bytes);
    text_make_printable(text);
    json_t *kept = json_string(text);
    for (char *at = text; !kept && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    return kept ? kept : json_string(text);
}

/* By its input if it has one, since the output may be another scan's, and may be named anew. */
static struct path failure_path(const struct ledger *ledger, struct subject subject) {
    struct place place;
    char real[PATH_MAX];
    place_parse(&place, subject.input ? subject.input : subject.output, "");
    const uint64_t hash = hash_text(
        hash_text(HASH_START, subject.input && realpath(place.file, real) ? real : place.file), place.object);
    return path_of(ledger, hash_digits(hash).text, ".failed" LEDGER_ENTRY);
}

json_t *ledger_find_failure(const struct ledger *ledger, struct subject subject) {
    return load(failure_path(ledger, subject));
}

void ledger_forget_failure(const struct ledger *ledger, struct subject subject) {
    unlink(failure_path(ledger, subject).text);
}

static json_t *begin_entry(const struct ledger *ledger, struct subject subject) {
    struct place place;
    char real[PATH_MAX];
    place_parse(&place, subject.input ? subject.input : "", "");
    json_t *entry =
        json_pack("{so so so so so*}", "name", as_text(subject.name), "input",
                  as_text(subject.input ? subject.input : ""), "output",
                  as_text(within(ledger, subject.output)), "link", as_link(within(ledger, subject.output)),
                  "input_link", realpath(place.file, real) ? as_link(real) : NULL);
    json_object_update_new(entry, warnings_new());
    record_stamp(entry);
    return entry;
}

static json_t *encode_thumbnail(const struct thumbnail *thumbnail, struct interval contrast) {
    size_t size = 0;
    char *bytes = picture_encode(
        &(struct picture){thumbnail->values, thumbnail->width, thumbnail->height, contrast, NULL}, &size,
        &(struct error){0});
    char *digits = bytes ? malloc(2 * size + 4) : NULL;
    json_t *text = digits && b64_ntop((const unsigned char *)bytes, size, digits, 2 * size + 4) > 0
                       ? json_string(digits)
                       : NULL;
    free(digits);
    free(bytes);
    return text;
}

/* Those that the user chose. If the record does not say, those that are neither a default nor found. */
static json_t *describe_settings(const json_t *report) {
    json_t *used = json_object_get(report, "settings"),
           *chosen = json_object_get(json_object_get(report, "input"), "chosen");
    if (chosen)
        return json_copy(chosen);
    struct settings defaults;
    json_t *shown = json_object();
    fields_set_defaults(settings_table, &defaults);
    for (const struct field *field = settings_table; field->name; field++) {
        json_t *usual = field_to_json(field, &defaults), *value = json_object_get(used, field->name);
        if (strcmp(field->fallback, "auto") != 0 && strcmp(field->fallback, "all") != 0 &&
            !json_equal(usual, value) &&
            !(json_is_number(value) && json_number_value(value) == json_number_value(usual) &&
              json_is_number(usual)))
            json_object_set(shown, field->name, value);
        json_decref(usual);
    }
    return shown;
}

bool ledger_note_volume(const struct ledger *ledger, struct subject subject, struct sink *sink,
                        double seconds, struct error *error) {
    static const char *const copied[] = {
        "date",  "center_confidence", "times",        "slices",        "height",
        "width", "pixel_type",        "voxel_size_m", "clipped_share", RECORD_BATCH};
    static const char *const settings[] = {"center", "columns", "output_range"};
    json_t *entry = begin_entry(ledger, subject), *thumbnails = json_array();
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        if (json_object_get(sink->report, copied[i]))
            json_object_set(entry, copied[i], json_object_get(sink->report, copied[i]));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        json_object_set(entry, settings[i],
                        json_object_get(json_object_get(sink->report, "settings"), settings[i]));
    const struct interval contrast = digest_contrast(&sink->digest);
    for (int i = 0; sink->digest.samples && i < THUMBNAIL_COUNT; i++)
        json_array_append_new(thumbnails, encode_thumbnail(&sink->digest.thumbnails[i], contrast));
    json_object_update_new(entry, json_pack("{so so so*}", "thumbnails", thumbnails, "settings",
                                            describe_settings(sink->report), "seconds", json_real(seconds)));
    warnings_copy(entry, json_object_get(sink->report, "input"), NULL);
    warnings_copy(entry, sink->report, NULL);
    ledger_forget_failure(ledger, subject);
    return ledger_store(ledger, subject.output, LEDGER_ENTRY, entry, error);
}

bool ledger_note_failure(const struct ledger *ledger, struct subject subject, const char *reason,
                         struct error *error) {
    json_t *entry = begin_entry(ledger, subject), *older = ledger_find(ledger, subject.output, LEDGER_ENTRY);
    if (json_equal(json_object_get(older, "input_link"), json_object_get(entry, "input_link")))
        unlink(path_for(ledger, subject.output, LEDGER_ENTRY).text);
    json_decref(older);
    json_object_set_new(entry, "error", as_text(reason));
    return store(ledger, failure_path(ledger, subject), entry, error);
}
