#include "client/workbench/datasets.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "proto/hash.h"

#define MOST_IDLE 3
#define IDLE_S 900
#define STAMPED_FILES 128
#define TURN_NAP_US 1000

#define AT(member) offsetof(struct wish, member)
const struct field wish_fields[] = {
    {"path", FIELD_TEXT, AT(path), "", .max = PATH_MAX - 1},
    {"is_volume", FIELD_BOOL, AT(is_volume), .fallback = "false"},
    {"scan", FIELD_INTEGER, AT(scan), "none", .min = 1, .max = MAX_ID},
    {"settings", FIELD_OBJECT, AT(settings), .fallback = "none"},
    {"options", FIELD_OBJECT, AT(options), .fallback = "none"},
    {"view", FIELD_CHOICE, AT(view), "xy",
     .choices = (const char *const[]){"xy", "xz", "yz", "volume", "projection", "sinogram", NULL}},
    {"position", FIELD_INTEGER, AT(position), "auto", .max = MAX_ID},
    {"time", FIELD_INTEGER, AT(time), "0", .max = MAX_ID},
    {"max_size", FIELD_INTEGER, AT(max_size), "8192", .min = 1, .max = 8192},
    {"channel", FIELD_TEXT, AT(channel), "", .max = MAX_NAME_BYTES},
    {0},
};

/* A request in hand. */
struct errand {
    struct errand *next;
    const char *channel;
    atomic_bool is_cancelled;
};

static bool check_wanted(const atomic_bool *is_cancelled, struct error *error) {
    return !*is_cancelled ||
           fail(error, STATUS_ABORTED, "the request was cancelled, or a later one has replaced it");
}

static bool goes_on(const struct listener *listener, struct error *error) {
    return check_wanted(((const struct dataset *)listener)->is_cancelled, error);
}

static void note_progress(const struct listener *listener, const struct progress *progress) {
    ((struct dataset *)listener)->progress = progress ? (double)progress->done / (double)progress->total : 0;
}

static void close_dataset(struct dataset *dataset) {
    dataset->kind->close(dataset);
    json_decref(dataset->stamped_files);
    free(dataset->own);
    free(dataset);
}

