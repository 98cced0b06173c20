#include "client/workbench/workbench.h"

#include <string.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/recon/sweep.h"
#include "client/workbench/listing.h"

#define TEND_EVERY_US 100000

/* The fields of the small requests. */
struct asked {
    char path[PATH_MAX], beside[PATH_MAX], text[4096];
    int64_t task;
    bool force;
    json_t *settings, *options;
};

#define AT(member) offsetof(struct asked, member)
#define PATH_FIELD(member, fallback)                                                                         \
    { #member, FIELD_TEXT, AT(member), fallback, .max = PATH_MAX - 1 }
#define OBJECT_FIELD(member)                                                                                 \
    { #member, FIELD_OBJECT, AT(member), .fallback = "none" }
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})

struct exchange {
    struct workbench *workbench;
    json_t *request;
    struct asked asked;
    struct image *image;
    const struct route *route;
    json_t *answer;
    struct error *error;
};

static json_t *answer_state(struct exchange *exchange, struct error *error) {
    struct workbench *workbench = exchange->workbench;
    (void)error;
    return json_pack("{so so so}", "folders", json_deep_copy(fence_folders()), "open",
                     datasets_describe(&workbench->datasets), "tasks", queue_describe(&workbench->queue));
}

static json_t *answer_folder(struct exchange *exchange, struct error *error) {
    return listing_of(exchange->asked.path, error);
}

static json_t *answer_picture(struct exchange *exchange, struct error *error) {
    struct wish wish;
    return fields_parse(wish_fields, &wish, exchange->request, "field", error)
               ? datasets_draw(&exchange->workbench->datasets, &wish, exchange->image, error)
               : NULL;
}

static json_t *answer_sweep(struct exchange *exchange, struct error *error) {
    struct sweep sweep;
    json_t *answer = sweep_parse(&sweep, exchange->asked.text, error)
                         ? json_pack("{ss sO}", "setting", sweep.field->name, "values", sweep.values)
                         : NULL;
    json_decref(sweep.values);
    return answer;
}

static json_t *answer_command(struct exchange *exchange, struct error *error) {
    struct order order;
    json_t *answer =
        order_parse(&order, exchange->request, error)
            ? json_pack("{so sb}", "command", order_as_command(&order, exchange->workbench->daemon_flags),
                        "exists", !order.is_batch && sink_exists(order.output))
            : NULL;
    order_free(&order);
    return answer;
}

static json_t *answer_start(struct exchange *exchange, struct error *error) {
    struct order order;
    if (!order_parse(&order, exchange->request, error)) {
        order_free(&order);
        return NULL;
    }
    const int64_t id = queue_add(&exchange->workbench->queue, &order, error);
    return id ? json_pack("{sI}", "task", (json_int_t)id) : NULL;
}

static json_t *answer_cancel(struct exchange *exchange, struct error *error) {
    return queue_cancel(&exchange->workbench->queue, exchange->asked.task, error) ? json_object() : NULL;
}

static json_t *answer_cancel_picture(struct exchange *exchange, struct error *error) {
    (void)error;
    datasets_cancel(&exchange->workbench->datasets, exchange->asked.text);
    return json_object();
}

static json_t *answer_clear(struct exchange *exchange, struct error *error) {
    (void)error;
    queue_clear(&exchange->workbench->queue);
    return json_object();
}

static json_t *answer_save(struct exchange *exchange, struct error *error) {
    struct asked *asked = &exchange->asked;
    struct choices choices;
    const bool ok = choices_take(&choices, asked->settings, asked->options, asked->beside, error) &&
                    choices_place(asked->path, asked->beside, error) &&
                    choices_save(&choices, asked->path, asked->force, error);
    choices_free(&choices);
    return ok ? json_pack("{ss}", "path", asked->path) : NULL;
}

static json_t *answer_load(struct exchange *exchange, struct error *error) {
    return choices_load(exchange->asked.path, error);
}

static json_t *answer_tune(struct exchange *exchange, struct error *error) {
    struct choices choices;
    tomod_client *client = NULL;
    tomod_options *settings = tomod_options_new();
    const bool ok = choices_take(&choices, exchange->asked.settings, NULL, "", error) &&
                    options_add(settings, choices.settings, error) &&
                    address_connect(&exchange->workbench->address, &client, error) &&
                    LIBRARY(tomod_source_tune, client, exchange->asked.text, settings);
    tomod_disconnect(client);
    tomod_options_free(settings);
    choices_free(&choices);
    return ok ? json_object() : NULL;
}

