/* The status request: devices, scans, jobs and memory. */
#include "daemon/clients/holders.h"
#include "daemon/clients/request.h"
#include "daemon/jobs/job.h"
#include "daemon/scans/scan_memory.h"
#include "daemon/scans/source.h"

static json_t *describe_device(const struct server *server, int index) {
    static const char *const states[] = {"down", "heating", "ready", "down"};
    const struct worker *worker = &server->workers[index];
    const struct scheduled_device *scheduled = &server->scheduler.devices[index];
    const bool ready = worker->state == WORKER_READY;
    json_t *kernels = json_array();
    for (int i = 0; i < MAX_KERNELS; i++)
        if (worker->card.kernels[i][0])
            json_array_append_new(kernels, json_string(worker->card.kernels[i]));
    return json_pack("{ss ss si sf sI si sI ss ss sI so ss*}", "name", worker->name, "state",
                     states[worker->state], "pid", (int)worker->pid, "rate",
                     ready ? worker->card.rate_gups / scheduled->slowness : 0.0, "slabs_done",
                     (json_int_t)worker->slabs_done, "slabs_in_hand", scheduled->queued, "restarts",
                     (json_int_t)worker->restarts, "model", worker->card.info.model, "uuid", worker->uuid,
                     "memory_bytes", (json_int_t)worker->card.info.memory_bytes, "kernels", kernels,
                     "last_fault", worker->last_fault.status == STATUS_OK ? NULL : worker->last_fault.text);
}

static json_t *describe_memory(const struct server *server) {
    const struct pool *pool = &server->pool;
    int64_t ring_bytes = 0;
    for (const struct ring *ring = server->rings; ring; ring = ring->next)
        ring_bytes += ring->use == RING_GPU ? 0 : ring->segment.bytes;
    return json_pack("{sI sI sI sI sI sI sI sI}", "pool_bytes", (json_int_t)server->config.memory,
                     "scan_bytes", (json_int_t)pool->scans.size, "scan_free_bytes",
                     (json_int_t)pool->scans.free_bytes, "scan_available_bytes",
                     (json_int_t)scan_memory_available(server), "slice_bytes", (json_int_t)pool->slices.size,
                     "slice_free_bytes", (json_int_t)pool->slices.free_bytes, "ring_bytes",
                     (json_int_t)ring_bytes, "scans_evicted", (json_int_t)server->scans_evicted);
}

static json_t *describe_spool(const struct server *server) {
    const struct pool *pool = &server->pool;
    if (pool->spool.size == 0)
        return json_null();
    return json_pack("{sI sI sI sI}", "limit_bytes", (json_int_t)pool->spool.size, "used_bytes",
                     (json_int_t)(pool->spool.size - pool->spool.free_bytes), "disk_free_bytes",
                     (json_int_t)pool_disk_bytes(pool), "scans_moved", (json_int_t)server->spool.scans_moved);
}

static json_t *describe_state(const struct state *state) {
    if (!state->is_kept)
        return json_null();
    return json_pack("{sI sI ss*}", "scans_restored", (json_int_t)state->restored, "records_damaged",
                     (json_int_t)state->damaged, "fault",
                     state->fault.status == STATUS_OK ? NULL : state->fault.text);
}

bool serve_status(struct request *request, struct error *error) {
    const struct server *server = request->server;
    if (!request_parse(request, (const struct field[]){{0}}, NULL, error))
        return false;
    json_t *devices = json_array(), *scans = json_array(), *jobs = json_array();
    int clients = 0;
    for (int i = 0; i < server->worker_count; i++)
        json_array_append_new(devices, describe_device(server, i));
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        if (!scan->deleted)
            json_array_append_new(scans, scan_describe(scan));
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->reader)
            json_array_append_new(jobs, job_describe(job));
    for (const struct client *client = server->clients; client; client = client->next)
        clients += !client->dropped;
    json_object_update_new(request->reply,
                           json_pack("{ss sf si so so so so}", "daemon", TOMOD_VERSION, "uptime_s",
                                     now_s() - server->started_at, "clients", clients, "devices", devices,
                                     "scans", scans, "jobs", jobs, "memory", describe_memory(server)));
    json_object_update_new(
        request->reply, json_pack("{ss sI so so so}", "epoch", server->epoch, "scans_lost",
                                  (json_int_t)server->scans_lost, "holders", holders_describe(server),
                                  "spool", describe_spool(server), "state", describe_state(&server->state)));
    json_object_set_new(request->reply, "tuned_sources", sources_describe_tuning(server));
    return true;
}
