/* Reading an HTTP request, and answering it. */
#pragma once

#include <civetweb.h>
#include <stdbool.h>

#include "client/web/print.h"

bool has_method(const struct mg_connection *connection, const char *method);
/* A POST's JSON object. If there is none it returns NULL, and has answered with *code. */
json_t *read_request(struct mg_connection *connection, size_t most_bytes, int *code);

/* These return the code, which tells civetweb that the request is dealt with. */
int respond(struct mg_connection *connection, int code, const char *type, const void *body, size_t size);
int respond_line(struct mg_connection *connection, int code, const char *text);
/* These two take what they are given, which may be NULL. */
int respond_json(struct mg_connection *connection, json_t *object);
int respond_print(struct mg_connection *connection, struct print *print);
