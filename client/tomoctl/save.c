/* tomoctl save: writes each scan's volume as the scan ends, unattended. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/tomoctl/terminal.h"
#include "proto/limits.h"
#include "proto/settings.h"

#define LONGEST_NAME 180 /* leaves room in a file's name for the rest of the pattern and a draft's suffix */
#define MOST_COPIES 10000
#define RECONNECT_US 500000

struct options {
    char output[PATH_MAX];
    int64_t count;
    struct sink_options sink;
    bool existing, quiet;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "Where to write, such as 'DIR/{name}.h5'; {name} and {id} are the scan's"},
    {"count", FIELD_INTEGER, AT(count), "none", 1, 1e15, .help = "Stop after this many scans"},
    {"existing", FIELD_BOOL, AT(existing), "false",
     .help = "Begin with the ended scans that the daemon still has"},
    {"force", FIELD_BOOL, AT(sink.force), "false",
     .help = "Replace an existing output; otherwise the new one gets _2, _3, ..."},
    {"parts", FIELD_BOOL, AT(sink.parts), "false",
     .help = "Keep NAME.h5's slices in a folder of files beside it, which is faster to write"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

struct saver {
    struct options options;
    struct server_options server;
    tomod_options *settings;
    tomod_client *client;
    int64_t saved, failed;
};

/* A name comes from another client, and must stay one harmless part of a path. */
static void make_file_name(const char *name, int64_t id, char out[LONGEST_NAME + 1]) {
    if (name[0])
        snprintf(out, LONGEST_NAME + 1, "%s", name);
    else
        snprintf(out, LONGEST_NAME + 1, "scan_%" PRId64, id);
    text_make_printable(out);
    for (char *at = out; *at; at++)
        if (strchr("/\\?", *at) || (at == out && strchr(".-", *at)))
            *at = '_';
}

/* A `copy` after the first is numbered after each of the fields. */
static bool fill_pattern(const char *pattern, const char *name, int64_t id, int copy, char path[PATH_MAX],
                         struct error *error) {
    char file_name[LONGEST_NAME + 1], number[16] = "";
    make_file_name(name, id, file_name);
    if (copy > 1)
        snprintf(number, sizeof number, "_%d", copy);
    int used = 0, fields = 0;
    while (*pattern && used < PATH_MAX) {
        const size_t room = (size_t)(PATH_MAX - used);
        const bool is_name = strncmp(pattern, "{name}", strlen("{name}")) == 0;
        const bool is_id = strncmp(pattern, "{id}", strlen("{id}")) == 0;
        if (*pattern == '{' && !is_name && !is_id)
            return fail(error, STATUS_INVALID, "the output may have the fields {name} and {id}, not '%s'",
                        pattern);
        used += is_name ? snprintf(path + used, room, "%s%s", file_name, number)
                : is_id ? snprintf(path + used, room, "%" PRId64 "%s", id, number)
                        : snprintf(path + used, room, "%c", *pattern);
        fields += is_name || is_id;
        pattern += is_name || is_id ? strcspn(pattern, "}") + 1 : 1;
    }
    return used >= PATH_MAX
               ? fail(error, STATUS_INVALID, "the output's path is too long")
               : fields > 0 || fail(error, STATUS_INVALID,
                                    "the output needs {name} or {id}, so that each scan has its own");
}

static bool choose_path(const struct options *options, const char *name, int64_t id, char path[PATH_MAX],
                        struct error *error) {
    for (int copy = 1; copy <= MOST_COPIES; copy++) {
        if (!fill_pattern(options->output, name, id, copy, path, error))
            return false;
        if (options->sink.force || access(path, F_OK) != 0) {
            /* The pattern chooses the format, not a dot in the scan's name. */
            const char *last = last_name(options->output);
            if (last[0] && !strchr(last, '.'))
                snprintf(path + strlen(path), PATH_MAX - strlen(path), "/");
            return true;
        }
    }
    return fail(error, STATUS_LIMIT, "%d outputs of that name exist already", MOST_COPIES);
}

/* So that a mistake in the pattern shows now, not after the night's first scan. */
static bool try_output(const struct options *options, struct error *error) {
    char path[PATH_MAX];
    struct sink sink;
    if (!choose_path(options, "", 0, path, error))
        return false;
    const bool ok = sink_open(&sink, path, options->sink, error);
    sink_close(&sink);
    return ok;
}

static bool save_scan(const struct saver *saver, tomod_scan *scan, struct error *error) {
    const double start = now_s();
    char path[PATH_MAX];
    struct sink sink;

    if (!choose_path(&saver->options, tomod_scan_name(scan), tomod_scan_id(scan), path, error))
        return false;
    const bool ok = sink_open(&sink, path, saver->options.sink, error) &&
                    recon_scan(scan, saver->settings, &sink, &terminal, error);
    if (ok)
        summarise_volume(&sink, now_s() - start, saver->options.quiet);

    sink_close(&sink);
    return ok;
}

static bool start_watching(struct saver *saver, bool existing, struct error *error) {
    tomod_disconnect(saver->client);
    return server_connect(&saver->client, &saver->server, NULL, error) &&
           LIBRARY(tomod_watch, saver->client, existing);
}

/* Takes up whatever the daemon has by then: after its restart, all of that is new. */
static void reconnect(struct saver *saver, struct error *error) {
    say("warning: %s; waiting for the daemon", error->text);
    while (command_goes_on(error) && !start_watching(saver, true, error))
        usleep(RECONNECT_US);
    if (command_goes_on(error))
        say("the daemon is back");
}

static bool save_scans(struct saver *saver, struct error *error) {
    command_catch_signals();
    if (!try_output(&saver->options, error) || !start_watching(saver, saver->options.existing, error))
        return false;
    if (!saver->options.quiet)
        say("waiting for scans");
    while (saver->saved + saver->failed != saver->options.count && command_goes_on(error)) {
        tomod_scan *scan;
        if (!LIBRARY(tomod_watch_next, &scan, saver->client, CREW_PATIENCE_MS)) {
            if (error->status != STATUS_TIMEOUT)
                reconnect(saver, error);
        } else if (save_scan(saver, scan, error)) {
            saver->saved++;
        } else {
            say("scan %" PRId64 " '%s' is not saved: %s", tomod_scan_id(scan), tomod_scan_name(scan),
                error->text);
            saver->failed++;
        }
        tomod_scan_close(scan);
    }
    return saver->failed == 0 || fail(error, STATUS_SYSTEM, "%" PRId64 " of %" PRId64 " scans were not saved",
                                      saver->failed, saver->saved + saver->failed);
}

static bool run(struct call *call, struct error *error) {
    struct saver saver = {.settings = tomod_options_new()};
    struct settings checked;
    enum { SETTINGS = 1 };
    struct flag_group groups[] = {
        {"Output:", option_fields, &saver.options, NULL},
        [SETTINGS] = {"Settings, which override each scan's own:", settings_table, &checked, NULL},
        {"The daemon:", server_fields, &saver.server, NULL},
        {0},
    };
    const bool ok = command_parse(call, groups, 0) &&
                    command_check(call, saver.options.output[0] ? NULL : "the output is missing") &&
                    options_add(saver.settings, groups[SETTINGS].given, error) && save_scans(&saver, error);
    tomod_disconnect(saver.client);
    tomod_options_free(saver.settings);
    return ok;
}

const struct command save_command = {"save", "-o 'DIR/{name}.h5' [OPTION]...",
                                     "Write each scan's volume as the scan ends", run};
