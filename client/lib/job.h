/* Jobs, and their slices as they arrive. */
#pragma once

#include "client/lib/client.h"
#include "proto/settings.h"

#define BAND_BYTES MIB

struct held_slice {
    tomod_slice slice;
    tomod_picture picture; /* if it is a view's */
    struct held_slice *next;
    char *buffer;      /* has the pixels, unless a ring does */
    struct range room; /* that a picture has in its ring */
    int64_t buffer_bytes, lines;
    char device[32], kernel[MAX_KERNEL_NAME + 1];
};

struct tomod_job {
    struct tomod_job *next;
    tomod_client *client;
    int64_t id;        /* 0 while the present session does not have it */
    int64_t reopening; /* the id of the request that opens it again */
    int64_t session_number, epoch_number;
    bool is_on_ring, is_on_gpu, was_reopened;
    struct ring *ring;
    json_t *open_request, *read_request;

    tomod_job_input input;
    tomod_job_info info;
    tomod_job_progress progress; /* whole once there is a report */
    json_t *report;
    bool done;
    struct error failure;

    uint64_t *arrived, *released; /* a bit for each slice */
    struct held_slice *first, *last, *lent;
    int64_t read_count;
};

/* Takes a slice or a picture, or a band of one, on the link's thread and without the mutex. */
bool slice_assemble(struct link *link, const json_t *header, const void *pixels, int64_t bytes,
                    struct error *error);
void held_slices_free(struct held_slice *list);

/* These need the client's mutex. */
tomod_job *job_find(tomod_client *client, int64_t id);
void job_acknowledge(tomod_job *job, int64_t slice);
void jobs_take_event(tomod_client *client, json_t *event);
/* Asks again for all that is not acknowledged. */
void jobs_resume(tomod_client *client);
/* In a new session. Slices that have already arrived are made again, and dropped. */
void job_reopen(tomod_job *job);
void job_take_reopening(tomod_job *job, const json_t *answer);
