/* tomoctl save: writes each scan's volume as the scan ends, once, unattended.
 *
 * The daemon knows it by its output pattern, and keeps each scan for it until it has released that. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/tomoctl/save_names.h"
#include "client/tomoctl/terminal.h"
#include "proto/limits.h"
#include "proto/settings.h"

#define RECONNECT_US 200000
#define RETRY_S 3.0
#define LOOK_FOR_RINGS_S 2.0

struct options {
    struct output_pattern output;
    int64_t count;
    bool existing, forget, quiet;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output.text), "", .max = PATH_MAX - 1,
     .help = "Where to write, such as 'DIR/{name}.h5'; {name} and {id} are the scan's"},
    {"count", FIELD_INTEGER, AT(count), "none", 1, 1e15, .help = "Stop after this many scans"},
    {"existing", FIELD_BOOL, AT(existing), "false",
     .help = "Begin with the ended scans that the daemon has from before the first save to this output"},
    {"forget", FIELD_BOOL, AT(forget), "false",
     .help = "Only tell the daemon to keep no more scans for this output"},
    {"force", FIELD_BOOL, AT(output.sink.force), "false",
     .help = "Replace an existing output; otherwise the new one gets _2, _3, ..."},
    {"parts", FIELD_BOOL, AT(output.sink.parts), "false",
     .help = "Keep NAME.h5's slices in a folder of files beside it, which is faster to write"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

/* A scan that the daemon has handed out. */
struct errand {
    struct errand *next;
    tomod_scan *scan; /* NULL while the daemon is away */
    int64_t id;
    char name[MAX_NAME_BYTES + 1], token[SESSION_TOKEN_LENGTH + 1];
    bool may_be_written;
    double due_at;
    struct error failure; /* of its last write */
};

struct saver {
    struct options options;
    struct server_options server;
    tomod_options *settings;
    char *watcher_name, epoch[SESSION_TOKEN_LENGTH + 1];
    tomod_client *client;
    bool daemon_has_state;
    struct errand *errands; /* oldest first */
    int64_t saved, failed;
    int64_t newest_ring; /* that it has spoken of */
    double look_at;
};

/* So that a mistake in the pattern shows now, not after the night's first scan. */
static bool try_output(const struct output_pattern *output, struct error *error) {
    char path[PATH_MAX];
    struct sink sink;
    if (!pattern_choose_path(output, "", 0, path, error))
        return false;
    const bool ok = sink_open(&sink, path, output->sink, error);
    sink_close(&sink);
    return ok;
}

