#include "client/recon/connection.h"

#include "proto/limits.h"

#define AT(member) offsetof(struct server_options, member)
const struct field server_fields[] = {
    {"server", FIELD_TEXT, AT(server), "", .max = 511,
     .help = "The daemon, as ipc://PATH or tcp://HOST:PORT [$TOMOD_SERVER, or the system's]"},
    {"key_file", FIELD_TEXT, AT(key_file), "", .max = PATH_MAX - 1,
     .help = "This client's key, from `tomoctl keygen`, for TCP [$TOMOD_KEY_FILE]"},
    {"server_key", FIELD_TEXT, AT(server_key), "", .max = 255,
     .help = "The daemon's public key, for TCP [$TOMOD_SERVER_KEY]"},
    {"connections", FIELD_INTEGER, AT(connections), "auto", 0, MAX_LINKS - 1,
     .help = "Data connections; auto is 8 over TCP"},
    {"timeout_s", FIELD_REAL, AT(timeout_s), "10", 0.5, 86400,
     .help = "Seconds that the daemon may be silent"},
    {0},
};

tomod_error *library_error(void) {
    static _Thread_local tomod_error error;
    return &error;
}

bool library_ok(tomod_status status, struct error *error) {
    return status == TOMOD_OK || fail(error, (enum status)status, "%s", library_error()->text);
}

bool options_add(tomod_options *options, json_t *values, struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        const tomod_status status = json_is_number(value)
                                        ? tomod_options_set_number(options, name, json_number_value(value))
                                        : tomod_options_set(options, name, json_string_value(value));
        if (status != TOMOD_OK)
            return fail(error, STATUS_INVALID, "%s must be UTF-8 text", name);
    }
    return true;
}

bool server_connect(tomod_client **out, const struct server_options *server, tomod_options *options,
                    struct error *error) {
    tomod_options *own = options ? NULL : tomod_options_new();
    options = options ? options : own;
    tomod_options_set(options, "name", "tomoctl");
    tomod_options_set_number(options, "timeout_s", server->timeout_s);
    if (server->connections >= 0)
        tomod_options_set_number(options, "connections", (double)server->connections);
    const bool has_keys = (tomod_options_set(options, "key_file", server->key_file) == TOMOD_OK &&
                           tomod_options_set(options, "server_key", server->server_key) == TOMOD_OK) ||
                          fail(error, STATUS_INVALID, "key_file and server_key must be UTF-8 text");
    *out = NULL;
    const bool ok =
        has_keys && LIBRARY(tomod_connect, out, server->server[0] ? server->server : NULL, options);
    tomod_options_free(own);
    return ok;
}

tomod_job *library_open_job(tomod_scan *scan, json_t *values, struct error *error) {
    tomod_options *options = tomod_options_new();
    tomod_job *job = NULL;
    const bool ok = options_add(options, values, error) && LIBRARY(tomod_job_open, &job, scan, options);
    tomod_options_free(options);
    return ok ? job : NULL;
}

/* Takes over the text. */
static json_t *parse(char *text, struct error *error) {
    json_t *object = json_loads(text, 0, NULL);
    tomod_free(text);
    if (!object)
        error_set(error, STATUS_NO_MEMORY, "out of memory");
    return object;
}

json_t *library_report(tomod_job *job, struct error *error) {
    char *text;
    return LIBRARY(tomod_job_get_report, job, &text) ? parse(text, error) : NULL;
}

json_t *library_description(const tomod_scan *scan, struct error *error) {
    char *text;
    return LIBRARY(tomod_scan_describe, scan, &text) ? parse(text, error) : NULL;
}

json_t *library_status(tomod_client *client, struct error *error) {
    char *text;
    return LIBRARY(tomod_get_status, client, &text) ? parse(text, error) : NULL;
}
