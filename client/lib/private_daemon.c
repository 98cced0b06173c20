#include "client/lib/private_daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_TIMEOUT_MS 600000
#define STOP_TIMEOUT_MS 10000
/* A Unix socket's path has about a hundred bytes. */
#define LONGEST_TMPDIR 70

/* The option's, or $TOMOD_DAEMON, or the one beside this program, or the one on the path. */
static void find_program(char program[PATH_MAX], const struct private_options *options) {
    char own[PATH_MAX] = "";
    const char *named = options->program[0] ? options->program : getenv("TOMOD_DAEMON");
    if (!named && readlink("/proc/self/exe", own, sizeof own - 1) > 0 &&
        snprintf(program, PATH_MAX, "%s/tomod", dirname(own)) > 0 && access(program, X_OK) == 0)
        return;
    snprintf(program, PATH_MAX, "%s", named ? named : "tomod");
}

static bool spawn(struct private_daemon *daemon, const struct private_options *options, int its_end,
                  struct error *error) {
    char program[PATH_MAX], memory[32], slice_memory[32], gpu_memory[32];
    find_program(program, options);
    snprintf(memory, sizeof memory, "%" PRId64, options->memory);
    snprintf(slice_memory, sizeof slice_memory, options->slice_memory > 0 ? "%" PRId64 : "auto",
             options->slice_memory);
    snprintf(gpu_memory, sizeof gpu_memory, options->gpu_memory > 0 ? "%" PRId64 : "auto",
             options->gpu_memory);
    char *arguments[] = {
        program,    "--private", "--listen",       daemon->endpoint, "--devices",    (char *)options->devices,
        "--memory", memory,      "--slice-memory", slice_memory,     "--gpu-memory", gpu_memory,
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, its_end, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); /* Ctrl-C is for the program to handle */
    const int failure = posix_spawnp(&daemon->pid, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        daemon->pid = 0;
    return !failure ||
           fail(error, STATUS_DISCONNECTED,
                "no daemon is running, and %s cannot be started (%s): install it, or name a server", program,
                strerror(failure));
}

/* Waits for the daemon's next words. Returns their length: 0 when it has ended, -1 when time is up. */
static ssize_t listen_to(const struct private_daemon *daemon, char *text, size_t size, int timeout_ms) {
    struct pollfd lifeline = {daemon->lifeline, POLLIN, 0};
    memset(text, 0, size);
    return TEMP_FAILURE_RETRY(poll(&lifeline, 1, timeout_ms)) == 1 ? read(daemon->lifeline, text, size - 1)
                                                                   : -1;
}

bool private_daemon_start(struct private_daemon *daemon, const struct private_options *options,
                          struct error *error) {
    const char *temporary = getenv("TMPDIR");
    int ends[2];
    snprintf(daemon->folder, sizeof daemon->folder, "%s/tomod-XXXXXX",
             temporary && temporary[0] == '/' && strlen(temporary) <= LONGEST_TMPDIR ? temporary : "/tmp");
    if (!mkdtemp(daemon->folder) || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, STATUS_SYSTEM, "cannot prepare a private daemon in %s: %m", daemon->folder);
    snprintf(daemon->endpoint, sizeof daemon->endpoint, "ipc://%s/tomod.sock", daemon->folder);
    daemon->lifeline = ends[0];
    const bool started = spawn(daemon, options, ends[1], error);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }
    char words[sizeof error->text];
    listen_to(daemon, words, sizeof words, START_TIMEOUT_MS);
    return strcmp(words, "ready") == 0 ||
           fail(error, STATUS_DEVICE, "the private daemon did not start%s%s", words[0] ? ": " : "", words);
}

void private_daemon_stop(struct private_daemon *daemon) {
    if (daemon->pid > 0) {
        char words[64];
        ssize_t size;
        shutdown(daemon->lifeline, SHUT_WR);
        while ((size = listen_to(daemon, words, sizeof words, STOP_TIMEOUT_MS)) > 0)
            continue;
        if (size < 0)
            kill(daemon->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
        close(daemon->lifeline);
    }
    if (daemon->folder[0])
        rmdir(daemon->folder);
}
