#include "proto/keys.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#define Z85_DIGITS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

static bool is_key(const char *text) {
    uint8_t bytes[32];
    return strspn(text, Z85_DIGITS) == KEY_LENGTH && !text[KEY_LENGTH] && zmq_z85_decode(bytes, text);
}

bool key_check(const char *text, const char *name, struct error *error) {
    return is_key(text) ||
           fail(error, STATUS_INVALID,
                "%s takes a public key, the %d characters that `tomoctl keygen` prints, not '%s'", name,
                KEY_LENGTH, text);
}

bool key_pair_parse(struct key_pair *pair, const char *text) {
    for (const char *line = text; line; line = strchr(line + 1, '\n')) {
        char quote = 0;
        if (!*line)
            break;
        if (sscanf(line, " secret-key = \"%40[^\"]%c", pair->secret, &quote) == 2)
            return quote == '"' && is_key(pair->secret) && zmq_curve_public(pair->public, pair->secret) == 0;
    }
    return false;
}

bool key_pair_read(struct key_pair *pair, const char *path, struct error *error) {
    char text[4096] = "";
    struct stat file;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool was_read = (fd >= 0 && fstat(fd, &file) == 0 && read(fd, text, sizeof text - 1) >= 0) ||
                          fail(error, STATUS_INVALID, "cannot read the key file %s: %m", path);
    if (fd >= 0)
        close(fd);
    if (!was_read)
        return false;
    if (!key_pair_parse(pair, text))
        return fail(error, STATUS_INVALID, "%s holds no secret key: `tomoctl keygen` makes a key file", path);
    return !(file.st_mode & S_IRWXO) ||
           fail(error, STATUS_INVALID, "the key file %s is open to every user: close it with chmod o-rwx",
                path);
}
