#include "daemon/scans/eviction.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/jobs/job.h"
#include "daemon/scans/scan_memory.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"

/* A scan, or else the flats that a source keeps. */
struct tenant {
    struct scan *scan;
    struct source *source;
    enum cost cost;
};

struct plan {
    struct tenant *tenants; /* in the order in which they would go */
    int64_t count, going;
};

int64_t demand_bytes(const struct demand *demand) {
    int64_t bytes = 0;
    for (int i = 0; i < STACK_COUNT; i++)
        bytes += stack_bytes(&demand->shapes[i]);
    return bytes;
}

static enum cost cost_of_job(const struct server *server, const struct job *job,
                             const struct client *client) {
    if (job->serves_live || !job->reader || job->phase == JOB_FAILED || job->reader->rights != RIGHTS_ALL)
        return COST_LOOKS;
    return job->reader != client && job_is_stuck(server, job) ? COST_JOBS : COST_TOO_HIGH;
}

static enum cost higher(enum cost a, enum cost b) {
    return a > b ? a : b;
}

enum cost eviction_cost(const struct server *server, const struct scan *scan, const struct client *client) {
    enum cost cost = COST_NOTHING;
    int holds = scan->holds;
    for (const struct job *job = server->jobs; job && holds > 0; job = job->next)
        if (job_uses(job, scan)) {
            cost = higher(cost, cost_of_job(server, job, client));
            holds--;
        }
    if (scan->state == SCAN_OPEN || scan->copies > 0 || holds > 0)
        return COST_TOO_HIGH;
    const bool is_claimed = scan->claims > 0 && scan->state != SCAN_ABORTED;
    for (struct watcher *watcher = server->watchers; watcher && is_claimed; watcher = watcher->next) {
        struct claim **at = claim_find(watcher, scan->id);
        if (at)
            cost = higher(cost, claim_is_firm(server, watcher, *at) ? COST_TOO_HIGH
                                : watcher->read_only                ? COST_LOOKS
                                                                    : COST_LOSS);
    }
    return cost;
}

static struct stack *stack_of(const struct tenant *tenant, int64_t index) {
    return (tenant->scan ? tenant->scan->stacks : tenant->source->stacks)[index];
}

static int compare_tenants(const void *first, const void *second) {
    const struct tenant *a = first, *b = second;
    const int64_t a_id = a->scan ? a->scan->id : a->source->newest_scan;
    const int64_t b_id = b->scan ? b->scan->id : b->source->newest_scan;
    return a->cost != b->cost ? (int)a->cost - (int)b->cost : (a_id > b_id) - (a_id < b_id);
}

static struct plan list_tenants(struct server *server, const struct demand *demand, enum cost most,
                                int64_t scans) {
    struct plan plan = {allocate((size_t)(scans + MOST_SOURCES) * sizeof *plan.tenants), 0, 0};
    for (struct scan *scan = server->scans; scan; scan = scan->next) {
        source_note_flats(server, scan);
        plan.tenants[plan.count] = (struct tenant){scan, NULL, eviction_cost(server, scan, demand->client)};
        plan.count += plan.tenants[plan.count].cost <= most;
    }
    for (struct source *source = server->sources; source && most >= COST_FLATS; source = source->next)
        plan.tenants[plan.count++] = (struct tenant){NULL, source, COST_FLATS};
    qsort(plan.tenants, (size_t)plan.count, sizeof *plan.tenants, compare_tenants);
    return plan;
}

/* Places the stacks as stack_create would, and takes them out again. */
static bool stacks_fit(struct extents *extents, enum area area,
                       const struct stack_shape shapes[STACK_COUNT]) {
    int64_t offsets[STACK_COUNT];
    bool fit = true;
    for (int i = 0; i < STACK_COUNT; i++) {
        offsets[i] = shapes[i].frames == 0 ? -1
                                           : (i > 0 && area == AREA_MEMORY ? extents_take_top : extents_take)(
                                                 extents, stack_bytes(&shapes[i]));
        fit &= shapes[i].frames == 0 || offsets[i] >= 0;
    }
    for (int i = 0; i < STACK_COUNT; i++)
        if (offsets[i] >= 0)
            extents_give(extents, offsets[i], stack_bytes(&shapes[i]));
    return fit;
}

/* Gives the trial what the tenant would leave. False if it has nothing in that area. */
static bool try_without(const struct tenant *tenant, enum area area, struct extents *trial) {
    bool has_any = false;
    for (int i = 0; i < STACK_COUNT; i++) {
        struct stack *stack = stack_of(tenant, i);
        if (!stack || stack->is_spooled != (area == AREA_SPOOL))
            continue;
        has_any = true;
        if (++stack->leaving == stack->users)
            extents_give(trial, stack->extent.first, range_count(stack->extent));
    }
    return has_any;
}

static int64_t disk_bytes_for(struct pool *pool, enum area area, int64_t bytes) {
    if (area == AREA_SPOOL && pool_disk_bytes(pool) < bytes)
        pool_trim(pool, pool->spool.size);
    return area == AREA_SPOOL ? pool_disk_bytes(pool) : bytes;
}

