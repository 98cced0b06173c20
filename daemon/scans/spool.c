#include "daemon/scans/spool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/scans/eviction.h"

#define PIECE_BYTES (32 * MIB)
#define LOOK_EVERY_S 0.1
#define AFTER_FAILURE_S 5.0
/* A watcher that keeps up has begun its job by then, and would only wait for the disk. */
#define LEFT_ALONE_S 0.5

struct move {
    struct copy copy; /* first, so that a finished copy is its move */
    struct scan *scan;
    int64_t revision; /* the scan's, when the move began */
    struct range to;
    int fd, failure;
    int64_t file_offset, done_bytes;
    bool in_flight;
};

void spool_expect(struct server *server, const struct demand *demand) {
    if (demand_bytes(demand) <= server->pool.scans.size)
        memcpy(server->spool.wanted, demand->shapes, sizeof demand->shapes);
}

static bool may_move(const struct scan *scan) {
    return scan->settled && scan->state == SCAN_ENDED && scan->claims > 0 && scan->holds == 0;
}

/* Of the newest such scan, which its watcher needs last. Shared flats stay. */
static struct stack *choose_stack(const struct server *server, double ended_before, struct scan **out) {
    struct stack *chosen = NULL;
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        for (int i = STACK_COUNT - 1; i >= 0 && may_move(scan) && scan->fed_at <= ended_before; i--) {
            struct stack *stack = scan->stacks[i];
            if (stack && stack->users == 1 && stack->settled && !stack->is_spooled &&
                eviction_cost(server, scan, NULL) >= COST_LOSS) {
                chosen = stack;
                *out = scan;
            }
        }
    return chosen;
}

static void write_piece(struct copy *copy) {
    struct move *move = (struct move *)copy;
    const ssize_t written = pwrite(move->fd, copy->pixels + move->done_bytes,
                                   (size_t)min64(PIECE_BYTES, range_count(move->to) - move->done_bytes),
                                   move->file_offset + move->done_bytes);
    move->failure = written > 0 ? 0 : errno;
    move->done_bytes += max64(0, written);
}

static void note_piece(struct server *server, struct copy *copy) {
    (void)server;
    ((struct move *)copy)->in_flight = false;
}

static void begin_move(struct server *server, double ended_before) {
    struct pool *pool = &server->pool;
    struct scan *scan;
    struct stack *stack = choose_stack(server, ended_before, &scan);
    struct error error;
    if (!stack)
        return;
    const struct demand demand = {{stack->shape}, NULL};
    const int64_t bytes = range_count(stack->extent);
    const int64_t offset = eviction_make_room(server, &demand, AREA_SPOOL, COST_LOOKS, NULL, &error)
                               ? pool_take(pool, AREA_SPOOL, bytes, false, &error)
                               : -1;
    if (offset < 0)
        return;
    struct move *move = server->spool.move = allocate(sizeof *move);
    *move =
        (struct move){{.stack = stack, .pixels = stack->pixels, .work = write_piece, .finish = note_piece},
                      scan,
                      scan->revision,
                      {offset, offset + bytes},
                      pool->spool_fd,
                      .file_offset = offset - pool->spool_start};
    scan->copies++;
}

/* Gives back whichever place the stack does not have. */
static void end_move(struct server *server) {
    struct move *move = server->spool.move;
    pool_give(&server->pool, move->to);
    move->scan->copies--;
    free(move);
    server->spool.move = NULL;
}

static void change_places(struct server *server, struct move *move) {
    struct stack *stack = move->copy.stack;
    const struct range from = stack->extent;
    stack->extent = move->to;
    stack->checksum = 0;
    move->to = from;
    stack_point(stack, &server->pool);
    state_commit(server);
    if (stack == move->scan->stacks[STACK_PROJECTIONS]) {
        server->spool.scans_moved++;
        log_line(LOG_INFO, "scan %" PRId64 " '%s' has moved to the spool", move->scan->id, move->scan->name);
    }
    server->spool.next_look_at = 0;
}

static void carry_on(struct server *server, struct move *move) {
    if (move->failure) {
        log_line(LOG_ERR, "cannot move scan %" PRId64 " to the spool: %s", move->scan->id,
                 strerror(move->failure));
        server->spool.next_look_at = server->now + AFTER_FAILURE_S;
    }
    if (move->failure || !may_move(move->scan) || move->scan->revision != move->revision ||
        move->copy.stack->users > 1) {
        end_move(server);
    } else if (move->done_bytes < range_count(move->to)) {
        move->in_flight = true;
        copier_submit(&server->spool.copier, &move->copy);
    } else if (!server->live_being_drawn) {
        change_places(server, move);
        end_move(server);
    }
}

static bool lacks_room(struct server *server) {
    struct demand demand = {0};
    struct error error;
    memcpy(demand.shapes, server->spool.wanted, sizeof demand.shapes);
    return !eviction_would_help(server, &demand, AREA_MEMORY, COST_LOOKS, &error) &&
           error.status == STATUS_NO_MEMORY;
}

bool spool_will_make_room(struct server *server) {
    if (server->pool.spool.size > 0 && !server->spool.move &&
        server->now + LOOK_EVERY_S >= server->spool.next_look_at)
        begin_move(server, server->now);
    return server->spool.move;
}

/* It was there only for its watchers. */
static void drop_saved_scans(struct server *server) {
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->was_claimed && scan->id < server->last_scan_id && scan->settled &&
            scan->stacks[STACK_PROJECTIONS]->is_spooled && scan->claims == 0 && scan->holds == 0)
            scan->deleted = true;
}

void spool_advance(struct server *server) {
    struct spool *spool = &server->spool;
    if (server->pool.spool.size == 0)
        return;
    drop_saved_scans(server);
    if (!spool->move && server->now >= spool->next_look_at && !server->drain.begun) {
        spool->next_look_at = server->now + LOOK_EVERY_S;
        if (lacks_room(server))
            begin_move(server, server->now - LEFT_ALONE_S);
    }
    if (spool->move && !spool->move->in_flight)
        carry_on(server, spool->move);
    /* A picture may still be reading a scan that is gone. */
    if (!server->live_being_drawn)
        pool_trim(&server->pool, PIECE_BYTES);
}

bool spool_is_busy(const struct server *server) {
    return range_count(server->pool.untrimmed) > 0 || (server->spool.move && !server->spool.move->in_flight);
}

void spool_close(struct server *server) {
    if (server->spool.move)
        end_move(server);
}