static void count_failure(struct saver *saver, const struct errand *errand, const char *reason, bool stays) {
    say("scan %" PRId64 " '%s' is not saved: %s%s", errand->id, errand->name, reason,
        stays ? "; it stays for the next save" : "");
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
    while (*at && ((*at)->scan || (*at)->id != tomod_scan_id(scan) ||
                   (token[0] && strcmp((*at)->token, token) != 0)))
        at = &(*at)->next;
    if (!*at && described)
        *at = calloc(1, sizeof **at);
    struct errand *errand = *at;
    if (errand) {
        errand->scan = scan;
        errand->id = tomod_scan_id(scan);
        errand->may_be_written = json_is_true(json_object_get(described, "handed_out_before"));
        snprintf(errand->name, sizeof errand->name, "%s", tomod_scan_name(scan));
        snprintf(errand->token, sizeof errand->token, "%s", token);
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
    const bool is_first = saver->look_at == 0, is_new = !epoch[0] || strcmp(epoch, saver->epoch) != 0;
    const bool ok = status &&
                    LIBRARY(tomod_watch_as, saver->client, saver->watcher_name,
                            is_first ? saver->options.existing : is_new) &&
                    gather(saver, 0, error);
    if (ok) {
        snprintf(saver->epoch, sizeof saver->epoch, "%s", epoch);
        saver->newest_ring = is_new ? 0 : saver->newest_ring;
        saver->look_at = now_s();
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

enum outcome { WRITTEN, WAS_WRITTEN, NOT_WRITTEN, NOT_RECONSTRUCTED };

static enum outcome write_scan(const struct saver *saver, const struct errand *errand, struct error *error) {
    const struct output_pattern *output = &saver->options.output;
    const double start = now_s();
    char path[PATH_MAX];
    struct sink sink;
    if (errand->may_be_written &&
        pattern_find_output(output, errand->name, errand->id, errand->token, path)) {
        if (!saver->options.quiet)
            say("scan %" PRId64 " '%s' is in %s already", errand->id, errand->name, path);
        return WAS_WRITTEN;
    }
    if (!pattern_choose_path(output, errand->name, errand->id, path, error))
        return NOT_WRITTEN;
    json_t *additions = json_pack("{ss}", TOKEN_IN_RECORD, errand->token);
    const bool opened = sink_open(&sink, path, output->sink, error);
    sink.additions = additions;
    const bool ok = opened && recon_scan(errand->scan, saver->settings, &sink, &terminal, error);
    if (ok)
        summarise_volume(&sink, now_s() - start, saver->options.quiet);
    sink_close(&sink);
    json_decref(additions);
    /* Another writer may have taken the name meanwhile. */
    const bool is_taken = !output->sink.force && access(path, F_OK) == 0;
    return ok                                                      ? WRITTEN
           : !opened || error->status == STATUS_SYSTEM || is_taken ? NOT_WRITTEN
                                                                   : NOT_RECONSTRUCTED;
}

static bool is_connected(const struct saver *saver, struct error *error) {
    json_t *status = library_status(saver->client, error);
    json_decref(status);
    return status;
}

/* False if the daemon is out of reach. */
static bool run_errand(struct saver *saver, struct errand *errand, struct error *error) {
    struct error failure;
    const enum outcome outcome = write_scan(saver, errand, &failure);
    errand->may_be_written = true;
    if (outcome == WRITTEN || outcome == WAS_WRITTEN) {
        saver->saved += outcome == WRITTEN;
        end_errand(saver, errand, false);
    } else if (!command_goes_on(error)) {
        say("scan %" PRId64 " '%s' stays for the next save", errand->id, errand->name);
    } else if (!is_connected(saver, error)) {
        return false;
    } else if (outcome == NOT_WRITTEN && saver->options.count < 0) {
        if (errand->failure.status == STATUS_OK)
            say("scan %" PRId64 " '%s' is not saved yet: %s; it is tried again every %g s", errand->id,
                errand->name, failure.text, RETRY_S);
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

/* A ring has no end to wait for, and no one volume, so the daemon hands none out. */
static bool speak_of_rings(struct saver *saver, struct error *error) {
    if (now_s() < saver->look_at)
        return true;
    saver->look_at = now_s() + LOOK_FOR_RINGS_S;
    json_t *status = library_status(saver->client, error);
    const json_t *scans = json_object_get(status, "scans");
    for (size_t i = 0; i < json_array_size(scans); i++) {
        const json_t *scan = json_array_get(scans, i);
        if (message_integer(scan, "scan") <= saver->newest_ring ||
            strcmp(message_text(scan, "kind"), scan_kind_names[SCAN_ROLLING]) != 0)
            continue;
        saver->newest_ring = message_integer(scan, "scan");
        say("warning: nothing is written for scan %" PRId64
            " '%s': it is a ring, which keeps only its newest "
            "frames, for views. To save volumes, feed scans of a fixed number of projections",
            saver->newest_ring, message_text(scan, "name"));
    }
    json_decref(status);
    return status;
}

/* One that has not been tried goes before those that have failed. */
static struct errand *next_due(const struct saver *saver) {
    struct errand *first = saver->errands;
    for (struct errand *errand = first; errand; errand = errand->next)
        first = errand->due_at < first->due_at ? errand : first;
    return first && first->due_at <= now_s() ? first : NULL;
}

static bool take_turn(struct saver *saver, struct error *error) {
    if (!speak_of_rings(saver, error) || !gather(saver, next_due(saver) ? 0 : CREW_PATIENCE_MS, error))
        return false;
    struct errand *errand = next_due(saver);
    return !errand || run_errand(saver, errand, error);
}

static bool save_scans(struct saver *saver, struct error *error) {
    const int64_t count = saver->options.count;
    command_catch_signals();
    if (!try_output(&saver->options.output, error) || !start_watching(saver, error))
        return false;
    if (!saver->options.quiet)
        say("waiting for scans");
    while ((count < 0 || saver->saved + saver->failed < count) && command_goes_on(error))
        if (!take_turn(saver, error) && !reconnect(saver, error))
            return false;
    for (const struct errand *errand = saver->errands; errand; errand = errand->next)
        if (!errand->scan && !saver->daemon_has_state)
            count_failure(saver, errand, "the daemon is away, and keeps no state", false);
        else if (errand->failure.status != STATUS_OK)
            count_failure(saver, errand, errand->failure.text, true);
    return saver->failed == 0 || fail(error, STATUS_SYSTEM, "%" PRId64 " of %" PRId64 " scans were not saved",
                                      saver->failed, saver->saved + saver->failed);
}

static bool forget(struct saver *saver, struct error *error) {
    return server_connect(&saver->client, &saver->server, NULL, error) &&
           LIBRARY(tomod_unwatch, saver->client, saver->watcher_name);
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
                    command_check(call, saver.options.output.text[0] ? NULL : "the output is missing") &&
                    options_add(saver.settings, groups[SETTINGS].given, error) &&
                    ((saver.watcher_name = pattern_watcher_name(&saver.options.output)) ||
                     fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    (saver.options.forget ? forget : save_scans)(&saver, error);
    while (saver.errands)
        end_errand(&saver, saver.errands, true);
    tomod_disconnect(saver.client);
    tomod_options_free(saver.settings);
    free(saver.watcher_name);
    return ok;
}

const struct command save_command = {"save", "-o 'DIR/{name}.h5' [OPTION]...",
                                     "Write each scan's volume as the scan ends", run};
