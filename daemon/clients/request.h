/* A request on its way through the daemon. docs/protocol.md describes each. */
#pragma once

#include "daemon/clients/client.h"

struct request {
    struct server *server;
    struct incoming *incoming;
    struct client *client; /* NULL only before hello */
    struct link *link;
    const char *key;     /* its connection's; empty if that needs none */
    json_t *id;          /* NULL if it has none */
    json_t *body;        /* the header without type, id, version and retry */
    json_t *reply;       /* the handler adds its members */
    bool deferred;       /* the handler will answer later, with request_answer */
    bool comes_too_late; /* it is refused only because the daemon is stopping */
};

typedef bool request_handler(struct request *request, struct error *error);

request_handler serve_hello, serve_ping, serve_goodbye, serve_status;
request_handler serve_open_scan, serve_find_scan, serve_resume_scan, serve_end_scan, serve_abort_scan,
    serve_delete_scan, serve_set_angles, serve_set_shifts, serve_warn_scan, serve_tune_source, serve_chunk;
request_handler serve_open_job, serve_read_job, serve_ack, serve_close_job;
request_handler serve_open_view, serve_change_view, serve_read_view, serve_close_view;
request_handler serve_open_projector, serve_write_projector, serve_call_projector, serve_read_projector,
    serve_close_projector;
request_handler serve_watch, serve_unwatch, serve_next_scan, serve_release_scan;

void request_serve(struct server *server, struct incoming *incoming);

/* Reads the body by a table of fields. */
bool request_parse(struct request *request, const struct field *table, void *target, struct error *error);
/* Sends a reply with these members, which it takes over. */
void request_answer(struct link *link, json_t *id, json_t *members);
