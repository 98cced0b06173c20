/* tomoctl feed: a detector's stream to scans. */
#include "client/feed/control.h"
#include "client/tomoctl/terminal.h"
#include "proto/settings.h"

struct feeding {
    struct feed feed;
    char tell[32];
    atomic_int next_lane;
};

static const struct field tell_fields[] = {
    {"tell", FIELD_TEXT, offsetof(struct feeding, tell), "", .max = 31,
     .help = "Only send a command to the feed at --control: darks, flats, projections, end or status"},
    {0},
};

static bool connect_daemon(tomod_client **out, const void *server, double reconnect_s, struct error *error) {
    tomod_options *options = tomod_options_new();
    tomod_options_set_number(options, "reconnect_s", reconnect_s);
    const bool ok = server_connect(out, server, options, error);
    tomod_options_free(options);
    return ok;
}

static bool receive(void *context, struct error *error) {
    struct feeding *feeding = context;
    (void)error;
    for (const int lane = feeding->next_lane++; !feed_is_done(&feeding->feed);)
        feed_receive(&feeding->feed, lane);
    return true;
}

static bool take_commands(void *feed, struct error *error) {
    (void)error;
    while (!feed_is_done(feed))
        feed_take_command(feed);
    return true;
}

static bool serve(struct feeding *feeding, struct error *error) {
    struct feed *feed = &feeding->feed;
    struct crew crew = CREW_INIT(&terminal);
    command_catch_signals();
    if (!feed_open(feed, error))
        return false;
    crew_start(&crew, feed->lane_count, receive, feeding);
    crew_start(&crew, feed->control.socket != NULL, take_commands, feed);
    while (!feed_is_done(feed) && crew_goes_on(&crew, error))
        feed_tend_scans(feed);
    feed_stop(feed);
    /* A signal is the usual way for a feed to end. */
    return crew_finish(&crew, error) || error->status == STATUS_ABORTED;
}

static bool run(struct call *call, struct error *error) {
    struct server_options server;
    struct settings settings;
    struct feeding feeding = {
        .feed = {.journal = {.say = say}, .outlet = {.connect = connect_daemon, .context = &server}}};
    struct feed *feed = &feeding.feed;
    enum { SETTINGS = 3 };
    struct flag_group groups[] = {
        {"The stream:", endpoint_fields, &feed->options.endpoints, NULL},
        {NULL, feed_fields, &feed->options, NULL},
        {NULL, tell_fields, &feeding, NULL},
        [SETTINGS] = {"Default settings for the scans' jobs:", settings_table, &settings, NULL},
        {"The daemon:", server_fields, &server, NULL},
        {0},
    };
    if (!command_parse(call, groups, 0))
        return false;
    if (feeding.tell[0])
        return command_check(call, feed->options.control[0] ? NULL : "--tell needs --control") &&
               control_tell(feed->options.control, feeding.tell, stdout, error);
    feed->server = server.server;
    feed->settings = groups[SETTINGS].given;
    const bool ok =
        command_check(call, feed_prepare(feed, error) ? NULL : error->text) && serve(&feeding, error);
    feed_close(feed);
    return ok;
}

const struct command feed_command = {"feed", "--connect ENDPOINT --projections N --angles 0:180 [OPTION]...",
                                     "Turn a detector's stream into scans", run};
