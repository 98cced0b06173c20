/* tomoctl: finds the command and runs it. */
#include <string.h>
#include <sys/resource.h>

#include "client/tomoctl/completion.h"

static const struct command *const commands[] = {
    &recon_command,   &batch_command,  &convert_command, &stitch_command,  &check_command,
    &project_command, &center_command, &sweep_command,   &feed_command,    &save_command,
    &replay_command,  &web_command,    &keygen_command,  &phantom_command, &status_command,
};

static void print_help(FILE *out) {
    fputs("Usage: tomoctl COMMAND [OPTION]...\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`tomoctl COMMAND --help` lists a command's options. `tomoctl --completion` prints a script for "
          "bash.\n",
          out);
}

static int run(const struct command *command, int argc, char **argv) {
    struct call call = {command, argc, argv, .given = json_array(), .status = KEEP_GOING};
    struct error error;
    const bool ok = command->run(&call, &error);
    if (!ok && call.status == KEEP_GOING)
        say("%s", error.text);
    json_decref(call.given);
    return ok ? EXIT_SUCCESS : call.status == KEEP_GOING ? EXIT_FAILURE : call.status;
}

/* A virtual dataset may have thousands. */
static void allow_many_files(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

int main(int argc, char **argv) {
    allow_many_files();
    const char *word = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(word, commands[i]->name) == 0)
            return run(commands[i], argc - 1, argv + 1);
    if (strcmp(word, "--completion") == 0) {
        completion_print(commands, COUNT_OF(commands));
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        puts("tomoctl " TOMOD_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (word[0])
        say("unknown command '%s'", word);
    print_help(stderr);
    return EXIT_USAGE;
}