static struct dataset *create(struct datasets *datasets, const struct dataset_kind *kind,
                              const struct wish *wish) {
    struct dataset *dataset = malloc(sizeof *dataset);
    void *own = calloc(1, kind->own_bytes);
    if (!dataset || !own) {
        free(dataset);
        free(own);
        return NULL;
    }
    *dataset = (struct dataset){
        {NULL, note_progress, goes_on},   kind, datasets->address, .scan = wish->scan, .own = own,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(dataset->path, wish->path, sizeof dataset->path);
    return dataset;
}

/* With the lock. */
static struct dataset *take(struct datasets *datasets, const struct wish *wish) {
    const struct dataset_kind *kind = wish->scan > 0    ? &live_scan_kind
                                      : wish->is_volume ? &volume_file_kind
                                                        : &scan_file_kind;
    struct dataset **at = &datasets->open;
    while (*at && ((*at)->kind != kind || (*at)->scan != wish->scan || strcmp((*at)->path, wish->path) != 0))
        at = &(*at)->next;
    struct dataset *dataset = *at ? *at : create(datasets, kind, wish);
    if (!dataset)
        return NULL;
    if (*at)
        *at = dataset->next;
    dataset->next = datasets->open;
    datasets->open = dataset;
    dataset->users++;
    return dataset;
}

/* With the lock. */
static void cancel_channel(struct datasets *datasets, const char *channel) {
    for (struct errand *errand = datasets->errands; errand && channel[0]; errand = errand->next)
        if (strcmp(errand->channel, channel) == 0)
            errand->is_cancelled = true;
}

void datasets_cancel(struct datasets *datasets, const char *channel) {
    pthread_mutex_lock(&datasets->lock);
    cancel_channel(datasets, channel);
    pthread_mutex_unlock(&datasets->lock);
}

static struct dataset *begin_errand(struct datasets *datasets, struct errand *errand,
                                    const struct wish *wish) {
    pthread_mutex_lock(&datasets->lock);
    cancel_channel(datasets, wish->channel);
    *errand = (struct errand){datasets->errands, wish->channel, datasets->is_closing};
    datasets->errands = errand;
    struct dataset *dataset = take(datasets, wish);
    pthread_mutex_unlock(&datasets->lock);
    return dataset;
}

static void end_errand(struct datasets *datasets, const struct errand *errand, struct dataset *dataset) {
    pthread_mutex_lock(&datasets->lock);
    struct errand **at = &datasets->errands;
    while (*at != errand)
        at = &(*at)->next;
    *at = errand->next;
    if (dataset) {
        dataset->users--;
        dataset->used_at_s = now_s();
    }
    pthread_mutex_unlock(&datasets->lock);
}

/* Of a long series it takes some frames, and the last files, which are the flats, the darks and the angles.
 */
static uint64_t stamp_of(const struct dataset *dataset) {
    struct place place;
    place_parse(&place, dataset->path, "");
    const size_t count = json_array_size(dataset->stamped_files), stride = count / STAMPED_FILES + 1;
    uint64_t hash = hash_file(HASH_START, place.file);
    for (size_t i = 0; i < count; i++)
        if (i % stride == 0 || count - i <= STAMPED_FILES)
            hash = hash_file(hash, json_string_value(json_array_get(dataset->stamped_files, i)));
    return hash;
}

static void reopen_if_changed(struct dataset *dataset) {
    if (dataset->stamped_files && stamp_of(dataset) != dataset->stamp) {
        dataset->kind->close(dataset);
        memset(dataset->own, 0, dataset->kind->own_bytes);
    }
}

static void stamp_new_files(struct dataset *dataset) {
    json_t *files = dataset->kind->files ? dataset->kind->files(dataset) : NULL;
    if (files == dataset->stamped_files)
        return;
    json_decref(dataset->stamped_files);
    dataset->stamped_files = json_incref(files);
    dataset->stamp = stamp_of(dataset);
}

static json_t *draw_in_turn(struct dataset *dataset, const struct errand *errand, const struct wish *wish,
                            const struct choices *choices, struct image *image, struct error *error) {
    for (; pthread_mutex_trylock(&dataset->lock) != 0; usleep(TURN_NAP_US))
        if (!check_wanted(&errand->is_cancelled, error))
            return NULL;
    dataset->is_cancelled = &errand->is_cancelled;
    reopen_if_changed(dataset);
    json_t *said =
        goes_on(&dataset->listener, error) ? dataset->kind->draw(dataset, wish, choices, image, error) : NULL;
    stamp_new_files(dataset);
    dataset->is_cancelled = NULL;
    dataset->progress = 0;
    pthread_mutex_unlock(&dataset->lock);
    return said;
}

static bool check_names(const struct wish *wish, struct error *error) {
    struct place place;
    place_parse(&place, wish->path, "");
    if ((wish->scan > 0) == (wish->path[0] != 0))
        return fail(error, STATUS_INVALID, "give either path or scan");
    return wish->scan > 0 || fence_check(place.file, error);
}

json_t *datasets_draw(struct datasets *datasets, struct wish *wish, struct image *image,
                      struct error *error) {
    struct choices choices = {0};
    json_t *said = NULL;
    if (check_names(wish, error) &&
        choices_take(&choices, wish->settings, wish->options, wish->path, error)) {
        struct errand errand;
        struct dataset *dataset = begin_errand(datasets, &errand, wish);
        if (dataset)
            said = draw_in_turn(dataset, &errand, wish, &choices, image, error);
        else
            error_set(error, STATUS_NO_MEMORY, "out of memory");
        end_errand(datasets, &errand, dataset);
    }
    choices_free(&choices);
    return said;
}

json_t *datasets_describe(struct datasets *datasets) {
    static const char *const states[] = {[WHOLE_ABSENT] = "absent",
                                         [WHOLE_LOADING] = "loading",
                                         [WHOLE_HELD] = "held",
                                         [WHOLE_TOO_LARGE] = "too_large",
                                         [WHOLE_FAILED] = "failed"};
    json_t *all = json_array();
    pthread_mutex_lock(&datasets->lock);
    for (const struct dataset *dataset = datasets->open; dataset; dataset = dataset->next)
        json_array_append_new(all, json_pack("{ss sI sf sf ss}", "path", dataset->path, "scan",
                                             (json_int_t)dataset->scan, "progress", (double)dataset->progress,
                                             "loaded", (double)dataset->loaded, "whole",
                                             states[dataset->whole_state]));
    pthread_mutex_unlock(&datasets->lock);
    return all;
}

/* One that nobody is using and that is due to be closed leaves the list, and is returned. */
static struct dataset *tend_idle(struct datasets *datasets) {
    struct dataset *stale = NULL;
    int idle = 0;
    pthread_mutex_lock(&datasets->lock);
    for (struct dataset **at = &datasets->open; *at; at = &(*at)->next) {
        struct dataset *dataset = *at;
        if (dataset->users > 0)
            continue;
        if (++idle > MOST_IDLE || now_s() - dataset->used_at_s > IDLE_S) {
            *at = dataset->next;
            stale = dataset;
            break;
        }
        if (dataset->kind->tend)
            dataset->kind->tend(dataset, now_s() - dataset->used_at_s);
    }
    pthread_mutex_unlock(&datasets->lock);
    return stale;
}

void datasets_tend(struct datasets *datasets) {
    for (struct dataset *stale; (stale = tend_idle(datasets));)
        close_dataset(stale);
}

void datasets_cancel_all(struct datasets *datasets) {
    pthread_mutex_lock(&datasets->lock);
    datasets->is_closing = true;
    for (struct errand *errand = datasets->errands; errand; errand = errand->next)
        errand->is_cancelled = true;
    pthread_mutex_unlock(&datasets->lock);
}

void datasets_close(struct datasets *datasets) {
    for (struct dataset *dataset; (dataset = datasets->open);) {
        datasets->open = dataset->next;
        close_dataset(dataset);
    }
}