static void refuse(const struct demand *demand, enum area area, const struct extents *trial,
                   int64_t disk_bytes, struct error *error) {
    const int64_t bytes = demand_bytes(demand);
    if (disk_bytes < bytes)
        error_set(error, STATUS_NO_MEMORY, "the spool's disk is full: it has room for %s",
                  bytes_text(disk_bytes).text);
    else if (area == AREA_SPOOL)
        error_set(error, STATUS_NO_MEMORY, "the spool has room for %s of its spool_limit, %s",
                  bytes_text(extents_largest(trial)).text, bytes_text(trial->size).text);
    else
        error_set(error, STATUS_NO_MEMORY,
                  "the scan's projections need %s in one piece, beside its flats, but the largest free piece "
                  "is %s: try again when other scans have finished",
                  bytes_text(stack_bytes(&demand->shapes[0])).text, bytes_text(extents_largest(trial)).text);
}

/* Moves the tenants that must go to the front of the plan, which the caller frees even after a failure. */
static bool make_plan(struct plan *plan, struct server *server, const struct demand *demand, enum area area,
                      enum cost most, struct error *error) {
    int64_t scans = 0;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        scans++;
    *plan = list_tenants(server, demand, most, scans);
    const int64_t bytes = demand_bytes(demand), disk_bytes = disk_bytes_for(&server->pool, area, bytes);
    const struct extents *now = pool_extents(&server->pool, area);
    struct extents trial = *now;
    trial.capacity = trial.count + STACK_COUNT * (size_t)(plan->count + 1);
    trial.free =
        memcpy(allocate(trial.capacity * sizeof *trial.free), now->free, now->count * sizeof *now->free);
    bool fit = false;
    for (int64_t next = 0;; next++) {
        fit = scans < server->config.max_scans && disk_bytes + trial.free_bytes - now->free_bytes >= bytes &&
              stacks_fit(&trial, area, demand->shapes);
        if (fit || next == plan->count)
            break;
        const struct tenant tenant = plan->tenants[next];
        if (try_without(&tenant, area, &trial) || (tenant.scan && scans >= server->config.max_scans)) {
            plan->tenants[plan->going++] = tenant;
            scans -= tenant.scan != NULL;
        }
    }
    for (int64_t n = 0; n < plan->going * STACK_COUNT; n++)
        if (stack_of(&plan->tenants[n / STACK_COUNT], n % STACK_COUNT))
            stack_of(&plan->tenants[n / STACK_COUNT], n % STACK_COUNT)->leaving = 0;
    if (scans >= server->config.max_scans)
        error_set(error, STATUS_LIMIT, "the daemon already has max_scans, %" PRId64 " scans, open or in use",
                  scans);
    else if (!fit)
        refuse(demand, area, &trial, disk_bytes + trial.free_bytes - now->free_bytes, error);
    extents_destroy(&trial);
    return fit;
}

bool eviction_would_help(struct server *server, const struct demand *demand, enum area area, enum cost most,
                         struct error *error) {
    struct plan plan;
    const bool fit = make_plan(&plan, server, demand, area, most, error);
    free(plan.tenants);
    return fit;
}

/* A job keeps its scan until the devices are done with its last slabs. */
static bool stop_jobs(struct server *server, const struct plan *plan, struct error *error) {
    bool stopped = true;
    for (const struct tenant *tenant = plan->tenants; tenant < plan->tenants + plan->going; tenant++) {
        for (struct job *job = server->jobs; job && tenant->scan && tenant->scan->holds > 0; job = job->next)
            if (job_uses(job, tenant->scan))
                job_give_way(server, job);
        stopped &= !tenant->scan || tenant->scan->holds == 0;
    }
    return stopped || fail(error, STATUS_AGAIN, MEMORY_IS_ON_ITS_WAY);
}

static void evict(struct server *server, const struct tenant *tenant, json_t *evicted) {
    struct scan *scan = tenant->scan, **at = &server->scans;
    if (!scan) {
        source_drop_flats(server, tenant->source);
        return;
    }
    while (*at != scan)
        at = &(*at)->next;
    log_line(LOG_INFO, "scan %" PRId64 " '%s' is evicted for a new one", scan->id, scan->name);
    json_array_append_new(evicted, json_integer(scan->id));
    server->scans_evicted++;
    if (!scan->settled)
        scan_settle(server, scan);
    watchers_let_go(server, scan, "its space was needed while its watcher was away, silent or read-only");
    *at = scan->next;
    scan_free(server, scan);
}

bool eviction_make_room(struct server *server, const struct demand *demand, enum area area, enum cost most,
                        json_t *evicted, struct error *error) {
    struct plan plan;
    const bool ok = make_plan(&plan, server, demand, area, most, error) && stop_jobs(server, &plan, error);
    for (int64_t i = 0; ok && i < plan.going; i++)
        evict(server, &plan.tenants[i], evicted);
    free(plan.tenants);
    /* No record may point at memory that is about to be used again. */
    state_commit(server);
    if (ok)
        disk_bytes_for(&server->pool, area, demand_bytes(demand));
    return ok;
}
