/* tomoctl save: writes each scan's volume as the scan ends, once, unattended.
 *
 * The daemon knows it by its output pattern, and keeps each scan for it until it has released that. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/tomoctl/save_rings.h"

#define RECONNECT_US 200000
#define RETRY_S 3.0
#define RING_PATIENCE_MS 20

struct options {
    struct save_output output;
    int64_t count;
    bool existing, forget;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output.pattern.text), "", .max = PATH_MAX - 1,
     .help = "Where to write, such as 'DIR/{name}.h5'; {name} and {id} are the scan's"},
    {"count", FIELD_INTEGER, AT(count), "none", 1, 1e15,
     .help = "Stop after this many scans, or windows of a ring"},
    {"existing", FIELD_BOOL, AT(existing), "false",
     .help = "Begin with the ended scans that the daemon has from before the first save to this output"},
    {"forget", FIELD_BOOL, AT(forget), "false",
     .help = "Only tell the daemon to keep no more scans for this output"},
    {"force", FIELD_BOOL, AT(output.pattern.sink.force), "false",
     .help = "Replace an existing output; otherwise the new one gets _2, _3, ..."},
    SINK_FIELDS(AT(output.pattern.sink)),
    {"report", FIELD_BOOL, AT(output.has_report), "false",
     .help = "Keep index.html and summary.csv in the output's folder, as batch does"},
    {"quiet", FIELD_BOOL, AT(output.quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

/* A scan that the daemon has handed out. */
struct errand {
    struct errand *next;
    tomod_scan *scan; /* NULL while the daemon is away */
    struct saved_scan named;
    bool may_be_written;
    double due_at;
    struct error failure; /* of its last write */
};

struct saver {
    struct options options;
    struct server_options server;
    json_t *settings;
    char *watcher_name, epoch[SESSION_TOKEN_LENGTH + 1];
    tomod_client *client;
    bool daemon_has_state;
    struct errand *errands; /* oldest first */
    int64_t saved, failed;
    struct ring_saver rings;
    bool has_connected;
};

static void count_failure(struct saver *saver, const struct errand *errand, const char *reason, bool stays) {
    say("scan %" PRId64 " '%s' is not saved: %s%s", errand->named.id, errand->named.name, reason,
        stays ? "; it stays for the next save" : "");
    save_output_note_failure(&saver->options.output, &errand->named, reason);
    saver->failed++;
}

static void end_errand(struct saver *saver, struct errand *errand, bool stays) {
    struct errand **at = &saver->errands;
    while (*at != errand)
        at = &(*at)->next;
    *at = errand->next;
    if (stays && errand->scan)
        tomod_scan_keep(errand->scan);
    tomod_scan_close(errand->scan);
    free(errand);
}

/* After a reconnection, it may be one that is known. A scan that is gone has no token. */
static bool add_errand(struct saver *saver, tomod_scan *scan, struct error *error) {
    json_t *described = library_description(scan, error);
    const char *token = message_text(described, "token");
    struct errand **at = &saver->errands;
    while (*at && ((*at)->scan || (*at)->named.id != tomod_scan_id(scan) ||
                   (token[0] && strcmp((*at)->named.token, token) != 0)))
        at = &(*at)->next;
    if (!*at && described)
        *at = calloc(1, sizeof **at);
    struct errand *errand = *at;
    if (errand) {
        errand->scan = scan;
        errand->named.window = -1;
        errand->named.id = tomod_scan_id(scan);
        errand->may_be_written = json_is_true(json_object_get(described, "handed_out_before"));
        snprintf(errand->named.name, sizeof errand->named.name, "%s", tomod_scan_name(scan));
        snprintf(errand->named.token, sizeof errand->named.token, "%s", token);
    } else {
        tomod_scan_keep(scan);
    }
    json_decref(described);
    return errand || fail(error, STATUS_NO_MEMORY, "out of memory");
}

