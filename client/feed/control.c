#include "client/feed/control.h"

#include <errno.h>
#include <string.h>
#include <zmq.h>

#include "client/feed/cuts.h"

#define POLL_MS 100
#define ANSWER_MS 10000
#define MAX_COMMAND_BYTES 1024
/* Frames that were sent before a command must not come under it. */
#define DRAINED_S 0.4
#define LONGEST_DRAIN_S 5

bool control_open(struct feed *feed, struct error *error) {
    struct endpoint *control = &feed->control;
    const int64_t largest = MAX_COMMAND_BYTES;
    if (!feed->options.control[0])
        return true;
    if (!(control->socket = zmq_socket(feed->endpoints.context, ZMQ_REP)))
        return fail(error, STATUS_SYSTEM, "cannot make a socket: %s", zmq_strerror(errno));
    control->binds = true;
    snprintf(control->address, sizeof control->address, "%s", feed->options.control);
    zmq_setsockopt(control->socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    socket_set(control->socket, ZMQ_LINGER, 0);
    socket_set(control->socket, ZMQ_RCVTIMEO, POLL_MS);
    if (!endpoint_attach(control, error))
        return false;
    if (!feed->options.quiet)
        feed->journal.say("taking commands on %s", control->address);
    return true;
}

void control_close(struct feed *feed) {
    if (feed->control.socket)
        zmq_close(feed->control.socket);
}

/* Ends the open scans, and takes what comes next for `stack`. */
static bool change_over(struct feed *feed, int stack) {
    const double start = now_s();
    pthread_mutex_lock(&feed->mutex);
    bool drained = false;
    while (!drained && now_s() - start < LONGEST_DRAIN_S) {
        feed_wait(feed, &feed->lane_moved);
        feed->cutter.is_hurried = now_s() - start > DRAINED_S && cutter_silence_s(&feed->cutter) > DRAINED_S;
        drained = feed->cutter.is_hurried && !cutter_holds_any(&feed->cutter);
    }
    feed->cutter.is_hurried = false;
    if (drained) {
        cutter_break(&feed->cutter);
        cuts_close_before(feed, INT64_MAX);
        takes_finish(&feed->takes, stack);
        feed->commanded_stack = stack;
    }
    pthread_mutex_unlock(&feed->mutex);
    return drained;
}

static json_t *obey(struct feed *feed, const char *command) {
    int stack = 0;
    while (stack < STACK_COUNT && strcmp(command, stack_names[stack]) != 0)
        stack++;
    if (strcmp(command, "end") == 0)
        stack = STACK_PROJECTIONS;
    const char *refusal = strcmp(command, "status") == 0 ? NULL
                          : stack == STACK_COUNT
                              ? "the command must be darks, flats, projections, end or status"
                          : stack != STACK_PROJECTIONS && feed->options.sequence[0]
                              ? "this feed counts its flats and darks by --sequence"
                          : !change_over(feed, stack) ? "frames are still coming: stop the detector first"
                                                      : NULL;
    return refusal ? json_pack("{ss}", "error", refusal) : feed_totals(feed);
}

void feed_take_command(struct feed *feed) {
    char command[MAX_COMMAND_BYTES + 1] = "", answer[1024];
    if (zmq_recv(feed->control.socket, command, MAX_COMMAND_BYTES, 0) < 0)
        return;
    int more;
    while (zmq_getsockopt(feed->control.socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) == 0 && more)
        zmq_recv(feed->control.socket, answer, 0, 0);
    json_t *reply = obey(feed, command);
    zmq_send(feed->control.socket, answer, json_dumpb(reply, answer, sizeof answer, 0), ZMQ_DONTWAIT);
    json_decref(reply);
}

bool control_tell(const char *address, const char *command, FILE *out, struct error *error) {
    json_t *addresses = json_pack("[o]", json_string_nocheck(address)), *reply = NULL;
    struct endpoints endpoints;
    char answer[1024] = "";
    bool ok = endpoints_make(&endpoints, &(struct endpoint_options){.connect = addresses}, ZMQ_REQ, error) &&
              endpoint_attach(endpoints.list, error);
    if (ok) {
        void *socket = endpoints.list[0].socket;
        socket_set(socket, ZMQ_RCVTIMEO, ANSWER_MS);
        ok = zmq_send(socket, command, strlen(command), 0) >= 0 &&
             zmq_recv(socket, answer, sizeof answer - 1, 0) >= 0 && (reply = json_loads(answer, 0, NULL));
        if (!ok)
            error_set(error, STATUS_TIMEOUT, "no feed answers on %s", address);
    }
    if (json_object_get(reply, "error"))
        ok = fail(error, STATUS_INVALID, "%s", message_text(reply, "error"));
    if (ok && json_dumpf(reply, out, 0) == 0)
        fputc('\n', out);
    json_decref(reply);
    json_decref(addresses);
    endpoints_close(&endpoints);
    return ok;
}
