/* Making a client and taking it apart. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/job.h"
#include "client/lib/parcel.h"
#include "client/lib/projector.h"

#define TCP_DATA_CONNECTIONS 8

#define AT(member) offsetof(struct client_options, member)
static const struct field option_fields[] = {
    {"name", FIELD_TEXT, AT(name), "", .max = MAX_NAME_BYTES},
    {"timeout_s", FIELD_REAL, AT(timeout_s), "10", .min = 0.5, .max = 86400},
    {"reconnect_s", FIELD_REAL, AT(reconnect_s), "0", .max = 1e9},
    {"connections", FIELD_INTEGER, AT(connections), "auto", .max = MAX_LINKS - 1},
    {"key_file", FIELD_TEXT, AT(key_file), "", .max = PATH_MAX - 1},
    {"server_key", FIELD_TEXT, AT(server_key), "", .max = MAX_NAME_BYTES},
    {"shared_memory", FIELD_BOOL, AT(shared_memory), .fallback = "true"},
    /* Half the credit, since chunks sent again after a cut may briefly count twice. */
    {"input_ring_bytes", FIELD_BYTES, AT(input_ring_bytes), "128MiB", .min = MIB, .max = CREDIT_BYTES / 2.0},
    {"output_ring_bytes", FIELD_BYTES, AT(output_ring_bytes), "auto", .min = 1, .max = 0x1p48},
    {"private", FIELD_CHOICE, AT(private), "never",
     .choices = (const char *const[]){"never", "auto", "always", NULL}},
    {"private_program", FIELD_TEXT, AT(daemon.program), "", .max = PATH_MAX - 1},
    {"private_devices", FIELD_TEXT, AT(daemon.devices), "auto", .max = MAX_DEVICES_TEXT},
    {"private_memory", FIELD_BYTES, AT(daemon.memory), "1GiB", .min = MIB, .max = 0x1p48},
    {"private_slice_memory", FIELD_BYTES, AT(daemon.slice_memory), "auto", .min = 64 * KIB, .max = 0x1p48},
    {"private_gpu_memory", FIELD_BYTES, AT(daemon.gpu_memory), "auto", .min = 1, .max = 0x1p48},
    {0},
};

static bool set_endpoint(tomod_client *client, const char *endpoint, struct error *error) {
    const bool local = strncmp(endpoint, "ipc://", strlen("ipc://")) == 0;
    if ((!local && strncmp(endpoint, "tcp://", strlen("tcp://")) != 0) ||
        strlen(endpoint) >= sizeof client->endpoint)
        return fail(error, STATUS_INVALID, "the server must be ipc://PATH or tcp://HOST:PORT, not '%s'",
                    endpoint);
    snprintf(client->endpoint, sizeof client->endpoint, "%s", endpoint);
    client->socket_path = local ? client->endpoint + strlen("ipc://") : NULL;
    return true;
}

/* ZeroMQ would keep trying in silence; the system says at once what is wrong. */
static bool probe_socket(const tomod_client *client, struct error *error) {
    const int fd = client->socket_path ? unix_connect(client->socket_path, "", SOCK_STREAM) : -1;
    if (fd >= 0)
        close(fd);
    else if (client->socket_path && errno == EACCES)
        return fail(error, STATUS_DENIED, "this user may not open %s: join its group, tomod",
                    client->socket_path);
    else if (client->socket_path)
        return fail(error, STATUS_DISCONNECTED,
                    "no daemon listens on %s (%m): start tomod, or name another server", client->endpoint);
    return true;
}

static bool find_daemon(tomod_client *client, const char *endpoint, struct error *error) {
    const char *named = endpoint ? endpoint : getenv("TOMOD_SERVER");
    named = named && named[0] ? named : NULL;
    if (client->options.private != PRIVATE_ALWAYS) {
        if (set_endpoint(client, named ? named : "ipc://" DEFAULT_SOCKET, error) &&
            probe_socket(client, error))
            return true;
        if (named || client->options.private == PRIVATE_NEVER || error->status == STATUS_DENIED)
            return false;
    }
    return private_daemon_start(&client->daemon, &client->options.daemon, error) &&
           set_endpoint(client, client->daemon.endpoint, error);
}

/* The option, or else the environment's variable. */
static bool default_to_variable(tomod_client *client, const char *option, const char *variable,
                                struct error *error) {
    const struct field *field = fields_find(option_fields, option);
    const char *given = (const char *)&client->options + field->offset, *value = getenv(variable);
    return given[0] || !value || field_set_text(field, &client->options, value, error);
}

