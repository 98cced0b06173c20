/* tomoctl recon: a scan in files to a volume in files. */
#include <sys/stat.h>

#include "client/tomoctl/download.h"
#include "client/tomoctl/upload.h"

struct options {
    char output[PATH_MAX];
    bool force, quiet;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "NAME.h5, NAME.tif, a folder for a TIFF per slice, or NAME.png for a look at the middle slice"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

static bool check_differ(const char *input, const char *output, struct error *error) {
    struct stat in, out;
    return stat(input, &in) != 0 || stat(output, &out) != 0 || in.st_dev != out.st_dev ||
           in.st_ino != out.st_ino ||
           fail(error, STATUS_INVALID, "the output, %s, is the input: name another", output);
}

static bool reconstruct(struct upload *upload, const char *input, json_t *settings,
                        const struct options *options, struct error *error) {
    const double start = now_s();
    struct crew crew = CREW_INIT;
    struct sink sink;
    if (!check_differ(input, options->output, error))
        return false;
    command_catch_signals();
    bool ok = sink_open(&sink, options->output, options->force, error) &&
              upload_open(upload, input, settings, error);
    if (ok) {
        upload_start(upload, &crew);
        ok = download_job(upload->job, &sink, &crew, error);
    }
    if (ok)
        download_summarise(&sink, now_s() - start, options->quiet);
    upload_close(upload);
    sink_close(&sink);
    return ok;
}

static int run(const struct command *command, int argc, char **argv) {
    struct options options;
    struct upload upload = {0};
    enum { SETTINGS = 2 };
    struct flag_group groups[] = {
        {"Output:", option_fields, &options, NULL},
        {"Input:", source_fields, &upload.source_options, NULL},
        [SETTINGS] = {"Settings:", settings_table, &upload.settings, NULL},
        {"The daemon. With none named or running, a private one is started:", server_fields, &upload.server,
         NULL},
        {NULL, private_fields, &upload.private, NULL},
        {0},
    };
    struct command_line line = {.groups = groups};
    struct error error;
    int status = command_parse(command, &line, 1, argc, argv);
    if (status == KEEP_GOING && !options.output[0])
        status = command_misused(command, "the output is missing");
    if (status == KEEP_GOING && upload.server.server[0] && upload.private.devices[0])
        status =
            command_misused(command, "--devices starts a private daemon, so it does not go with --server");
    if (status == KEEP_GOING)
        status = command_result(
            reconstruct(&upload, line.operands[0], groups[SETTINGS].given, &options, &error), &error);
    flags_free(&line);
    return status;
}

const struct command recon_command = {"recon", "INPUT -o OUTPUT [OPTION]...",
                                      "Reconstruct a scan's files to a volume", run};
