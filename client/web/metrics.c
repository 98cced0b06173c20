#include "client/web/metrics.h"

#include <string.h>

#include "proto/message.h"

struct metric {
    const char *name, *member;
    double factor;
    const char *help;
};

static const struct metric daemon_metrics[] = {
    {"uptime_seconds", "uptime_s", 1, "Time since the daemon started."},
    {"clients", "clients", 1, "Connected clients."},
    {"scans_lost_total", "scans_lost", 1, "Scans that were gone before a watcher, such as save, had them."},
};
static const struct metric spool_metrics[] = {
    {"spool_limit_bytes", "limit_bytes", 1, "The most that the spool holds."},
    {"spool_used_bytes", "used_bytes", 1, "What it holds."},
    {"spool_disk_free_bytes", "disk_free_bytes", 1, "What its disk has left."},
    {"spool_scans_moved_total", "scans_moved", 1, "Scans that moved there from the pool."},
};
static const struct metric state_metrics[] = {
    {"state_scans_restored", "scans_restored", 1, "Scans that the daemon took up when it started."},
    {"state_records_damaged", "records_damaged", 1, "Records that it then set aside."},
};
static const struct metric holder_metrics[] = {
    {"held_bytes", "bytes", 1,
     "The size of the scans that a sender, reader or watcher holds, or of a source's flats."},
    {"held_scans", "scans", 1, "How many scans it holds."},
};
static const struct metric memory_metrics[] = {
    {"scan_memory_bytes", "scan_bytes", 1, "The pool's space for scans."},
    {"scan_memory_available_bytes", "scan_available_bytes", 1, "What a new scan could have of it."},
    {"slice_memory_bytes", "slice_bytes", 1, "The pool's space for slices."},
    {"slice_memory_free_bytes", "slice_free_bytes", 1, "What is free of it."},
    {"scans_evicted_total", "scans_evicted", 1, "Ended scans that were evicted for new ones."},
};
static const struct metric device_metrics[] = {
    {"device_updates_per_second", "rate", 1e9, "The device's back-projection rate, in voxel updates."},
    {"device_slabs_in_hand", "slabs_in_hand", 1, "Slabs that the device is working on."},
    {"device_slabs_total", "slabs_done", 1, "Slabs that the device has finished."},
    {"device_restarts_total", "restarts", 1, "Times that the device's worker was replaced."},
};

static void introduce(const char *name, const char *help, FILE *out) {
    fprintf(out, "# HELP tomod_%s %s\n# TYPE tomod_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static double value_of(const struct metric *metric, const json_t *object) {
    const json_t *value = json_object_get(object, metric->member);
    return metric->factor *
           (json_is_array(value) ? (double)json_array_size(value) : json_number_value(value));
}

static void write_plain(const struct metric *metrics, size_t count, const json_t *object, FILE *out) {
    for (size_t i = 0; i < count && json_is_object(object); i++) {
        introduce(metrics[i].name, metrics[i].help, out);
        fprintf(out, "tomod_%s %.15g\n", metrics[i].name, value_of(&metrics[i], object));
    }
}

/* A device may be named twice, hence the index. The daemon takes no name that would need escaping. */
static void write_for_device(const char *name, const json_t *devices, size_t index, double value, FILE *out) {
    fprintf(out, "tomod_%s{device=\"%s\",index=\"%zu\"} %.15g\n", name,
            message_text(json_array_get(devices, index), "name"), index, value);
}

static bool is_in_state(const json_t *object, const char *state) {
    return strcmp(message_text(object, "state"), state) == 0;
}

static size_t count_in_state(const json_t *objects, const char *state) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(objects); i++)
        count += is_in_state(json_array_get(objects, i), state);
    return count;
}

static void write_devices(const json_t *devices, FILE *out) {
    introduce("device_ready", "Whether the device takes work.", out);
    for (size_t i = 0; i < json_array_size(devices); i++)
        write_for_device("device_ready", devices, i, is_in_state(json_array_get(devices, i), "ready"), out);
    for (const struct metric *metric = device_metrics; metric < device_metrics + COUNT_OF(device_metrics);
         metric++) {
        introduce(metric->name, metric->help, out);
        for (size_t i = 0; i < json_array_size(devices); i++)
            write_for_device(metric->name, devices, i, value_of(metric, json_array_get(devices, i)), out);
    }
}

/* A name comes from a client. */
static void write_label(const char *label, const char *text, FILE *out) {
    fprintf(out, "%s=\"", label);
    for (; *text; text++)
        fprintf(out, "%s%c", strchr("\\\"", *text) ? "\\" : "", (unsigned char)*text < ' ' ? '?' : *text);
    fputs("\",", out);
}

/* Several may have one name, hence the index. */
static void write_holders(const json_t *holders, FILE *out) {
    static const char *const labels[] = {"role", "name", "state"};
    for (const struct metric *metric = holder_metrics; metric < holder_metrics + COUNT_OF(holder_metrics);
         metric++) {
        introduce(metric->name, metric->help, out);
        for (size_t i = 0; i < json_array_size(holders); i++) {
            const json_t *holder = json_array_get(holders, i);
            fprintf(out, "tomod_%s{", metric->name);
            for (size_t k = 0; k < COUNT_OF(labels); k++)
                write_label(labels[k], message_text(holder, labels[k]), out);
            fprintf(out, "index=\"%zu\"} %.15g\n", i, value_of(metric, holder));
        }
    }
}

void metrics_write(const json_t *status, FILE *out) {
    static const char *const scan_states[] = {"open", "ended", "aborted"};
    introduce("up", "Whether the daemon answers.", out);
    fprintf(out, "tomod_up %d\n", status != NULL);
    if (!status)
        return;
    write_plain(daemon_metrics, COUNT_OF(daemon_metrics), status, out);
    write_plain(memory_metrics, COUNT_OF(memory_metrics), json_object_get(status, "memory"), out);
    introduce("scans", "Scans that the daemon has.", out);
    for (size_t i = 0; i < COUNT_OF(scan_states); i++)
        fprintf(out, "tomod_scans{state=\"%s\"} %zu\n", scan_states[i],
                count_in_state(json_object_get(status, "scans"), scan_states[i]));
    introduce("jobs", "Jobs that are open.", out);
    fprintf(out, "tomod_jobs %zu\n", json_array_size(json_object_get(status, "jobs")));
    write_devices(json_object_get(status, "devices"), out);
    write_holders(json_object_get(status, "holders"), out);
    write_plain(spool_metrics, COUNT_OF(spool_metrics), json_object_get(status, "spool"), out);
    write_plain(state_metrics, COUNT_OF(state_metrics), json_object_get(status, "state"), out);
}

bool status_has_ready_device(const json_t *status) {
    return count_in_state(json_object_get(status, "devices"), "ready") > 0;
}
