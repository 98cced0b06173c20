/* tomoctl web: serves the live page, the workbench, and the daemon's metrics. */
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/tomoctl/terminal.h"
#include "client/web/http.h"
#include "client/web/relay.h"

#define RECONNECT_US 300000
/* A private daemon takes a quarter of the machine's memory, within these. */
#define LEAST_POOL_BYTES (512 * MIB)
#define MOST_POOL_BYTES (32 * GIB)

struct options {
    char listen[64];
    json_t *allow_host;
    struct picture_limits limits;
    struct controls controls;
    struct server_options server;
    struct private_flags private;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"listen", FIELD_TEXT, AT(listen), "127.0.0.1:7480", .max = 63,
     .help = "ADDRESS:PORT, or a PORT on loopback; port 0 takes a free one"},
    {"allow_host", FIELD_ARRAY, AT(allow_host), "none",
     .help = "A further name by which browsers reach this server; may repeat"},
    {"max_size", FIELD_INTEGER, AT(limits.max_size), "1024", 16, 8192,
     .help = "Pixels on a picture's longer side, at most"},
    {"max_rate_hz", FIELD_REAL, AT(limits.max_rate_hz), "15", 0.1, 60,
     .help = "Pictures a second of each plane, at most"},
    {"span", FIELD_CHOICE, AT(controls.span), "all", .choices = span_names,
     .help = "The frames that the slices show at first"},
    {0},
};

/* With folders, it starts a private daemon if none is named or running. It never does so in the place of one
 * that has only gone away for a while. */
static bool reach_daemon(tomod_client **client, const struct options *options, bool may_start,
                         struct error *error) {
    const struct private_flags *flags = &options->private;
    const int64_t usual_bytes =
        clamp64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4, LEAST_POOL_BYTES, MOST_POOL_BYTES);
    struct upload upload = {.server = options->server,
                            .private = *flags,
                            .needs = {.pool_bytes = usual_bytes, .slice_bytes = usual_bytes / 16}};
    if (!may_start && !flags->devices[0])
        return server_connect(client, &options->server, NULL, error);
    const bool ok = upload_connect(&upload, error);
    *client = upload.client;
    return ok;
}

/* Goes on through any number of the daemon's absences, until a signal. Only a wrong flag fails it, or a
 * private daemon that has never started. *client is the last connection, which may hold that daemon. */
static bool follow_daemon(const struct http *http, const struct options *options, bool may_start,
                          tomod_client **client, struct error *error) {
    struct error said = {0};
    for (bool has_met = false; command_goes_on(error); usleep(RECONNECT_US)) {
        if (reach_daemon(client, options, may_start, error)) {
            if (said.status != STATUS_OK)
                say("the daemon is back");
            said = (struct error){0};
            has_met = true;
            may_start = tomodx_is_private(*client);
            address_post(&http->workbench->address, *client);
            relay_run(http->board, *client, &options->limits, command_goes_on, error);
        } else if (error->status == STATUS_INVALID || (error->status == STATUS_DEVICE && !has_met)) {
            return false;
        }
        if (!command_goes_on(&(struct error){0}))
            break;
        board_post_absence(http->board, error);
        address_post_absence(&http->workbench->address, error);
        tomod_disconnect(*client);
        *client = NULL;
        if (strcmp(error->text, said.text) != 0)
            say("warning: %s; waiting for the daemon", error->text);
        said = *error;
    }
    return true;
}

static void announce(const struct http *http, bool has_folders) {
    const struct listen_address *address = &http->address;
    char url[128];
    snprintf(url, sizeof url, "http://%s:%d/", address->host, address->port);
    if (!address->is_loopback)
        say("warning: whoever can reach this address can see the live scans and move the planes, and whoever "
            "can listen to it learns the token");
    if (has_folders && !fence_is_enforced())
        say("warning: this kernel has no Landlock, so only checks of names keep the workbench inside its "
            "folders");
    if (has_folders) {
        printf("%sworkbench?token=%s\n", url, http->workbench->token);
    } else {
        puts(url);
        say("to tune the scans that follow, open %s?token=%s", url, http->workbench->token);
    }
    fflush(stdout);
}

/* Or the kernel would clear new pages for each picture, which takes longer than making it. */
static void keep_freed_memory(void) {
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    mallopt(M_TOP_PAD, 64 * MIB);
}

static bool serve(struct http *http, const struct options *options, json_t *daemon_flags, bool has_folders,
                  struct error *error) {
    tomod_client *client = NULL;
    command_catch_signals();
    keep_freed_memory();
    if (!workbench_open(http->workbench, &options->server, daemon_flags, error))
        return false;
    bool ok = board_open(http->board, &options->controls, error) && http_start(http, error);
    if (ok) {
        announce(http, has_folders);
        ok = follow_daemon(http, options, has_folders, &client, error);
    }
    datasets_cancel_all(&http->workbench->datasets);
    http_stop(http);
    const int left = workbench_close(http->workbench);
    if (left > 0)
        say("warning: %d of the queue's tasks had not finished", left);
    board_close(http->board);
    tomod_disconnect(client);
    return ok;
}

static const char *key_file_of(const struct server_options *server) {
    const char *named = server->key_file[0] ? server->key_file : getenv("TOMOD_KEY_FILE");
    return named ? named : "";
}

static bool run(struct call *call, struct error *error) {
    struct options options = {0};
    struct board board;
    struct workbench workbench;
    struct http http = {.board = &board, .workbench = &workbench};
    enum { SERVER = 1, PRIVATE };
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL},
        [SERVER] = {"The daemon. With folders, a private one is started if none is named or running:",
                    server_fields, &options.server, NULL},
        [PRIVATE] = {NULL, private_fields, &options.private, NULL},
        {0}};
    fields_set_defaults(control_fields, &options.controls);
    if (!command_parse(call, groups, ANY_OPERANDS) ||
        !command_check(call, !listen_address_parse(&http.address, options.listen, error)
                                 ? error->text
                                 : find_daemon_misuse(&options.server, &options.private)) ||
        !fence_raise(call->inputs, call->input_count, key_file_of(&options.server), error))
        return false;
    http.host_names = options.allow_host;
    json_object_set(groups[SERVER].given, "devices", json_object_get(groups[PRIVATE].given, "devices"));
    return serve(&http, &options, groups[SERVER].given, call->input_count > 0, error);
}

const struct command web_command = {"web", "[FOLDER]... [OPTION]...",
                                    "Serve live slices and metrics, and a workbench for the scans in folders",
                                    run};
