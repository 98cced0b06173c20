/* tomod: the command line. */
#include <libgen.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/service/service.h"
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
    /* For libtomod: see service.h. The parent also reads why it did not start, and its socket's folder is
     * removed at the end. */
    {"private", FIELD_BOOL, AT(private), .fallback = "false"},
    {0},
};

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

static int run(const struct options *options, json_t *flags) {
    static struct server server;
    struct error *failure = &server.failure;
    char folder[MAX_PATH_BYTES + 1] = "";
    const struct service_options service = {options->config, flags, options->private};
    if (service_configure(&server.config, &service, failure)) {
        if (options->check_config) {
            puts("the configuration is valid");
        } else {
            if (json_array_size(server.config.listen) > 0)
                snprintf(folder, sizeof folder, "%s",
                         json_string_value(json_array_get(server.config.listen, 0)));
            tune_process();
            log_set_level(options->private ? LOG_NOTICE : LOG_INFO);
            service_run(&server, &service);
        }
    }
    config_free(&server.config);
    if (options->private && folder[0])
        rmdir(dirname(folder + strlen("ipc://")));
    if (failure->status == STATUS_OK)
        return EXIT_SUCCESS;
    if (options->private) {
        dprintf(STDIN_FILENO, "%s", failure->text);
    } else {
        log_line(LOG_ERR, "%s", failure->text);
        sd_notifyf(0, "STATUS=%s", failure->text);
    }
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
    log_open();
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
