#include "daemon/config.h"

#include <fcntl.h>
#include <libconfig.h>
#include <libgen.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"

#define MAX_FILE_BYTES MIB

#define AT(member) offsetof(struct config, member)
const struct field config_fields[] = {
    {"listen", FIELD_ARRAY, AT(listen), "none",
     .help = "An endpoint, ipc://PATH or tcp://ADDRESS:PORT; may be repeated [ipc://" DEFAULT_SOCKET "]"},
    {"key_file", FIELD_TEXT, AT(key_file), "", .max = MAX_PATH_BYTES,
     .help = "The daemon's key, from `tomoctl keygen`; with it, TCP takes only the keys listed"},
    {"client_keys", FIELD_ARRAY, AT(client_keys), "none",
     .help = "The public key of a client that may do everything; may be repeated"},
    {"read_only_keys", FIELD_ARRAY, AT(read_only_keys), "none",
     .help = "The public key of a client that may only look, and run jobs on held scans; may be repeated"},
    {"insecure", FIELD_BOOL, AT(insecure), "false", .help = "Allow TCP beyond loopback without keys"},
    {"devices", FIELD_TEXT, AT(devices), "auto", .max = 2047,
     .help = "auto, cuda, or a list such as cuda:0,cuda:GPU-UUID,host"},
    {"memory", FIELD_BYTES, AT(memory), "auto", MIB, 0x1p48,
     .help = "The pool for scans and slices; auto is a quarter of the machine's memory"},
    {"slice_memory", FIELD_BYTES, AT(slice_memory), "auto", 64 * KIB, 0x1p48,
     .help = "The part of the pool for slices on their way to readers; auto is a quarter"},
    {"state", FIELD_TEXT, AT(state), "", .max = MAX_PATH_BYTES,
     .help =
         "A folder on a tmpfs, such as /dev/shm/tomod, in which the pool and its scans outlive the daemon"},
    {"spool", FIELD_TEXT, AT(spool), "", .max = MAX_PATH_BYTES,
     .help = "A folder on a disk, for scans that have no room in the pool"},
    {"spool_limit", FIELD_BYTES, AT(spool_limit), "auto", 64 * KIB, 0x1p46,
     .help = "The most that the spool holds; auto is nine tenths of what its disk has free"},
    {"gpu_memory", FIELD_BYTES, AT(gpu_memory), "auto", 1.25 * GIB, 0x1p48,
     .help = "Memory used on each GPU; auto is half of what is free, up to 33GiB"},
    {"view_memory", FIELD_BYTES, AT(view_memory), "auto", 64 * KIB, 0x1p48,
     .help = "Further memory for views' filtered frames; auto is most of what a GPU has left, or 512MiB on "
             "the host"},
    {"ring_limit", FIELD_BYTES, AT(ring_limit), "16GiB", 0, 0x1p48,
     .help = "Shared memory of its own that one client may attach"},
    {"heat_shapes", FIELD_ARRAY, AT(heat_shapes), "none",
     .help = "COLUMNSxANGLES of the scans to prepare for, such as 2048x1800; may be repeated"},
    {"host_threads", FIELD_INTEGER, AT(host_threads), "auto", 1, 4096, .help = "Threads of each worker"},
    {"copy_threads", FIELD_INTEGER, AT(copy_threads), "auto", 1, 64, .help = "Threads that store chunks"},
    {"io_threads", FIELD_INTEGER, AT(io_threads), "auto", 1, 64, .help = "Threads that serve connections"},
    {"client_timeout_s", FIELD_REAL, AT(client_timeout_s), "30", 0.5, 86400,
     .help = "Seconds of silence after which a client is dropped"},
    {"worker_timeout_s", FIELD_REAL, AT(worker_timeout_s), "30", 0.5, 86400,
     .help = "Seconds without progress after which a worker is replaced"},
    {"scan_idle_s", FIELD_REAL, AT(scan_idle_s), "600", 0.01, 1e7,
     .help = "Seconds without a chunk after which an open scan ends, unless it states its own"},
    {"stop_timeout_s", FIELD_REAL, AT(stop_timeout_s), "30", 0, 86400,
     .help = "Seconds that jobs have to finish after SIGTERM"},
    {"outage_timeout_s", FIELD_REAL, AT(outage_timeout_s), "900", 0.5, 1e7,
     .help = "Seconds without any working device after which the daemon fails"},
    {"max_clients", FIELD_INTEGER, AT(max_clients), "256", 1, 4096, .help = "Clients at once"},
    {"max_scans", FIELD_INTEGER, AT(max_scans), "1024", 1, 65536, .help = "Scans at once"},
    {"max_jobs", FIELD_INTEGER, AT(max_jobs), "256", 1, 4096, .help = "Open jobs of one client"},
    {"worker_directory", FIELD_TEXT, AT(worker_directory), "", .max = MAX_PATH_BYTES,
     .help = "Where the worker programs are, if not beside tomod"},
    {0},
};