static bool find_keys(tomod_client *client, struct error *error) {
    const struct client_options *options = &client->options;
    if (client->socket_path)
        return true;
    if (!default_to_variable(client, "key_file", "TOMOD_KEY_FILE", error) ||
        !default_to_variable(client, "server_key", "TOMOD_SERVER_KEY", error))
        return false;
    if (!options->key_file[0] != !options->server_key[0])
        return fail(error, STATUS_INVALID, "key_file and server_key go together, but %s is missing",
                    options->key_file[0] ? "server_key ($TOMOD_SERVER_KEY)" : "key_file ($TOMOD_KEY_FILE)");
    return !options->key_file[0] || (key_check(options->server_key, "server_key", error) &&
                                     key_pair_read(&client->keys, options->key_file, error));
}

static bool wait_until_joined(tomod_client *client, struct error *error) {
    const struct deadline deadline = deadline_in(client, (int)(2000 * client->options.timeout_s));
    bool ok = true;
    pthread_mutex_lock(&client->mutex);
    for (int i = 0; i < client->link_count; i++)
        while (ok && !client->links[i].joined)
            ok = client_wait(client, deadline, "the daemon to answer", error);
    pthread_mutex_unlock(&client->mutex);
    return ok;
}

static bool open_links(tomod_client *client, struct error *error) {
    const int64_t asked = client->options.connections;
    const int data_links = (int)(asked >= 0 ? asked : client->socket_path ? 0 : TCP_DATA_CONNECTIONS);
    client->context = zmq_ctx_new();
    if (client->event_fd < 0 || !client->context ||
        zmq_ctx_set(client->context, ZMQ_IO_THREADS, 1 + data_links) != 0)
        return fail(error, STATUS_SYSTEM, "cannot set up a client: %m");
    /* The control connection makes the session that the others join. */
    for (int i = 0; i <= data_links; i++) {
        if (!link_start(&client->links[i], client, error))
            return false;
        pthread_mutex_lock(&client->mutex);
        client->link_count++;
        pthread_mutex_unlock(&client->mutex);
        if ((i == 0 || i == data_links) && !wait_until_joined(client, error))
            return false;
    }
    return true;
}

tomod_status tomod_connect(tomod_client **out, const char *endpoint, const tomod_options *options,
                           tomod_error *out_error) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    tomod_client *client = *out = malloc(sizeof *client);
    if (!client)
        return conclude(false, &error, out_error);
    *client = (tomod_client){.mutex = PTHREAD_MUTEX_INITIALIZER,
                             .input_mutex = PTHREAD_MUTEX_INITIALIZER,
                             .output_mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER,
                             .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    const bool ok =
        fields_parse(option_fields, &client->options, options ? options->values : NULL, "option", &error) &&
        find_daemon(client, endpoint, &error) && find_keys(client, &error) && open_links(client, &error);
    if (!ok) {
        tomod_disconnect(client);
        *out = NULL;
    } else if (client->options.output_ring_bytes > 0) {
        /* Now, so that the first job is as quick as the later ones. */
        ring_return(client, ring_borrow(client, client->options.output_ring_bytes));
    }
    return conclude(ok, &error, out_error);
}

TOMOD_API const char *tomodx_endpoint(const tomod_client *client) {
    return client->endpoint;
}

TOMOD_API int tomodx_is_private(const tomod_client *client) {
    return client->daemon.pid > 0;
}

void tomod_disconnect(tomod_client *client) {
    if (!client)
        return;
    struct error error;
    pthread_mutex_lock(&client->mutex);
    if (client_reconnects(client) && !client->links[0].joined)
        client_fail(client, &(struct error){STATUS_DISCONNECTED, "the daemon is away"});
    client->is_leaving = true;
    pthread_mutex_unlock(&client->mutex);
    while (client->scans)
        tomod_scan_close(client->scans);
    watch_end(client);
    if (client->link_count > 0)
        client_call(client, json_pack("{ss}", "type", "goodbye"), NULL, NULL, NULL, &error);
    pthread_mutex_lock(&client->mutex);
    client_fail(client, &(struct error){STATUS_DISCONNECTED, "the client has disconnected"});
    pthread_mutex_unlock(&client->mutex);
    for (int i = 0; i < client->link_count; i++)
        link_stop(&client->links[i]);
    while (client->jobs)
        tomod_job_close(client->jobs);
    while (client->views)
        tomod_view_close(client->views);
    while (client->projectors)
        tomod_projector_close(client->projectors);
    while (client->gpu_memories)
        tomod_gpu_memory_close(client->gpu_memories);
    /* After this ZeroMQ no longer reads from the input ring. */
    while (client->context && zmq_ctx_term(client->context) != 0 && errno == EINTR)
        continue;
    parcels_free(client);
    json_decref(client->watch_request);
    json_decref(client->reused_scans);
    held_slices_free(client->spare_slices);
    ring_close(&client->input);
    ring_close(&client->pictures);
    extents_destroy(&client->picture_space);
    for (size_t i = 0; i < COUNT_OF(client->outputs); i++)
        ring_close(&client->outputs[i]);
    private_daemon_stop(&client->daemon);
    if (client->event_fd >= 0)
        close(client->event_fd);
    free(client);
}