/* Takes all that have ended, so that it can name them if the daemon loses them. */
static bool gather(struct saver *saver, int timeout_ms, struct error *error) {
    tomod_scan *scan;
    for (; LIBRARY(tomod_watch_next, &scan, saver->client, timeout_ms); timeout_ms = 0)
        if (!add_errand(saver, scan, error))
            return false;
    return error->status == STATUS_TIMEOUT || error->status == STATUS_AGAIN;
}

static void disconnect(struct saver *saver) {
    for (struct errand *errand = saver->errands; errand; errand = errand->next) {
        if (errand->scan)
            tomod_scan_keep(errand->scan);
        errand->scan = NULL;
    }
    tomod_disconnect(saver->client);
    saver->client = NULL;
}

/* All that a daemon has after a restart without state is new. */
static bool start_watching(struct saver *saver, struct error *error) {
    disconnect(saver);
    json_t *status = server_connect(&saver->client, &saver->server, NULL, error)
                         ? library_status(saver->client, error)
                         : NULL;
    const char *epoch = message_text(status, "epoch");
    const bool is_first = !saver->has_connected, is_new = !epoch[0] || strcmp(epoch, saver->epoch) != 0;
    const bool ok = status &&
                    LIBRARY(tomod_watch_as, saver->client, saver->watcher_name,
                            is_first ? saver->options.existing : is_new) &&
                    gather(saver, 0, error);
    if (ok) {
        snprintf(saver->epoch, sizeof saver->epoch, "%s", epoch);
        if (is_new)
            ring_saver_forget(&saver->rings);
        saver->has_connected = true;
        saver->daemon_has_state = json_is_object(json_object_get(status, "state"));
    }
    json_decref(status);
    return ok;
}

/* False if another save has taken over. */
static bool reconnect(struct saver *saver, struct error *error) {
    if (error->status == STATUS_STATE)
        return false;
    say("warning: %s; waiting for the daemon", error->text);
    while (command_goes_on(error) && !start_watching(saver, error))
        usleep(RECONNECT_US);
    if (!command_goes_on(error))
        return true;
    say("the daemon is back");
    for (struct errand *errand = saver->errands, *next; errand; errand = next) {
        next = errand->next;
        if (errand->scan)
            continue;
        count_failure(saver, errand, "it is lost, since the daemon has restarted without it", false);
        end_errand(saver, errand, false);
    }
    return true;
}

static bool is_connected(const struct saver *saver, struct error *error) {
    json_t *status = library_status(saver->client, error);
    json_decref(status);
    return status;
}

/* False if the daemon is out of reach. */
static bool run_errand(struct saver *saver, struct errand *errand, struct error *error) {
    struct error failure;
    json_t *record;
    const enum outcome outcome =
        save_output_write(&saver->options.output, &errand->named, saver->client, saver->settings,
                          errand->may_be_written, &record, &failure);
    json_decref(record);
    errand->may_be_written = true;
    if (outcome == WRITTEN || outcome == WAS_WRITTEN) {
        saver->saved += outcome == WRITTEN;
        end_errand(saver, errand, false);
    } else if (!command_goes_on(error)) {
        say("scan %" PRId64 " '%s' stays for the next save", errand->named.id, errand->named.name);
    } else if (!is_connected(saver, error)) {
        return false;
    } else if (outcome == NOT_WRITTEN && saver->options.count < 0) {
        if (errand->failure.status == STATUS_OK)
            say("scan %" PRId64 " '%s' is not saved yet: %s; it is tried again every %g s", errand->named.id,
                errand->named.name, failure.text, RETRY_S);
        errand->failure = failure;
        errand->due_at = now_s() + RETRY_S;
    } else {
        /* With other devices or more memory, it may yet work. */
        const bool stays =
            outcome == NOT_WRITTEN || failure.status == STATUS_DEVICE || failure.status == STATUS_NO_MEMORY;
        count_failure(saver, errand, failure.text, stays);
        end_errand(saver, errand, stays);
    }
    return true;
}