/* The keys that a reload changes. */
static const char *const live_keys[] = {
    "client_keys", "read_only_keys", "ring_limit",       "client_timeout_s", "worker_timeout_s",
    "scan_idle_s", "stop_timeout_s", "outage_timeout_s", "max_clients",      "max_jobs"};

bool config_lists(const json_t *list, const char *text) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)), text) == 0)
            return true;
    return false;
}

static bool check_keys(const json_t *keys, const char *name, struct error *error) {
    for (size_t i = 0; i < json_array_size(keys); i++)
        if (!key_check(json_string_value(json_array_get(keys, i)), name, error))
            return false;
    return true;
}

static bool parse_heat_shapes(struct config *config, struct error *error) {
    struct worker_setup *setup = &config->setup;
    setup->shape_count = (int)json_array_size(config->heat_shapes);
    if (setup->shape_count > MAX_HEAT_SHAPES)
        return fail(error, STATUS_INVALID, "heat_shapes may have at most %d shapes", MAX_HEAT_SHAPES);
    for (int i = 0; i < setup->shape_count; i++) {
        const char *text = json_string_value(json_array_get(config->heat_shapes, (size_t)i));
        char *rest;
        const int64_t columns = strtol(text, &rest, 10),
                      frames = *rest == 'x' ? strtol(rest + 1, &rest, 10) : 0;
        if (*rest || columns < 1 || columns > MAX_COLUMNS || frames < 1 || frames > MAX_JOB_FRAMES)
            return fail(error, STATUS_INVALID, "heat_shapes must be COLUMNSxANGLES, up to %dx%d, not '%s'",
                        MAX_COLUMNS, MAX_JOB_FRAMES, text);
        setup->shapes[i].columns = columns;
        setup->shapes[i].frames = frames;
    }
    return true;
}

static bool check_lists(struct config *config, struct error *error) {
    return parse_heat_shapes(config, error) && check_keys(config->client_keys, "client_keys", error) &&
           check_keys(config->read_only_keys, "read_only_keys", error);
}

/* NULL if the setting has a type that no field takes. */
static json_t *scalar_to_json(const config_setting_t *setting) {
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_INT:
    case CONFIG_TYPE_INT64:
        return json_integer(config_setting_get_int64(setting));
    case CONFIG_TYPE_FLOAT:
        return json_real(config_setting_get_float(setting));
    case CONFIG_TYPE_BOOL:
        return json_boolean(config_setting_get_bool(setting));
    case CONFIG_TYPE_STRING:
        return json_string_nocheck(config_setting_get_string(setting));
    default:
        return NULL;
    }
}

/* A list of texts, or one text. NULL if it is neither. */
static json_t *texts_to_json(const config_setting_t *setting) {
    const bool single = config_setting_is_scalar(setting);
    json_t *texts = config_setting_is_group(setting) ? NULL : json_array();
    for (int i = 0; texts && i < (single ? 1 : config_setting_length(setting)); i++) {
        const char *text =
            single ? config_setting_get_string(setting) : config_setting_get_string_elem(setting, i);
        if (json_array_append_new(texts, json_string_nocheck(text)) != 0) {
            json_decref(texts);
            return NULL;
        }
    }
    return texts;
}