static const struct field no_fields[] = {{0}};
static const struct route {
    const char *name;
    json_t *(*answer)(struct exchange *exchange, struct error *error);
    const struct field *fields; /* NULL if it reads the request itself */
} routes[] = {
    {"state", answer_state, no_fields},
    {"folder", answer_folder, FIELDS(PATH_FIELD(path, ""))},
    {"picture", answer_picture, NULL},
    {"cancel_picture", answer_cancel_picture,
     FIELDS({"channel", FIELD_TEXT, AT(text), NULL, .max = MAX_NAME_BYTES})},
    {"sweep", answer_sweep, FIELDS({"vary", FIELD_TEXT, AT(text), NULL, .max = 4095})},
    {"command", answer_command, NULL},
    {"start", answer_start, NULL},
    {"cancel", answer_cancel, FIELDS({"task", FIELD_INTEGER, AT(task), NULL, .min = 1, .max = MAX_ID})},
    {"clear", answer_clear, no_fields},
    {"save_settings", answer_save,
     FIELDS(PATH_FIELD(path, NULL), PATH_FIELD(beside, ""), OBJECT_FIELD(settings), OBJECT_FIELD(options),
            {"force", FIELD_BOOL, AT(force), .fallback = "false"})},
    {"load_settings", answer_load, FIELDS(PATH_FIELD(path, NULL))},
    {"tune_source", answer_tune,
     FIELDS({"source", FIELD_TEXT, AT(text), NULL, .max = MAX_NAME_BYTES}, OBJECT_FIELD(settings))},
};

static void *answer_behind_fence(void *context) {
    struct exchange *exchange = context;
    const struct route *route = exchange->route;
    if (fence_enter(exchange->error) &&
        (!route->fields ||
         fields_parse(route->fields, &exchange->asked, exchange->request, "field", exchange->error)))
        exchange->answer = route->answer(exchange, exchange->error);
    return NULL;
}

/* On a thread of its own, also because an HTTP server's have too small a stack for the readers of files. */
json_t *workbench_answer(struct workbench *workbench, const char *name, json_t *request, struct image *image,
                         struct error *error) {
    struct exchange exchange = {workbench, request, .image = image, .error = error};
    pthread_t thread;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(name, routes[i].name) == 0)
            exchange.route = &routes[i];
    if (!exchange.route)
        error_set(error, STATUS_NOT_FOUND, "there is nothing at that path");
    else if (pthread_create(&thread, NULL, answer_behind_fence, &exchange) == 0)
        pthread_join(thread, NULL);
    else
        error_set(error, STATUS_SYSTEM, "cannot start a thread");
    return exchange.answer;
}

/* It takes as long wherever they differ. */
bool workbench_admits(const struct workbench *workbench, const char *token) {
    if (!token || strlen(token) != SESSION_TOKEN_LENGTH)
        return false;
    int difference = 0;
    for (int i = 0; i < SESSION_TOKEN_LENGTH; i++)
        difference |= token[i] ^ workbench->token[i];
    return difference == 0;
}

static void *tend(void *context) {
    struct workbench *workbench = context;
    for (; !workbench->is_closing; usleep(TEND_EVERY_US))
        datasets_tend(&workbench->datasets);
    return NULL;
}

bool workbench_open(struct workbench *workbench, const struct server_options *server, json_t *daemon_flags,
                    struct error *error) {
    *workbench = (struct workbench){.daemon_flags = daemon_flags,
                                    .address = {PTHREAD_MUTEX_INITIALIZER, *server,
                                                .absence = {STATUS_DISCONNECTED, "the daemon is starting"}},
                                    .datasets = {&workbench->address, .lock = PTHREAD_MUTEX_INITIALIZER}};
    if (!token_make(workbench->token, error) || !queue_open(&workbench->queue, &workbench->address, error))
        return false;
    if (pthread_create(&workbench->tender, NULL, tend, workbench) == 0)
        return true;
    queue_close(&workbench->queue);
    return fail(error, STATUS_SYSTEM, "cannot start a thread");
}

int workbench_close(struct workbench *workbench) {
    workbench->is_closing = true;
    const int left = queue_close(&workbench->queue);
    pthread_join(workbench->tender, NULL);
    datasets_close(&workbench->datasets);
    return left;
}
