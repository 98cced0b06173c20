#include "client/web/relay.h"

#include <poll.h>
#include <sys/eventfd.h>

#define STATUS_EVERY_MS 250

struct relay {
    struct board *board;
    tomod_client *client;
    int event_fd; /* asking for it makes it readable, so once only */
    const struct picture_limits *limits;
    struct plane {
        tomod_view *view;
        int64_t scan;
        json_t *options; /* the last that were asked for, even if refused */
    } planes[PLANE_COUNT];
};

static bool is_ok(tomod_status status, const tomod_error *reason, struct error *error) {
    return status == TOMOD_OK || fail(error, (enum status)status, "%s", reason->text);
}

static bool relay_status(const struct relay *relay, struct error *error) {
    char *text;
    tomod_error reason;
    if (!is_ok(tomod_get_status(relay->client, &text, &reason), &reason, error))
        return false;
    board_post_status(relay->board, json_loads(text, 0, NULL));
    tomod_free(text);
    return true;
}

/* Shows a view's failure in place of its picture. Returns false if it is the whole daemon's. */
static bool survives(const struct relay *relay, int index, tomod_status status, const tomod_error *reason,
                     struct error *error) {
    if (is_ok(status, reason, error))
        return true;
    if (status == TOMOD_DISCONNECTED || status == TOMOD_TIMEOUT)
        return false;
    board_post_problem(relay->board, index, error);
    return true;
}

static void close_plane(struct plane *plane) {
    tomod_view_close(plane->view);
    json_decref(plane->options);
    *plane = (struct plane){0};
}

static tomod_options *make_options(json_t *values, const struct picture_limits *limits) {
    tomod_options *options = tomod_options_new();
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        if (json_is_number(value))
            tomod_options_set_number(options, name, json_number_value(value));
        else
            tomod_options_set(options, name, json_string_value(value));
    }
    tomod_options_set_number(options, "max_size", (double)limits->max_size);
    tomod_options_set_number(options, "max_rate_hz", limits->max_rate_hz);
    return options;
}

static bool names_all_of(const json_t *options, json_t *earlier) {
    const char *name;
    json_t *value;
    json_object_foreach(earlier, name, value) {
        if (!json_object_get(options, name))
            return false;
    }
    return true;
}

static bool steer_plane(struct relay *relay, int index, const struct controls *controls,
                        struct error *error) {
    struct plane *plane = &relay->planes[index];
    struct plane wanted = {NULL, max64(controls->scan, 0), controls_view_options(controls, index)};
    tomod_status status = TOMOD_OK;
    tomod_error reason;
    tomod_options *options = NULL;
    /* A change can neither unset an option nor pick another scan, so those take a new view. */
    const bool fits = plane->scan == wanted.scan && names_all_of(wanted.options, plane->options);
    if (fits && json_equal(plane->options, wanted.options)) {
        close_plane(&wanted);
        return true;
    }
    options = make_options(wanted.options, relay->limits);
    if (fits && plane->view) {
        status = tomod_view_change(plane->view, options, &reason);
        if (status == TOMOD_OK) {
            wanted.view = plane->view;
            plane->view = NULL;
        }
    } else {
        status = tomod_view_open(&wanted.view, relay->client, wanted.scan, options, &reason);
    }
    tomod_options_free(options);
    close_plane(plane); /* only now, so that the device keeps its filtered frames */
    *plane = wanted;
    return survives(relay, index, status, &reason, error);
}

static bool relay_picture(const struct relay *relay, int index, bool *busy, struct error *error) {
    tomod_view *view = relay->planes[index].view;
    const tomod_picture *picture;
    tomod_error reason;
    const tomod_status status = view ? tomod_view_read(view, &picture, 0, &reason) : TOMOD_AGAIN;
    if (status == TOMOD_OK) {
        board_post_picture(relay->board, index, picture);
        tomod_view_release(view, picture);
        *busy = true;
    }
    return status == TOMOD_AGAIN || survives(relay, index, status, &reason, error);
}

static bool relay_planes(struct relay *relay, bool *busy, struct error *error) {
    struct controls controls;
    const bool watched = board_get_controls(relay->board, &controls);
    for (int i = 0; i < PLANE_COUNT; i++) {
        if (watched && !(steer_plane(relay, i, &controls, error) && relay_picture(relay, i, busy, error)))
            return false;
        if (!watched && relay->planes[i].options) {
            close_plane(&relay->planes[i]);
            board_post_problem(relay->board, i, NULL);
        }
    }
    return true;
}

static void wait_for_news(const struct relay *relay, int timeout_ms) {
    struct pollfd sources[] = {{relay->event_fd, POLLIN, 0}, {relay->board->wake_fd, POLLIN, 0}};
    eventfd_t count;
    poll(sources, COUNT_OF(sources), timeout_ms);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i].revents & POLLIN)
            eventfd_read(sources[i].fd, &count);
}

void relay_run(struct board *board, tomod_client *client, const struct picture_limits *limits,
               bool (*goes_on)(struct error *), struct error *error) {
    struct relay relay = {
        .board = board, .client = client, .event_fd = tomod_event_fd(client), .limits = limits};
    for (int i = 0; i < PLANE_COUNT; i++)
        board_post_problem(board, i, NULL); /* an earlier daemon's pictures */
    for (double status_due_s = 0; goes_on(error);) {
        bool busy = false;
        if (now_s() >= status_due_s) {
            status_due_s = now_s() + STATUS_EVERY_MS / 1e3;
            if (!relay_status(&relay, error))
                break;
        }
        if (!relay_planes(&relay, &busy, error))
            break;
        wait_for_news(&relay, busy ? 0 : STATUS_EVERY_MS);
    }
    for (int i = 0; i < PLANE_COUNT; i++)
        close_plane(&relay.planes[i]);
}
