#include "client/web/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "proto/message.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

static const char common_headers[] =
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "X-Content-Type-Options: nosniff\r\n";

bool has_method(const struct mg_connection *connection, const char *method) {
    return strcmp(mg_get_request_info(connection)->request_method, method) == 0;
}

int respond(struct mg_connection *connection, int code, const char *type, const void *body, size_t size) {
    char length[24];
    snprintf(length, sizeof length, "%zu", size);
    mg_response_header_start(connection, code);
    mg_response_header_add_lines(connection, common_headers);
    if (code == 401)
        mg_response_header_add(connection, "WWW-Authenticate", "Bearer", -1);
    mg_response_header_add(connection, "Content-Type", type, -1);
    mg_response_header_add(connection, "Content-Length", length, -1);
    mg_response_header_send(connection);
    /* After a body that was cut short, the connection is of no more use. */
    if (!has_method(connection, "HEAD") && mg_write(connection, body, size) != (int)size)
        mg_disable_connection_keep_alive(connection);
    return code;
}

int respond_line(struct mg_connection *connection, int code, const char *text) {
    char line[sizeof(struct error)];
    snprintf(line, sizeof line, "%s\n", text);
    return respond(connection, code, PLAIN_TEXT, line, strlen(line));
}

int respond_json(struct mg_connection *connection, json_t *object) {
    char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    const int code = text ? respond(connection, 200, "application/json", text, strlen(text))
                          : respond_line(connection, 500, "out of memory");
    free(text);
    return code;
}

int respond_print(struct mg_connection *connection, struct print *print) {
    const int code = print ? respond(connection, 200, "application/octet-stream", print->bytes, print->size)
                           : respond_line(connection, 500, "out of memory");
    print_release(print);
    return code;
}

json_t *read_request(struct mg_connection *connection, size_t most_bytes, int *code) {
    /* No form can send this type, and no other site's script may without asking first. */
    const char *type = mg_get_header(connection, "Content-Type");
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    if (!has_method(connection, "POST")) {
        *code = respond_line(connection, 405, "use POST");
        return NULL;
    }
    if (!type || mg_strncasecmp(type, "application/json", strlen("application/json")) != 0) {
        *code = respond_line(connection, 415, "the Content-Type must be application/json");
        return NULL;
    }
    char *body = malloc(most_bytes + 1);
    const size_t size = body ? (size_t)max64(0, mg_read(connection, body, most_bytes + 1)) : 0;
    json_t *request = body && size <= most_bytes ? message_decode(body, size, &error) : NULL;
    free(body);
    if (size > most_bytes)
        error_set(&error, STATUS_LIMIT, "the body may have at most %zu bytes", most_bytes);
    if (!request)
        *code = respond_line(connection, size > most_bytes ? 413 : 400, error.text);
    return request;
}
