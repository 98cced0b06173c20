#include "client/workbench/order.h"

#include <string.h>

#include "client/batch/roster.h"
#include "client/formats/fence.h"

#define AT(member) offsetof(struct order, member)
static const struct field order_fields[] = {
    {"inputs", FIELD_ARRAY, AT(inputs), .fallback = NULL},
    {"output", FIELD_TEXT, AT(output), NULL, .max = PATH_MAX - 1},
    {"batch", FIELD_BOOL, AT(is_batch), .fallback = "false"},
    {"force", FIELD_BOOL, AT(sink.force), .fallback = "false"},
    SINK_FIELDS(AT(sink)),
    {"settings", FIELD_OBJECT, AT(choices.settings), .fallback = "none"},
    {"options", FIELD_OBJECT, AT(choices.options), .fallback = "none"},
    {0},
};

static bool check_inputs(const struct order *order, struct error *error) {
    const size_t count = json_array_size(order->inputs);
    if (count == 0 || (count > 1 && !order->is_batch))
        return fail(error, STATUS_INVALID,
                    order->is_batch ? "choose at least one scan" : "give one input, or ask for a batch");
    for (size_t i = 0; i < count; i++) {
        const char *input = json_string_value(json_array_get(order->inputs, i));
        struct place place;
        if (!input || input[0] != '/')
            return fail(error, STATUS_INVALID, "each input must be an absolute path");
        place_parse(&place, input, "");
        if (!fence_check(place.file, error))
            return false;
    }
    return true;
}

static bool check_output(const struct order *order, struct error *error) {
    struct batch_options options = {.sink = order->sink};
    memcpy(options.output, order->output, sizeof options.output);
    if (order->is_batch)
        return roster_check_pattern(&options, error);
    if (strstr(order->output, "{name}")) /* recon would fill it in */
        return fail(error, STATUS_INVALID, "{name} is for a batch: type the name itself");
    return sink_check_name(order->output, order->sink, error);
}

bool order_parse(struct order *order, json_t *request, struct error *error) {
    struct order lent;
    *order = (struct order){0};
    if (!fields_parse(order_fields, &lent, request, "field", error) || !check_inputs(&lent, error))
        return false;
    *order = lent;
    order->inputs = json_deep_copy(lent.inputs);
    const char *first = json_string_value(json_array_get(order->inputs, 0));
    return choices_take(&order->choices, lent.choices.settings, lent.choices.options, first, error) &&
           choices_place(order->output, first, error) && check_output(order, error);
}

void order_free(struct order *order) {
    json_decref(order->inputs);
    choices_free(&order->choices);
}

static void print_word(FILE *out, const char *word) {
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%";
    const bool is_plain = word[0] && !word[strspn(word, harmless)];
    fputs(is_plain ? " " : " '", out);
    for (; *word; word++)
        *word == '\'' ? fputs("'\\''", out) : fputc(*word, out);
    fputs(is_plain ? "" : "'", out);
}

static void print_flags(FILE *out, const struct field *table, const json_t *texts) {
    for (const struct field *field = table; field->name; field++) {
        const char *text = json_string_value(json_object_get(texts, field->name));
        if (!text)
            continue;
        fputs(" --", out);
        for (const char *letter = field->name; *letter; letter++)
            fputc(*letter == '_' ? '-' : *letter, out);
        bool is_on = false;
        if (field->kind != FIELD_BOOL)
            print_word(out, text);
        else if (field_set_text(&(struct field){field->name, FIELD_BOOL, .offset = 0}, &is_on, text,
                                &(struct error){0}) &&
                 !is_on)
            fputs("=false", out);
    }
}

json_t *order_as_command(const struct order *order, json_t *daemon_flags) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs(order->is_batch ? "tomoctl batch" : "tomoctl recon", out);
    for (size_t i = 0; i < json_array_size(order->inputs); i++)
        print_word(out, json_string_value(json_array_get(order->inputs, i)));
    fputs(" -o", out);
    print_word(out, order->output);
    const struct sink_options *sink = &order->sink;
    fprintf(out, "%s%s%s%s", sink->force ? " --force" : "", sink->parts ? " --parts" : "",
            sink->compress ? " --compress" : "", sink->pyramid ? " --pyramid" : "");
    print_flags(out, source_fields, order->choices.options);
    print_flags(out, settings_table, order->choices.settings);
    print_flags(out, server_fields, daemon_flags);
    print_flags(out, private_fields, daemon_flags);
    json_t *command = fclose(out) == 0 ? json_string(text) : NULL;
    free(text);
    return command;
}