/* One that has not been tried goes before those that have failed. */
static struct errand *next_due(const struct saver *saver) {
    struct errand *first = saver->errands;
    for (struct errand *errand = first; errand; errand = errand->next)
        first = errand->due_at < first->due_at ? errand : first;
    return first && first->due_at <= now_s() ? first : NULL;
}

static bool has_enough(const struct saver *saver) {
    return saver->options.count >= 0 && saver->saved + saver->failed >= saver->options.count;
}

static bool take_turn(struct saver *saver, struct error *error) {
    bool is_busy;
    save_output_tend(&saver->options.output, false);
    const bool turned = ring_saver_turn(&saver->rings, saver->client, &is_busy, error);
    saver->saved += saver->rings.saved;
    saver->failed += saver->rings.failed;
    saver->rings.saved = saver->rings.failed = 0;
    if (!turned || !gather(saver,
                           is_busy || next_due(saver) ? 0
                           : saver->rings.rings       ? RING_PATIENCE_MS
                                                      : CREW_PATIENCE_MS,
                           error))
        return false;
    struct errand *errand = has_enough(saver) ? NULL : next_due(saver);
    return !errand || run_errand(saver, errand, error);
}

static bool save_scans(struct saver *saver, struct error *error) {
    saver->rings =
        (struct ring_saver){&saver->options.output, saver->settings, saver->options.existing, .rings = NULL};
    command_catch_signals();
    if (!save_output_open(&saver->options.output, error) || !start_watching(saver, error))
        return false;
    if (!saver->options.output.quiet)
        say("waiting for scans");
    while (!has_enough(saver) && command_goes_on(error))
        if (!take_turn(saver, error) && !reconnect(saver, error))
            return false;
    for (const struct errand *errand = saver->errands; errand; errand = errand->next)
        if (!errand->scan && !saver->daemon_has_state)
            count_failure(saver, errand, "the daemon is away, and keeps no state", false);
        else if (errand->failure.status != STATUS_OK)
            count_failure(saver, errand, errand->failure.text, true);
    save_output_tend(&saver->options.output, true);
    return saver->failed == 0 || fail(error, STATUS_SYSTEM, "%" PRId64 " of %" PRId64 " scans were not saved",
                                      saver->failed, saver->saved + saver->failed);
}

static bool forget(struct saver *saver, struct error *error) {
    return server_connect(&saver->client, &saver->server, NULL, error) &&
           LIBRARY(tomod_unwatch, saver->client, saver->watcher_name);
}

static bool check_settings(json_t *given, const struct settings *settings, struct error *error) {
    tomod_options *options = tomod_options_new();
    const bool ok = options_add(options, given, error);
    tomod_options_free(options);
    return ok && (!series_is_wanted(settings) || series_parse(&(struct series){0}, settings->series, error));
}

static bool run(struct call *call, struct error *error) {
    struct saver saver = {0};
    struct settings checked;
    enum { SETTINGS = 1 };
    struct flag_group groups[] = {
        {"Output:", option_fields, &saver.options, NULL},
        [SETTINGS] = {"Settings, which override each scan's own:", settings_table, &checked, NULL},
        {"The daemon:", server_fields, &saver.server, NULL},
        {0},
    };
    const bool ok =
        command_parse(call, groups, 0) &&
        command_check(call, saver.options.output.pattern.text[0] ? NULL : "the output is missing") &&
        check_settings(saver.settings = groups[SETTINGS].given, &checked, error) &&
        ((saver.watcher_name = pattern_watcher_name(&saver.options.output.pattern)) ||
         fail(error, STATUS_NO_MEMORY, "out of memory")) &&
        (saver.options.forget ? forget : save_scans)(&saver, error);
    while (saver.errands)
        end_errand(&saver, saver.errands, true);
    tomod_disconnect(saver.client);
    ring_saver_forget(&saver.rings);
    free(saver.watcher_name);
    return ok;
}

const struct command save_command = {"save", "-o 'DIR/{name}.h5' [OPTION]...",
                                     "Write each scan's volume as the scan ends", run};
