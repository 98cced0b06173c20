/* The library's state. One mutex, the client's, guards all of it. Each connection has a thread, which only
 * moves messages and records what they say; the caller's threads wait on `changed`. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "client/lib/link.h"
#include "client/lib/private_daemon.h"
#include "client/lib/ring.h"
#include "client/lib/tomod.h"
#include "proto/extents.h"
#include "proto/keys.h"

struct tomod_options {
    json_t *values;
};

enum { PRIVATE_NEVER, PRIVATE_AUTO, PRIVATE_ALWAYS };

struct client_options {
    char name[MAX_NAME_BYTES + 1];
    double timeout_s, reconnect_s;
    int64_t connections, input_ring_bytes, output_ring_bytes;
    bool shared_memory;
    char key_file[PATH_MAX], server_key[MAX_NAME_BYTES + 1];
    int private;
    struct private_options daemon;
};

/* Takes note of a reply on the connection's thread, before any event that follows it. */
typedef void reply_hook(void *context, const json_t *reply);

/* A request that names a scan, job or view must not reach a daemon to which that id means another. So it is
 * made only while one of the client's counters keeps a value. */
struct proviso {
    const int64_t *counter; /* NULL if there is none */
    int64_t value;
};

/* The one request, other than chunks and acknowledgements, that awaits its reply. */
struct call {
    json_t *request, *reply;
    reply_hook *hook;
    void *context;
    struct proviso proviso;
    bool has_lapsed;     /* it failed by its proviso */
    const void *numbers; /* its second frame, or NULL */
    void *wanted;        /* or else where that of its reply goes; NULL once it has come */
    int64_t bytes;
};

struct tomod_client {
    struct client_options options;
    char endpoint[512];
    const char *socket_path; /* within endpoint; NULL for TCP */
    struct key_pair keys;    /* empty if the connections use none */
    struct private_daemon daemon;
    void *context;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int event_fd;
    bool event_fd_is_used;
    struct error failure; /* once set, every call fails with it */

    struct link links[MAX_LINKS];
    int link_count;
    char session[SESSION_TOKEN_LENGTH + 1]; /* empty between two sessions */
    char epoch[SESSION_TOKEN_LENGTH + 1];
    int64_t session_number, epoch_number; /* they rise whenever those change */
    /* The highest id of a scan that it has heard of; that it had when the epoch last changed; and those up to
     * the second that it has heard of again since. */
    int64_t highest_scan, highest_lost_scan;
    json_t *reused_scans;
    bool daemon_is_stopping, is_leaving;
    int64_t last_id;
    struct call *call;

    pthread_mutex_t input_mutex, output_mutex; /* held while a ring is made, which is slow */
    struct ring input;
    struct extents input_space;
    struct ring outputs[MAX_CLIENT_RINGS - 2];
    struct ring pictures;
    struct extents picture_space; /* empty without that ring */

    struct parcel *parcels; /* chunks that are reserved, or sent and not yet stored */
    int64_t parcel_count;
    struct tomod_scan *scans;
    json_t *watch_request;    /* to make again in a new session */
    int64_t watch_news;       /* counts the signs that a watched scan may be over */
    int64_t watch_news_spent; /* that count, when the daemon last had none */
    struct tomod_job *jobs;
    struct tomod_view *views;
    struct tomod_projector *projectors;
    struct tomod_gpu_memory *gpu_memories;
    struct held_slice *spare_slices;
};

/* Ends a public call. */
tomod_status conclude(bool ok, const struct error *error, tomod_error *out);
/* Hands a message to the caller as text, and takes it over. */
bool give_json(json_t *message, char **out, struct error *error);

struct deadline {
    double at, seconds;
};
struct deadline deadline_in(const tomod_client *client, int timeout_ms);

/* Sends a request, which it takes over, and waits for the reply. `reply` and `hook` may be NULL. */
bool client_call(tomod_client *client, json_t *request, json_t **reply, reply_hook *hook, void *context,
                 struct error *error);

/* The same, for a call that the caller fills. The caller keeps its request, and owns the reply after a
 * success. */
bool client_make_call(tomod_client *client, struct call *call, struct error *error);

/* Closes a job, a view or a projector, unless its session is over. */
void client_close_own(tomod_client *client, const char *request, const char *noun, int64_t id,
                      int64_t session_number);

/* The rest need the mutex. */

bool client_is_sound(const tomod_client *client, struct error *error);
/* Waits for a change. False if the client has failed, or time is up; `waiting_for` then says for what. */
bool client_wait(tomod_client *client, struct deadline deadline, const char *waiting_for,
                 struct error *error);
void client_notify(tomod_client *client);
/* Sends a request on the control connection, and takes it over. Nobody waits for the reply. */
void client_post(tomod_client *client, json_t *request);
void client_fail(tomod_client *client, const struct error *reason);

/* From the connections' threads. */
void client_take_message(tomod_client *client, json_t *message);
/* A reply's second frame, before the reply itself. */
void client_take_frame(tomod_client *client, const json_t *reply, const void *frame, int64_t bytes);
/* A connection has joined the session, perhaps again: sends what may have been lost. */
void client_resume(tomod_client *client, struct link *link);

/* reconnect.c */
bool client_reconnects(const tomod_client *client);
/* The daemon has ended the session, or does not know it. Without reconnect_s, that fails the client. */
void client_lose_session(tomod_client *client, const struct error *reason);
/* The control connection has made a session: takes up the scans, jobs and views of the one before. */
void client_begin_session(tomod_client *client, const json_t *welcome);
/* Whether answers to that are due. A cut loses them, so it takes yet another session. */
bool client_is_reopening(const tomod_client *client);
void client_note_scan_id(tomod_client *client, int64_t id);
/* Takes the mutex. Refuses a request's field if the caller may mean by it a scan that was lost. */
bool client_vouch_for_id(tomod_client *client, struct call *call, const char *field, struct error *error);
/* Whether the answer is to a request that took something up again. */
bool client_take_reopening(tomod_client *client, const json_t *answer);
