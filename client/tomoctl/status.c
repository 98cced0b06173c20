/* tomoctl status: the daemon's devices, scans, jobs and memory. */
#include <inttypes.h>

#include "client/tomoctl/command.h"
#include "proto/message.h"

#define MOST_LISTED_SCANS 8

static const struct field option_fields[] = {
    {"json", FIELD_BOOL, 0, "false", .help = "Print JSON, for programs"},
    {0},
};

struct printable {
    char text[512];
};

/* Names come from other clients. */
static struct printable printable(const json_t *object, const char *name) {
    struct printable out;
    snprintf(out.text, sizeof out.text, "%s", message_text(object, name));
    text_make_printable(out.text);
    return out;
}

static struct bytes_text size_of(const json_t *object, const char *name) {
    return bytes_text(message_integer(object, name));
}

static void print_device(const json_t *device) {
    printf("%-10s %-8s %8" PRId64 " %10.1f %8" PRId64 " %8" PRId64 "  %s;", printable(device, "name").text,
           printable(device, "state").text, message_integer(device, "pid"),
           json_number_value(json_object_get(device, "rate")), message_integer(device, "slabs_done"),
           message_integer(device, "restarts"), printable(device, "model").text);
    const json_t *kernels = json_object_get(device, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        printf(" %s", json_string_value(json_array_get(kernels, i)));
    putchar('\n');
    if (json_object_get(device, "last_fault"))
        printf("%-10s last fault: %s\n", "", printable(device, "last_fault").text);
}

static void print_scan(const json_t *scan) {
    const int64_t frames = message_integer(scan, "frames"), rows = message_integer(scan, "rows");
    char shape[64];
    snprintf(shape, sizeof shape, "%" PRId64 " x %" PRId64 " x %" PRId64, frames, rows,
             message_integer(scan, "columns"));
    printf("%-6" PRId64 " %-9s %-8s %-25s %6.0f%% %11s  %s%s\n", message_integer(scan, "scan"),
           printable(scan, "kind").text, printable(scan, "state").text, shape,
           100 * (double)message_integer(scan, "lines_stored") / ((double)frames * (double)rows),
           size_of(scan, "bytes").text, printable(scan, "name").text,
           json_is_true(json_object_get(scan, "spooled")) ? " (in the spool)" : "");
}

static void print_job(const json_t *job) {
    printf("%-6" PRId64 " %-6" PRId64 " %-10s %7" PRId64 " %7" PRId64 " %11s  %s\n",
           message_integer(job, "job"), message_integer(job, "scan"), printable(job, "state").text,
           message_integer(job, "slices_done"), message_integer(job, "slices"),
           size_of(job, "slice_bytes").text, printable(job, "client").text);
}

static void print_holder(const json_t *holder) {
    const json_t *scans = json_object_get(holder, "scans");
    printf("%-8s %-10s %11s %6" PRId64 "  %s", printable(holder, "role").text,
           printable(holder, "state").text, size_of(holder, "bytes").text,
           message_integer(holder, "scans_lost"), printable(holder, "name").text);
    if (message_integer(holder, "client"))
        printf(" (client %" PRId64 ")", message_integer(holder, "client"));
    for (size_t i = 0; i < json_array_size(scans) && i < MOST_LISTED_SCANS; i++)
        printf("%s%lld", i ? ", " : "; ", json_integer_value(json_array_get(scans, i)));
    if (json_array_size(scans) > MOST_LISTED_SCANS)
        printf(" and %zu more", json_array_size(scans) - MOST_LISTED_SCANS);
    putchar('\n');
}

static void print_keeping(const json_t *status) {
    const json_t *state = json_object_get(status, "state"), *spool = json_object_get(status, "spool");
    if (json_is_object(spool))
        printf("Spool: %s used of %s; its disk has %s free\n", size_of(spool, "used_bytes").text,
               size_of(spool, "limit_bytes").text, size_of(spool, "disk_free_bytes").text);
    if (json_is_object(state))
        printf("State: scans restored: %" PRId64 "; damaged records: %" PRId64 "%s%s\n",
               message_integer(state, "scans_restored"), message_integer(state, "records_damaged"),
               json_object_get(state, "fault") ? "; " : "", printable(state, "fault").text);
    if (message_integer(status, "scans_lost"))
        printf("Scans lost to their watchers: %" PRId64 "\n", message_integer(status, "scans_lost"));
}

static void print_table(const json_t *status, const char *name, const char *heading,
                        void (*print_row)(const json_t *)) {
    const json_t *rows = json_object_get(status, name);
    if (json_array_size(rows) == 0)
        printf("\nNo %s.\n", name);
    else
        printf("\n%s\n", heading);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(json_array_get(rows, i));
}

static void print_status(const char *text) {
    json_t *status = json_loads(text, 0, NULL);
    const json_t *memory = json_object_get(status, "memory");
    printf("tomod %s, up for %.0f s; clients: %" PRId64 "\n", printable(status, "daemon").text,
           json_number_value(json_object_get(status, "uptime_s")), message_integer(status, "clients"));
    printf("Memory free: %s of %s for scans, %s of %s for slices\n",
           size_of(memory, "scan_available_bytes").text, size_of(memory, "scan_bytes").text,
           size_of(memory, "slice_free_bytes").text, size_of(memory, "slice_bytes").text);
    print_keeping(status);
    print_table(status, "devices",
                "DEVICE     STATE         PID       GUPS    SLABS RESTARTS  MODEL; KERNELS", print_device);
    print_table(status, "scans",
                "SCAN   KIND      STATE    FRAMES x ROWS x COLUMNS   ARRIVED      MEMORY  NAME", print_scan);
    print_table(status, "jobs", "JOB    SCAN   STATE         DONE  SLICES      MEMORY  CLIENT", print_job);
    print_table(status, "holders", "HOLDER   STATE           MEMORY   LOST  NAME; SCANS", print_holder);
    json_decref(status);
}

static bool show_status(const struct server_options *server, bool as_json, struct error *error) {
    tomod_client *client;
    char *status = NULL;
    const bool ok =
        server_connect(&client, server, NULL, error) && LIBRARY(tomod_get_status, client, &status);
    if (ok && as_json)
        puts(status);
    else if (ok)
        print_status(status);
    tomod_free(status);
    tomod_disconnect(client);
    return ok;
}

static bool run(struct call *call, struct error *error) {
    bool as_json;
    struct server_options server;
    struct flag_group groups[] = {
        {"Options:", option_fields, &as_json, NULL}, {NULL, server_fields, &server, NULL}, {0}};
    return command_parse(call, groups, 0) && show_status(&server, as_json, error);
}

const struct command status_command = {"status", "[--json] [OPTION]...",
                                       "Show the daemon's devices, scans, jobs and memory", run};
