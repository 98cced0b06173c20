/* tomod: the command line, the signals, and the loop. */
#include <libgen.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/devices.h"
#include "daemon/server.h"
#include "proto/flags.h"

enum { EXIT_USAGE = 2 };

struct options {
    char config[MAX_PATH_BYTES + 1];
    bool check_config, version, private;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"config", FIELD_TEXT, AT(config), "", .max = MAX_PATH_BYTES, .help = "The configuration file"},
    {"check_config", FIELD_BOOL, AT(check_config), "false", .help = "Check the file and the flags, and exit"},
    {"version", FIELD_BOOL, AT(version), "false", .help = "Print the version, and exit"},
    /* For libtomod. Standard input is a socket to the parent, which reads "ready" or why not from it.
     * When that closes, the daemon ends and removes its socket's folder. */
    {"private", FIELD_BOOL, AT(private), .fallback = "false"},
    {0},
};

static int catch_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static void tune_process(void) {
    /* ZeroMQ allocates each frame afresh. Memory that malloc keeps needs no faulting in. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void serve(struct server *server, bool private) {
    struct pollfd watched[] = {{catch_signals(), POLLIN, 0}, {private ? STDIN_FILENO : -1, POLLIN, 0}};
    if (!devices_find(&server->config, server->workers, &server->worker_count, &server->failure))
        return;
    server->failure.status = STATUS_OK;
    bool announced = false;
    for (server_open(server, &server->failure); server->failure.status == STATUS_OK;) {
        server_turn(server, watched, (int)COUNT_OF(watched));
        if (watched[0].revents || watched[1].revents)
            break;
        if (!announced && workers_are_ready(server)) {
            announced = true;
            log_line(LOG_INFO, "ready");
            if (private)
                dprintf(STDIN_FILENO, "ready");
        }
    }
    server_close(server);
}

static int run(const struct options *options, json_t *flags) {
    static struct server server;
    struct error *failure = &server.failure;
    char folder[MAX_PATH_BYTES + 1] = "";
    if (config_load(&server.config, options->config, flags, failure) &&
        listen_check(&server.config, failure) && devices_check(&server.config, failure)) {
        if (options->check_config) {
            puts("the configuration is valid");
        } else {
            snprintf(folder, sizeof folder, "%s", json_string_value(json_array_get(server.config.listen, 0)));
            tune_process();
            log_set_level(options->private ? LOG_NOTICE : LOG_INFO);
            serve(&server, options->private);
        }
    }
    config_free(&server.config);
    if (options->private && folder[0])
        rmdir(dirname(folder + strlen("ipc://")));
    if (failure->status == STATUS_OK)
        return EXIT_SUCCESS;
    if (options->private)
        dprintf(STDIN_FILENO, "%s", failure->text);
    else
        log_line(LOG_ERR, "%s", failure->text);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    static struct options options;
    static struct config checked;
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL},
        {"Configuration; each flag is also a key of the file, with _ for -:", config_fields, &checked, NULL},
        {0},
    };
    struct command_line line = {.groups = groups};
    struct error error;
    int status = EXIT_SUCCESS;
    if (!flags_parse(&line, argc, argv, &error) ||
        (line.operand_count > 0 &&
         !fail(&error, STATUS_INVALID, "unexpected argument '%s'", line.operands[0]))) {
        log_line(LOG_ERR, "%s; see `tomod --help`", error.text);
        status = EXIT_USAGE;
    } else if (line.wants_help) {
        puts("Usage: tomod [OPTION]...\nReconstructs tomography scans for the clients that connect to it.");
        flags_print_help(&line, stdout);
    } else if (options.version) {
        puts("tomod " TOMOD_VERSION);
    } else {
        status = run(&options, groups[1].given);
    }
    flags_free(&line);
    return status;
}
