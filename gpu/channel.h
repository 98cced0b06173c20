/* What the daemon and a worker say to each other: fixed-size packets on the worker's standard input,
 * a SOCK_SEQPACKET socket. Both ends come from one build. */
#pragma once

#include "gpu/device.h"
#include "gpu/live/picture.h"
#include "proto/calibrate/calibrate.h"
#include "proto/look/look.h"

#define POOL_SEGMENT 0 /* rings have the ids after it */
#define MAX_HEAT_SHAPES 8
/* An iterative slab pauses after the first iteration that ends this long after its turn began. */
#define TURN_S 0.1

/* A struct stack_data, by offsets into the pool. */
struct stack_place {
    int64_t pixels, stored, frames, window_rows, line_bytes, frames_before, frames_after;
};

struct worker_setup {
    struct device_config device;
    bool pool_is_on_disk; /* so it cannot be pinned */
    int64_t spool_bytes;
    int shape_count;
    struct {
        int64_t columns, frames;
    } shapes[MAX_HEAT_SHAPES];
};

enum order_kind {
    ORDER_SETUP,   /* comes first, with the pool's descriptor; answered by REPORT_READY */
    ORDER_SPOOL,   /* comes next if there is a spool, with its descriptor; has no answer */
    ORDER_MAP,     /* with a ring's descriptor */
    ORDER_UNMAP,   /* has no answer */
    ORDER_OFFER,   /* how would the device do this recipe? */
    ORDER_FORGET,  /* a job is over whose whole volume the worker may have; has no answer */
    ORDER_SLAB,    /* this and the next four are answered in the order given */
    ORDER_CALL,    /* on a projector */
    ORDER_CENTER,  /* from the rows in settings.center_rows */
    ORDER_RESUME,  /* another turn for the job's paused slab: a worker has at most one of each job */
    ORDER_CANCEL,  /* that slab is answered undone */
    ORDER_PICTURE, /* one at a time, beside the slabs; it goes to out[0] */
};

/* What an ORDER_CENTER is after. The last two take the whole of a held scan. */
enum inquiry { INQUIRY_CENTER, INQUIRY_LOOK, INQUIRY_CALIBRATION };

/* Its input is `in_offset` bytes into a segment. Its output is at out[0]. */
struct call_order {
    bool adjoint, is_on_gpu; /* the second, of its input and its output alike */
    int64_t in_segment, in_offset;
};

struct order {
    enum order_kind kind;
    int64_t id;        /* of the ring, the job or the projector */
    int64_t gpu_bytes; /* of a ring that lies in the device's memory; else 0 */
    struct call_order call;
    struct worker_setup setup;
    struct recipe recipe;
    struct stack_place stacks[STACK_COUNT], mask; /* the mask has no frames if there is none */
    int64_t angles, shifts, row_shifts, poses;    /* the last three are at 0 if there are none */
    enum inquiry inquiry;
    int64_t found_shifts; /* where a calibration leaves them */
    int kernel;
    struct range slices;
    int64_t out_segment, out[MAX_SLAB_SLICES];
    struct picture_order picture;
};

static inline struct stack_data stack_at(const struct stack_place *place, const char *pool) {
    return (struct stack_data){place->frames > 0 ? pool + place->pixels : NULL,
                               (const uint64_t *)(pool + place->stored),
                               place->frames,
                               place->window_rows,
                               place->line_bytes,
                               place->frames_before,
                               place->frames_after};
}

/* Points a slab at the order's scan. */
static inline void order_place_slab(const struct order *order, const char *pool, struct slab *slab) {
    slab->recipe = order->recipe;
    slab->angles_rad = (const double *)(pool + order->angles);
    slab->shifts = order->shifts ? (const double *)(pool + order->shifts) : NULL;
    slab->row_shifts = order->row_shifts ? (const double *)(pool + order->row_shifts) : NULL;
    slab->poses = order->poses ? (const double *)(pool + order->poses) : NULL;
    if (order->kind == ORDER_CALL &&
        order->recipe.path.has_poses) /* a projector has them in place of angles */
        slab->poses = slab->angles_rad;
    for (int i = 0; i < STACK_COUNT; i++)
        slab->stacks[i] = stack_at(&order->stacks[i], pool);
    slab->mask = stack_at(&order->mask, pool);
}

enum report_kind {
    REPORT_ALIVE, /* while idle or getting on; silence means that the worker hangs */
    REPORT_LOST,  /* its last words */
    REPORT_READY,
    REPORT_MAPPED,
    REPORT_OFFER,
    REPORT_ITERATION, /* of its oldest slab */
    REPORT_PAUSED,    /* in place of REPORT_DONE, if that slab has iterations left */
    REPORT_DONE,
    REPORT_DRAWING, /* a long picture is getting on */
    REPORT_PICTURE,
};

struct worker_card {
    struct device_info info;
    double rate_gups;
    int64_t most_slices;
    int64_t live_bytes;                             /* that it would give to filtered frames */
    char kernels[MAX_KERNELS][MAX_KERNEL_NAME + 1]; /* empty for those that it cannot run */
};

/* How a device would do a job. A slab of n slices, rounded up to `step`, takes fixed_s + n * slice_s. */
struct offer {
    int kernel;
    int64_t step, most;
    double fixed_s, slice_s;
    bool takes_turns;  /* its slabs may pause */
    bool solves_whole; /* its first slab solves for all, so the device must get the others too */
};

struct center {
    double column;
    double confidence; /* from 0 to 1 */
};

/* Sums of squares over a slab, after an iteration that is counted from 1. */
struct iteration {
    int64_t number;
    double residual, measured;
};

struct slab_result {
    int64_t missing_frames;
    bool is_empty; /* none of its frames arrived */
    double wedge_rad;
    struct interval tv_weights; /* NaN if it chose none */
    int64_t repaired[MAX_SLAB_SLICES];
};

struct report {
    enum report_kind kind;
    int64_t id;
    struct error error; /* STATUS_OK if the order was carried out */
    bool has_look;      /* if it was ordered, or else with the job's middle slice */
    struct look look;
    union {
        struct worker_card card;
        struct offer offer;
        struct slab_result slab;
        struct center center;
        struct calibration calibration;
        struct iteration iteration;
        struct picture_result picture;
    };
};
