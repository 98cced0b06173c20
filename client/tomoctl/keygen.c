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

static bool run(struct call *call, struct error *error) {
    char path[PATH_MAX];
    struct flag_group groups[] = {{"Options:", option_fields, path, NULL}, {0}};
    if (!command_parse(call, groups, 0) || !command_check(call, path[0] ? NULL : "the output is missing"))
        return false;
    command_catch_signals();
    return make_keys(path, error);
}

const struct command keygen_command = {"keygen", "-o FILE", "Make a key file, and print its public key", run};
