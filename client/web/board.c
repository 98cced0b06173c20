#include "client/web/board.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/message.h"
#include "proto/settings.h"

#define LONGEST_WAIT_S 1
#define WATCHED_FOR_S 15

bool board_open(struct board *board, const struct controls *controls, struct error *error) {
    *board = (struct board){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .serial = time(NULL) * 1000000, /* beyond those that a page has from an earlier run */
        .controls = *controls,
        .absence = {STATUS_DISCONNECTED, "connecting to the daemon"},
    };
    return board->wake_fd >= 0 || fail(error, STATUS_SYSTEM, "cannot make an eventfd: %m");
}

void board_close(struct board *board) {
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        print_release(board->planes[plane].print);
    json_decref(board->status);
    close(board->wake_fd);
}

static void announce_and_unlock(struct board *board) {
    board->serial++;
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
}

static bool has_scan(const json_t *status, int64_t id) {
    const json_t *scans = json_object_get(status, "scans");
    for (size_t i = 0; i < json_array_size(scans); i++)
        if (message_integer(json_array_get(scans, i), "scan") == id)
            return true;
    return false;
}

static void drop_scan_from(json_t *list, const json_t *id) {
    for (size_t i = json_array_size(list); i-- > 0;) {
        const json_t *item = json_array_get(list, i);
        if (json_equal(json_is_object(item) ? json_object_get(item, "scan") : item, id))
            json_array_remove(list, i);
    }
}

/* The status is served without the token, so it must not show what the workbench has open. */
static void drop_private_scans(json_t *status) {
    json_t *scans = json_object_get(status, "scans"), *holders = json_object_get(status, "holders");
    for (size_t i = json_array_size(scans); i-- > 0;) {
        const json_t *scan = json_array_get(scans, i), *id = json_object_get(scan, "scan");
        if (!json_object_get(scan, "private"))
            continue;
        drop_scan_from(json_object_get(status, "jobs"), id);
        for (size_t k = 0; k < json_array_size(holders); k++)
            drop_scan_from(json_object_get(json_array_get(holders, k), "scans"), id);
        json_array_remove(scans, i);
    }
}

void board_post_status(struct board *board, json_t *status) {
    drop_private_scans(status);
    pthread_mutex_lock(&board->lock);
    json_decref(board->status);
    board->status = status;
    if (!has_scan(status, board->controls.scan) || strcmp(board->epoch, message_text(status, "epoch")) != 0)
        board->controls.scan = -1;
    snprintf(board->epoch, sizeof board->epoch, "%s", message_text(status, "epoch"));
    announce_and_unlock(board);
}

void board_post_absence(struct board *board, const struct error *reason) {
    pthread_mutex_lock(&board->lock);
    json_decref(board->status);
    board->status = NULL;
    board->absence = *reason;
    announce_and_unlock(board);
}

static void post_plane(struct board *board, int plane, struct print *print, const struct error *problem) {
    pthread_mutex_lock(&board->lock);
    struct print *old = board->planes[plane].print;
    if (print)
        print->serial = board->serial;
    board->planes[plane].print = print;
    board->planes[plane].problem = problem ? *problem : (struct error){0};
    announce_and_unlock(board);
    print_release(old);
}

void board_post_picture(struct board *board, int plane, const tomod_picture *picture) {
    struct print *print = print_make(json_loads(picture->json, 0, NULL), picture->pixels,
                                     (size_t)(picture->width * picture->height));
    post_plane(board, plane, print, print ? NULL : &(struct error){STATUS_NO_MEMORY, "out of memory"});
}

void board_post_problem(struct board *board, int plane, const struct error *problem) {
    post_plane(board, plane, NULL, problem);
}

bool board_get_controls(struct board *board, struct controls *controls) {
    pthread_mutex_lock(&board->lock);
    *controls = board->controls;
    const bool watched = now_s() < board->watched_until_s;
    pthread_mutex_unlock(&board->lock);
    return watched;
}

bool board_change_controls(struct board *board, json_t *change, struct error *error) {
    pthread_mutex_lock(&board->lock);
    const bool ok = controls_change(&board->controls, change, error);
    announce_and_unlock(board);
    eventfd_write(board->wake_fd, 1);
    return ok;
}

json_t *board_get_status(struct board *board, struct error *absence) {
    pthread_mutex_lock(&board->lock);
    json_t *status = json_deep_copy(board->status);
    *absence = board->absence;
    pthread_mutex_unlock(&board->lock);
    return status;
}

static void note_watcher(struct board *board) {
    if (now_s() >= board->watched_until_s)
        eventfd_write(board->wake_fd, 1);
    board->watched_until_s = now_s() + WATCHED_FOR_S;
}

struct print *board_get_print(struct board *board, int plane) {
    pthread_mutex_lock(&board->lock);
    note_watcher(board);
    struct print *print = board->planes[plane].print;
    if (print)
        print->holders++;
    pthread_mutex_unlock(&board->lock);
    return print;
}

static json_t *describe_planes(const struct board *board) {
    json_t *planes = json_object();
    for (int plane = 0; plane < PLANE_COUNT; plane++) {
        const struct print *print = board->planes[plane].print;
        const struct error *problem = &board->planes[plane].problem;
        json_object_set_new(planes, plane_names[plane],
                            json_pack("{so? ss?}", "serial", print ? json_integer(print->serial) : NULL,
                                      "problem", problem->status == STATUS_OK ? NULL : problem->text));
    }
    return planes;
}

static json_t *list_filters(void) {
    json_t *filters = json_array();
    for (const char *const *name = fields_find(settings_table, "filter")->choices; *name; name++)
        json_array_append_new(filters, json_string(*name));
    return filters;
}

json_t *board_get_state(struct board *board, int64_t seen) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LONGEST_WAIT_S;
    pthread_mutex_lock(&board->lock);
    note_watcher(board);
    while (board->serial == seen)
        if (pthread_cond_clockwait(&board->changed, &board->lock, CLOCK_MONOTONIC, &deadline) != 0)
            break;
    json_t *state = json_pack(
        "{sI so? ss? so so so}", "serial", (json_int_t)board->serial, "status", json_deep_copy(board->status),
        "problem", board->status ? NULL : board->absence.text, "controls",
        controls_describe(&board->controls), "planes", describe_planes(board), "filters", list_filters());
    pthread_mutex_unlock(&board->lock);
    return state;
}
