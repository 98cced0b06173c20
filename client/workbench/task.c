#include "client/workbench/task.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "client/batch/batch.h"
#include "client/recon/recon.h"

#define MOST_LOG_LINES 200
#define MOST_TRIES 3
#define NAP_US 200000

static struct task *running; /* a batch says things without saying who it is */

__attribute__((format(printf, 1, 2))) static void log_line(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    pthread_mutex_lock(&running->queue->lock);
    json_array_append_new(running->log, json_string(line));
    if (json_array_size(running->log) > MOST_LOG_LINES)
        json_array_remove(running->log, 0);
    pthread_mutex_unlock(&running->queue->lock);
}

static void note_progress(const struct listener *listener, const struct progress *progress) {
    struct task *task = (struct task *)listener;
    if (!progress)
        return;
    pthread_mutex_lock(&task->queue->lock);
    task->progress = *progress;
    task->share = progress_share(progress);
    pthread_mutex_unlock(&task->queue->lock);
}

static bool goes_on(const struct listener *listener, struct error *error) {
    return !((const struct task *)listener)->is_cancelled || fail(error, STATUS_ABORTED, "it was cancelled");
}

static void set_results(struct task *task, json_t *results) {
    pthread_mutex_lock(&task->queue->lock);
    json_decref(task->results);
    task->results = results;
    pthread_mutex_unlock(&task->queue->lock);
}

static void log_warnings(const json_t *report) {
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        log_line("warning: %s", json_string_value(json_array_get(warnings, i)));
}

static bool reconstruct(struct task *task, struct upload *upload, struct error *error) {
    const struct order *order = &task->order;
    const char *input = json_string_value(json_array_get(order->inputs, 0));
    struct sink sink;
    sink_open_probe(&sink);
    upload->input = (struct input){.listener = &task->listener, .joins_parts = true};
    upload->output = order->output;
    const bool ok =
        input_open(&upload->input, input, order->choices.options, order->choices.settings, error) &&
        source_check_output(&upload->input.source, order->output, error) &&
        sink_open(&sink, order->output, order->sink, error) && recon_input(upload, &sink, error);
    if (ok) {
        log_warnings(json_object_get(sink.report, "input"));
        log_warnings(sink.report);
        set_results(task, json_pack("[{ss ss}]", "input", input, "output", order->output));
    } else if (address_is_lost(upload->client)) {
        error->status = STATUS_DISCONNECTED;
    }
    sink_close(&sink);
    upload_close(upload);
    return ok;
}

static json_t *results_of(const struct batch *batch) {
    json_t *results = json_array();
    for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->state == ITEM_DONE || item->state == ITEM_FAILED)
            json_array_append_new(results, json_pack("{ss ss}", "input", item->path,
                                                     item->state == ITEM_DONE ? "output" : "error",
                                                     item->state == ITEM_DONE ? item->output
                                                     : item->failure          ? item->failure->text
                                                                              : ""));
    return results;
}

static bool run_batch(struct task *task, const struct upload *flags, struct error *error) {
    const struct order *order = &task->order;
    const size_t count = json_array_size(order->inputs);
    struct batch batch = {.options = {.sink = order->sink, .lanes = USUAL_LANES, .known_range = {NAN, NAN}},
                          .operands = (char **)calloc(count, sizeof(char *)),
                          .operand_count = (int)count,
                          .flags = flags,
                          .typed_options = order->choices.options,
                          .typed_settings = order->choices.settings,
                          .listener = &task->listener,
                          .say = log_line};
    if (!batch.operands)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    memcpy(batch.options.output, order->output, sizeof batch.options.output);
    for (size_t i = 0; i < count; i++)
        batch.operands[i] = (char *)json_string_value(json_array_get(order->inputs, i));
    const bool ok = batch_run(&batch, error);
    set_results(task, results_of(&batch));
    batch_close(&batch);
    free((void *)batch.operands);
    return ok;
}

/* A daemon that is lost may come back at another address. A batch then passes over what it has made. */
bool task_run(struct task *task, struct error *error) {
    running = task;
    task->listener = (struct listener){NULL, note_progress, goes_on};
    for (int tries = 1;; tries++) {
        struct upload upload = {.is_private = true};
        tomod_client *client = NULL;
        while (!address_connect(task->queue->address, &client, error) ||
               !address_get(task->queue->address, &upload.server, error)) {
            tomod_disconnect(client);
            if (!goes_on(&task->listener, error))
                return false;
            usleep(NAP_US);
        }
        tomod_disconnect(client);
        if (task->order.is_batch ? run_batch(task, &upload, error) : reconstruct(task, &upload, error))
            return true;
        if (error->status != STATUS_DISCONNECTED || tries == MOST_TRIES)
            return false;
        log_line("warning: %s; starting again when the daemon is back", error->text);
    }
}
