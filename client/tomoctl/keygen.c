/* tomoctl keygen: a key pair for a daemon or a client. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zmq.h>

#include "client/tomoctl/command.h"
#include "proto/keys.h"

static const struct field option_fields[] = {
    {"output", FIELD_TEXT, 0, "", .max = PATH_MAX - 1,
     .help = "The key file, which only its owner may read. An existing one is never replaced"},
    {0},
};

/* In the form of ZeroMQ's certificates, which its language bindings load. */
static bool write_keys(int fd, const struct key_pair *keys) {
    return dprintf(fd,
                   "# A key pair for tomod. Keep this file secret, and give out only the public key.\n"
                   "curve\n    public-key = \"%s\"\n    secret-key = \"%s\"\n",
                   keys->public, keys->secret) > 0 &&
           fsync(fd) == 0;
}

static bool make_keys(const char *path, struct error *error) {
    struct key_pair keys;
    if (zmq_curve_keypair(keys.public, keys.secret) != 0)
        return fail(error, STATUS_SYSTEM, "cannot make a key: %s", zmq_strerror(errno));
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(error, STATUS_SYSTEM, "cannot create %s: %m", path);
    const bool ok = write_keys(fd, &keys) || fail(error, STATUS_SYSTEM, "cannot write %s: %m", path);
    close(fd);
    if (ok)
        puts(keys.public);
    else
        unlink(path);
    return ok;
}

static int run(const struct command *command, int argc, char **argv) {
    char path[PATH_MAX];
    struct flag_group groups[] = {{"Options:", option_fields, path, NULL}, {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    int status = command_parse(command, &line, 0, argc, argv);
    if (status == KEEP_GOING && !path[0])
        status = command_misused(command, "the output is missing");
    if (status == KEEP_GOING) {
        command_catch_signals();
        status = command_result(make_keys(path, &error), &error);
    }
    flags_free(&line);
    return status;
}

const struct command keygen_command = {"keygen", "-o FILE", "Make a key file, and print its public key", run};
