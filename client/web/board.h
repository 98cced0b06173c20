/* The newest of everything, between the thread that talks to the daemon and those that serve browsers.
 * Any thread may make any call. Nothing is sent while the lock is held, so a slow browser delays nobody. */
#pragma once

#include <pthread.h>
#include <tomod.h>

#include "client/web/controls.h"
#include "client/web/print.h"
#include "proto/limits.h"

struct board {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int wake_fd;    /* an eventfd: the controls have changed, or a first browser has come */
    int64_t serial; /* rises with every change */
    double watched_until_s;
    struct controls controls;
    json_t *status;                       /* the daemon's, never modified; NULL while it is out of reach */
    char epoch[SESSION_TOKEN_LENGTH + 1]; /* in which the chosen scan has its id */
    struct error absence;                 /* why it is */
    struct {
        struct print *print;
        struct error problem;
    } planes[PLANE_COUNT];
};

bool board_open(struct board *board, const struct controls *controls, struct error *error);
void board_close(struct board *board);

/* Takes the status, and drops its private scans. If the chosen scan is no longer in it, the controls go back
 * to following the newest. */
void board_post_status(struct board *board, json_t *status);
void board_post_absence(struct board *board, const struct error *reason);
/* Each replaces the plane's picture. `problem` is NULL if there is simply nothing to show. */
void board_post_picture(struct board *board, int plane, const tomod_picture *picture);
void board_post_problem(struct board *board, int plane, const struct error *problem);

/* Returns whether a browser has been watching lately. */
bool board_get_controls(struct board *board, struct controls *controls);
bool board_change_controls(struct board *board, json_t *change, struct error *error);

/* The caller releases what these return. The first two may return NULL. */
json_t *board_get_status(struct board *board, struct error *absence);
struct print *board_get_print(struct board *board, int plane);
/* Waits briefly for the serial to differ from `seen`. The caller counts as watching. */
json_t *board_get_state(struct board *board, int64_t seen);