/* libconfig wraps a number beyond 32 bits round without a word, so the text is searched for one. */
static bool has_wrapped(const config_setting_t *setting, const char *text) {
    const char *name = config_setting_name(setting), *at = text;
    for (unsigned line = config_setting_source_line(setting); line > 1 && strchr(at, '\n'); line--)
        at = strchr(at, '\n') + 1;
    if (config_setting_type(setting) != CONFIG_TYPE_INT || !(at = strstr(at, name)))
        return false;
    at += strlen(name);
    return fabs(strtod(at + strspn(at, "=: \t\r\n"), NULL)) > INT32_MAX;
}

static bool take_setting(struct config *config, const config_setting_t *setting, const char *text,
                         struct error *error) {
    const char *name = config_setting_name(setting);
    const struct field *field = fields_find(config_fields, name);
    if (!field)
        return fail(error, STATUS_INVALID, "unknown key '%s'; `tomod --help` lists the keys", name);
    if (field->kind == FIELD_BYTES && config_setting_type(setting) != CONFIG_TYPE_STRING)
        return fail(error, STATUS_INVALID, "%s must be a size in quotes, such as \"2GiB\"", name);
    if (has_wrapped(setting, text))
        return fail(error, STATUS_INVALID, "%s is too large", name);
    json_t *value = field->kind == FIELD_ARRAY ? texts_to_json(setting) : scalar_to_json(setting);
    if (!value)
        return fail(error, STATUS_INVALID, "%s must be %s", name,
                    field->kind == FIELD_ARRAY ? "a list of texts in quotes"
                                               : "a single value, without brackets");
    json_object_set_new(config->values, name, value);
    return field_set(field, config, value, error) && check_lists(config, error);
}

/* libconfig would end the process over a folder, and wait for ever on a pipe. */
static bool check_no_include(const char *path, const char *text, struct error *error) {
    for (int number = 1; *text; number++) {
        if (strncmp(text + strspn(text, " \t"), "@include", strlen("@include")) == 0)
            return fail(error, STATUS_INVALID, "%s:%d: @include is not allowed: keep all keys in this file",
                        path, number);
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
    return true;
}

static bool refuse_syntax(const config_t *parsed, const char *path, struct error *error) {
    const char *cause = config_error_text(parsed);
    return fail(error, STATUS_INVALID, "%s:%d: %s%s", path, config_error_line(parsed), cause,
                strcmp(cause, "syntax error") == 0
                    ? " on this line or the one before: texts and sizes go in double quotes, seconds have no "
                      "unit, a switch is true or false, and no comma follows a list's last item"
                    : "");
}

bool config_parse(struct config *config, const char *path, const char *text, struct error *error) {
    *config = (struct config){.values = json_object()};
    fields_set_defaults(config_fields, config);
    if (!check_no_include(path, text, error))
        return false;
    config_t parsed;
    config_init(&parsed);
    bool ok = config_read_string(&parsed, text) || refuse_syntax(&parsed, path, error);
    const config_setting_t *root = config_root_setting(&parsed);
    for (int i = 0; ok && i < config_setting_length(root); i++) {
        const config_setting_t *setting = config_setting_get_elem(root, (unsigned)i);
        ok = take_setting(config, setting, text, error) ||
             fail(error, STATUS_INVALID, "%s:%u: %s", path, config_setting_source_line(setting), error->text);
    }
    config_destroy(&parsed);
    return ok;
}

/* `text` is zeroed, with room for MAX_FILE_BYTES and one more. */
static bool read_text(const char *path, char *text, struct error *error) {
    struct stat file;
    if (stat(path, &file) != 0)
        return fail(error, STATUS_INVALID, "%s: %m", path);
    if (!S_ISREG(file.st_mode))
        return fail(error, STATUS_INVALID, "%s is %s, not a configuration file", path,
                    S_ISDIR(file.st_mode) ? "a folder" : "a device, pipe or socket");
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? -1 : read(fd, text, MAX_FILE_BYTES);
    if (size < 0)
        error_set(error, STATUS_INVALID, "%s: %m", path);
    if (fd >= 0)
        close(fd);
    if (size >= 0 && file.st_size > MAX_FILE_BYTES)
        return fail(error, STATUS_LIMIT, "%s is larger than the limit of %s", path,
                    bytes_text(MAX_FILE_BYTES).text);
    /* libconfig would stop at a zero byte, and take what came before for the whole file. */
    return size >= 0 && (strlen(text) == (size_t)size || fail(error, STATUS_INVALID, "%s is not text", path));
}

static bool settle_keys(struct config *config, struct error *error) {
    for (size_t i = 0; i < json_array_size(config->read_only_keys); i++) {
        const char *key = json_string_value(json_array_get(config->read_only_keys, i));
        if (config_lists(config->client_keys, key))
            return fail(error, STATUS_INVALID, "'%s' is in both client_keys and read_only_keys", key);
    }
    if (config->key_file[0])
        return key_pair_read(&config->keys, config->key_file, error);
    return json_array_size(config->client_keys) + json_array_size(config->read_only_keys) == 0 ||
           fail(error, STATUS_INVALID,
                "clients' keys need the daemon's own: set key_file to a file from `tomoctl keygen`");
}

static bool settle(struct config *config, struct error *error) {
    cpu_set_t allowed;
    const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                              : sysconf(_SC_NPROCESSORS_ONLN);
    if (config->memory < 0)
        config->memory = sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE);
    if (config->slice_memory < 0)
        config->slice_memory = config->memory / 4;
    if (config->host_threads < 0)
        config->host_threads = cores;
    if (config->copy_threads < 0)
        config->copy_threads = clamp64(cores / 2, 1, 8);
    if (config->io_threads < 0)
        config->io_threads = clamp64(cores / 2, 1, 8);
    char program[MAX_PATH_BYTES + 1] = "";
    if (!config->worker_directory[0] && readlink("/proc/self/exe", program, MAX_PATH_BYTES) > 0)
        snprintf(config->worker_directory, sizeof config->worker_directory, "%s", dirname(program));
    config->setup.device = (struct device_config){0, (int)config->host_threads, config->gpu_memory};
    return config->slice_memory <= config->memory - 64 * KIB ||
           fail(error, STATUS_INVALID, "slice_memory, %s, leaves none of memory, %s, for scans",
                bytes_text(config->slice_memory).text, bytes_text(config->memory).text);
}

