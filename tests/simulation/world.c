#include "tests/simulation/world.h"

#include <stdlib.h>

#include "daemon/devices/dispatch.h"
#include "daemon/live/live.h"
#include "daemon/scans/ingest.h"

struct world *the_world;
static uint64_t current_seed;

void require_that(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "seed %lu, at %.3f s: %s\n", current_seed, the_world->server.now, what);
    abort();
}

double world_random(struct world *world) {
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(world->random >> 11) * 0x1p-53;
}

struct world *world_create(uint64_t seed, int64_t memory, int errand_count) {
    struct world *world = the_world = allocate(sizeof *world);
    struct server *server = &world->server;
    struct error error;
    current_seed = seed;
    world->random = seed * 0x9E3779B97F4A7C15U;
    world->errands = allocate((size_t)errand_count * sizeof *world->errands);
    log_set_level(LOG_CRIT);
    fields_set_defaults(config_fields, &server->config);
    server->config.memory = memory;
    server->config.slice_memory = memory / 2;
    require_that(pool_open(&server->pool, &server->config, -1, -1, &error), error.text);
    for (int i = 0; i < MOST_USERS; i++) {
        world->users[i] = allocate(sizeof *world->users[i]);
        world->users[i]->rights = RIGHTS_ALL;
    }
    return world;
}

void world_destroy(struct world *world) {
    struct server *server = &world->server;
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        scan_delete(scan);
    for (const double limit = server->now + 100; server->scans || server->jobs || server->live_views;
         world_tick(world))
        require_that(server->now < limit, "a scan or a job is never freed");
    require_that(server->pool.scans.free_bytes == server->pool.scans.size &&
                     server->pool.slices.free_bytes == server->pool.slices.size,
                 "memory has not come back");
    pool_close(&server->pool);
    for (int i = 0; i < MOST_USERS; i++) {
        json_decref(world->users[i]->last_bad_news);
        free(world->users[i]);
    }
    free(world->errands);
    free(world);
}

void world_add_device(struct world *world, struct offer offer, int depth, double jitter) {
    const int index = world->server.worker_count++;
    struct worker *worker = &world->server.workers[index];
    world->devices[index] = (struct sim_device){.offer = offer, .depth = depth, .jitter = jitter};
    worker->was_ready = true;
    worker->card.most_slices = offer.most;
    worker->card.live_bytes = GIB;
    worker->last_fault.status = STATUS_DEVICE;
    device_advance(world, index);
}

struct errand *world_add_errand(struct world *world, int user, int64_t rows) {
    struct errand *errand = &world->errands[world->errand_count++];
    errand->client = world->users[user];
    errand->rows = rows;
    return errand;
}

void world_tick(struct world *world) {
    struct server *server = &world->server;
    server->now += TICK_S;
    for (int i = 0; i < server->worker_count; i++)
        device_advance(world, i);
    ingest_finish_copies(server);
    for (int i = 0; i < world->errand_count; i++)
        errand_advance(world, &world->errands[i]);
    scans_advance(server);
    jobs_advance(server);
    live_advance(server);
    dispatch_orders(server);

    int64_t scan_bytes = 0;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        for (int i = 0; i < STACK_COUNT; i++)
            scan_bytes += scan->stacks[i] ? range_count(scan->stacks[i]->extent) : 0;
    require_that(server->pool.scans.free_bytes >= 0 && server->pool.slices.free_bytes >= 0 &&
                     scan_bytes + server->pool.scans.free_bytes == server->pool.scans.size,
                 "the pool is overdrawn");
    world->ticks_with_full_pool += server->pool.scans.free_bytes < server->pool.scans.size / 10;
}

void world_run(struct world *world, double limit_s) {
    for (int i = 0; i < world->errand_count; i++)
        while (world->errands[i].state < FINISHED) {
            require_that(world->server.now < limit_s, "an errand starves");
            world_tick(world);
        }
}

/* Copies finish on a later tick, in any order. */
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __wrap_copier_submit(struct copier *copier, struct copy *copy) {
    (void)copier;
    copy->next = the_world->copies;
    the_world->copies = copy;
}

struct copy *__wrap_copier_collect(struct copier *copier) {
    struct copy *finished = NULL;
    (void)copier;
    for (struct copy **at = &the_world->copies, *copy; (copy = *at);) {
        if (the_world->faults_per_s > 0 && world_random(the_world) < 0.3) {
            at = &copy->next;
            continue;
        }
        stack_copy(copy->stack, &copy->block, copy->pixels, copy->pixel_type, copy->order, copy->row_bytes);
        *at = copy->next;
        copy->next = finished;
        finished = copy;
    }
    return finished;
}
// NOLINTEND(bugprone-reserved-identifier)
