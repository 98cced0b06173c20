/* tomoctl web: serves the live page, and the daemon's metrics. */
#include <string.h>
#include <unistd.h>

#include "client/tomoctl/command.h"
#include "client/web/http.h"
#include "client/web/relay.h"

#define RECONNECT_US 300000

struct options {
    char listen[64];
    json_t *allow_host;
    struct picture_limits limits;
    struct controls controls;
    struct server_options server;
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

/* Goes on through any number of the daemon's absences, until a signal. Only a wrong flag fails it. */
static bool follow_daemon(struct board *board, const struct options *options, struct error *error) {
    struct error said = {0};
    while (command_goes_on(error)) {
        tomod_client *client;
        if (server_connect(&client, &options->server, NULL, error)) {
            if (said.status != STATUS_OK)
                say("the daemon is back");
            said = (struct error){0};
            relay_run(board, client, &options->limits, command_goes_on, error);
        } else if (error->status == STATUS_INVALID) {
            return false;
        }
        board_post_absence(board, error);
        tomod_disconnect(client);
        if (!command_goes_on(error))
            break;
        if (strcmp(error->text, said.text) != 0)
            say("warning: %s; waiting for the daemon", error->text);
        said = *error;
        usleep(RECONNECT_US);
    }
    return true;
}

static bool serve(const struct options *options, const struct listen_address *address, struct error *error) {
    struct board board;
    struct http http = {.board = &board, .host_names = options->allow_host, .address = *address};
    command_catch_signals();
    if (!board_open(&board, &options->controls, error))
        return false;
    bool ok = http_start(&http, error);
    if (ok) {
        if (!address->is_loopback)
            say("warning: whoever can reach this address can see the scans and move the planes");
        printf("http://%s:%d/\n", http.address.host, http.address.port);
        fflush(stdout);
        ok = follow_daemon(&board, options, error);
    }
    http_stop(&http);
    board_close(&board);
    return ok;
}

static bool run(struct call *call, struct error *error) {
    struct options options;
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL},
                                  {"The daemon:", server_fields, &options.server, NULL},
                                  {0}};
    struct listen_address address;
    fields_set_defaults(control_fields, &options.controls);
    return command_parse(call, groups, 0) &&
           command_check(call, listen_address_parse(&address, options.listen, error) ? NULL : error->text) &&
           serve(&options, &address, error);
}

const struct command web_command = {"web", "[--listen ADDRESS:PORT] [OPTION]...",
                                    "Serve a page with live slices, and metrics", run};