bool config_load(struct config *config, const char *path, json_t *flags, struct error *error) {
    char *text = allocate(MAX_FILE_BYTES + 1);
    config->values = NULL;
    const bool parsed = (!path[0] || read_text(path, text, error)) && config_parse(config, path, text, error);
    free(text);
    if (!parsed)
        return false;
    json_object_update(config->values, flags);
    return fields_update(config_fields, config, flags, "flag", error) && check_lists(config, error) &&
           settle_keys(config, error) && settle(config, error);
}

static bool is_live(const char *name) {
    for (size_t i = 0; i < COUNT_OF(live_keys); i++)
        if (strcmp(live_keys[i], name) == 0)
            return true;
    return false;
}

void config_adopt(struct config *config, const struct config *fresh) {
    json_t *before = fields_to_json(config_fields, config), *after = fields_to_json(config_fields, fresh);
    /* The file may have kept its name and changed its key. */
    json_object_set_new(before, "key_file", json_string(config->keys.public));
    json_object_set_new(after, "key_file", json_string(fresh->keys.public));
    for (const struct field *field = config_fields; field->name; field++) {
        json_t *old = json_object_get(before, field->name), *new = json_object_get(after, field->name);
        struct error ignored; /* the value has been checked */
        if (old == new || json_equal(old, new))
            continue;
        if (is_live(field->name)) {
            field_set(field, config, new, &ignored);
            json_object_set(config->values, field->name, new);
            log_line(LOG_INFO, "%s has changed", field->name);
        } else {
            log_line(LOG_WARNING, "the change to %s needs a restart", field->name);
        }
    }
    json_decref(before);
    json_decref(after);
}

void config_free(struct config *config) {
    json_decref(config->values);
    config->values = NULL;
}
