#include "client/web/http.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "client/web/exchange.h"
#include "client/web/guard.h"
#include "client/web/hang_up.h"
#include "client/web/metrics.h"
#include "client/web/page.h"
#include "client/web/workbench_routes.h"

/* A browser opens at most six. One that is hung up on may keep its thread for a second, so there are more
 * threads. */
#define MOST_CONNECTIONS 200
#define THREADS "232"
#define PICTURES "/api/pictures/"
#define WORKBENCH "/api/workbench/"

static int serve_state(struct mg_connection *connection, struct board *board) {
    const char *query = mg_get_request_info(connection)->query_string;
    char seen[24] = "";
    if (query)
        mg_get_var(query, strlen(query), "after", seen, sizeof seen);
    return respond_json(connection, board_get_state(board, strtoll(seen, NULL, 10)));
}

static int serve_picture(struct mg_connection *connection, struct board *board, int plane) {
    struct print *print = board_get_print(board, plane);
    return print ? respond_print(connection, print)
                 : respond_line(connection, 503, "there is no picture yet");
}

static int serve_controls(struct mg_connection *connection, struct board *board) {
    struct error error;
    int code;
    json_t *change = read_request(connection, MAX_CONTROLS_BYTES, &code);
    if (!change)
        return code;
    const bool ok = board_change_controls(board, change, &error);
    json_decref(change);
    return ok ? serve_state(connection, board) : respond_line(connection, 400, error.text);
}

static int serve_metrics(struct mg_connection *connection, struct board *board) {
    struct error absence;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return respond_line(connection, 500, "out of memory");
    json_t *status = board_get_status(board, &absence);
    metrics_write(status, out);
    json_decref(status);
    const int code = fclose(out) == 0 ? respond(connection, 200, "text/plain; version=0.0.4", text, size)
                                      : respond_line(connection, 500, "out of memory");
    free(text);
    return code;
}

static int serve_health(struct mg_connection *connection, struct board *board) {
    struct error absence;
    json_t *status = board_get_status(board, &absence);
    const char *problem = !status                           ? absence.text
                          : status_has_ready_device(status) ? NULL
                                                            : "no device is ready";
    json_decref(status);
    return problem ? respond_line(connection, 503, problem) : respond_line(connection, 200, "ok");
}

static int serve(struct mg_connection *connection) {
    const struct mg_request_info *request = mg_get_request_info(connection);
    const struct http *http = request->user_data;
    const char *path = request->local_uri ? request->local_uri : "";
    const struct visit visit = {mg_get_header(connection, "Host"), mg_get_header(connection, "Origin"),
                                mg_get_header(connection, "Sec-Fetch-Site"),
                                strcmp(path, "/") == 0 || strcmp(path, "/workbench") == 0};
    struct error error;
    if (!guard_admits(&visit, http->host_names, &error))
        return respond_line(connection, 403, error.text);
    if (strcmp(path, "/api/controls") == 0)
        return serve_controls(connection, http->board);
    if (strncmp(path, WORKBENCH, strlen(WORKBENCH)) == 0)
        return serve_workbench(connection, http->workbench, http->board, path + strlen(WORKBENCH));
    if (!has_method(connection, "GET") && !has_method(connection, "HEAD"))
        return respond_line(connection, 405, "use GET");
    if (strcmp(path, "/api/state") == 0)
        return serve_state(connection, http->board);
    if (strcmp(path, "/api/form") == 0)
        return respond_json(connection, form_describe());
    if (strcmp(path, "/metrics") == 0)
        return serve_metrics(connection, http->board);
    if (strcmp(path, "/healthz") == 0)
        return serve_health(connection, http->board);
    for (int plane = 0; plane < PLANE_COUNT && strncmp(path, PICTURES, strlen(PICTURES)) == 0; plane++)
        if (strcmp(path + strlen(PICTURES), plane_names[plane]) == 0)
            return serve_picture(connection, http->board, plane);
    const struct page_file *file = page_find(path);
    return file ? respond(connection, 200, page_type(file), file->bytes, file->size)
                : respond_line(connection, 404, "there is nothing at that path");
}

/* civetweb's own syntax would take a bare port for every interface, and has suffixes and lists. Debian builds
 * it without IPv6. */
bool listen_address_parse(struct listen_address *address, const char *text, struct error *error) {
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    struct in_addr bits;
    if (!colon || strncmp(text, "localhost:", (size_t)(port - text)) == 0)
        snprintf(address->host, sizeof address->host, "127.0.0.1");
    else
        snprintf(address->host, sizeof address->host, "%.*s", (int)(colon - text), text);
    const long number = strtol(port, NULL, 10);
    if (inet_pton(AF_INET, address->host, &bits) != 1 || !port[0] || port[strspn(port, "0123456789")] ||
        number > UINT16_MAX)
        return fail(error, STATUS_INVALID,
                    "listen must be a PORT or an IPv4 ADDRESS:PORT, such as 0.0.0.0:7480, not '%s'", text);
    address->port = (int)number;
    address->is_loopback = ntohl(bits.s_addr) >> 24 == IN_LOOPBACKNET;
    return true;
}

/* civetweb tells why it cannot start only through its log, on the thread that starts it. */
static _Thread_local struct error *start_error;

static int note_message(const struct mg_connection *connection, const char *message) {
    (void)connection;
    if (start_error && start_error->status == STATUS_OK)
        error_set(start_error, STATUS_SYSTEM, "%s", message);
    return 1;
}

static struct http *server_of(const struct mg_connection *connection) {
    return mg_get_user_data(mg_get_context(connection));
}

/* A connection keeps its thread for as long as it is silent, so new ones would wait for its time limit. */
static int note_arrival(const struct mg_connection *connection, void **data) {
    struct http *http = server_of(connection);
    (void)data;
    if (++http->connections > MOST_CONNECTIONS)
        hang_up_on_quietest(http->port);
    return 0;
}

static void note_departure(const struct mg_connection *connection) {
    server_of(connection)->connections--;
}

bool http_start(struct http *http, struct error *error) {
    char address[sizeof http->address.host + 16];
    snprintf(address, sizeof address, "%s:%d", http->address.host, http->address.port);
    const char *options[] = {"listening_ports",
                             address,
                             "num_threads",
                             THREADS,
                             "listen_backlog",
                             "4096",
                             "request_timeout_ms",
                             "10000",
                             "enable_keep_alive",
                             "yes",
                             "tcp_nodelay",
                             "1",
                             NULL};
    const struct mg_callbacks callbacks = {.begin_request = serve,
                                           .log_message = note_message,
                                           .init_connection = note_arrival,
                                           .connection_closed = note_departure};
    struct mg_server_port port;
    *error = (struct error){STATUS_OK, "no reason was given"};
    start_error = error;
    mg_init_library(MG_FEATURES_DEFAULT);
    http->context = mg_start(&callbacks, http, options);
    start_error = NULL;
    if (!http->context || mg_get_server_ports(http->context, 1, &port) != 1)
        return fail(error, STATUS_SYSTEM, "cannot listen on %s: %s", address, error->text);
    http->port = http->address.port = port.port;
    return true;
}

void http_stop(struct http *http) {
    if (http->context)
        mg_stop(http->context);
    mg_exit_library();
}
