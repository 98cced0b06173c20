#include "client/recon/connected.h"

#include <string.h>

#include "client/formats/file_io.h"
#include "client/recon/recon.h"
#include "client/volumes/stitch.h"
#include "proto/plan/series.h"

static bool owns_nothing(const char *folder, const char *name) {
    (void)folder, (void)name;
    return false;
}

struct relay {
    struct listener listener; /* first, so that it is this */
    const struct listener *users;
};

static void pass_progress(const struct listener *listener, const struct progress *progress) {
    const struct listener *users = ((const struct relay *)listener)->users;
    users->progress(users, progress);
}

static bool ask_users(const struct listener *listener, struct error *error) {
    const struct listener *users = ((const struct relay *)listener)->users;
    return users->goes_on(users, error);
}

static bool make_part(const struct upload *whole, const char *log, const char *output, struct error *error) {
    /* The first part's files have been warned of, and stand for all. */
    const struct relay relay = {{NULL, pass_progress, ask_users}, whole->input.listener};
    struct upload part = {.input.listener = &relay.listener,
                          .client = whole->client,
                          .borrows_client = true,
                          .is_private = whole->is_private};
    struct sink sink;
    json_t *settings = json_copy(whole->input.typed_settings);
    voxel_form_store((struct voxel_form){PIXEL_FLOAT32, {NAN, NAN}}, settings);
    memcpy(part.input.settings_from, whole->input.settings_from, sizeof part.input.settings_from);
    const bool ok = sink_open(&sink, output, (struct sink_options){0}, error) &&
                    input_open(&part.input, log, whole->input.typed_options, settings, error) &&
                    recon_input(&part, &sink, error);
    sink_close(&sink);
    upload_close(&part);
    json_decref(settings);
    return ok || fail(error, error->status, "%s: %s", last_name(log), error->text);
}

bool connected_run(struct upload *upload, struct sink *sink, struct error *error) {
    const struct input *input = &upload->input;
    if (input->mask.rows > 0 || series_is_wanted(&input->settings))
        return fail(error, STATUS_UNSUPPORTED,
                    "connected scans take neither a mask nor series: name one part's own log");
    struct draft folder = {0};
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s", upload->output);
    snprintf(path + strlen(path) - has_suffix(path, "/"), 16, ".connected");
    json_t *volumes = json_array();
    bool ok = draft_begin(&folder, path, owns_nothing, false, error) &&
              upload_plan_with_daemon(upload, input->values, error);
    for (size_t i = 0; ok && i < json_array_size(input->parts); i++) {
        snprintf(path, sizeof path, "%s/%zu.h5", folder.path, i);
        json_array_append_new(volumes, json_string_nocheck(path));
        ok = make_part(upload, json_string_value(json_array_get(input->parts, i)), path, error);
    }
    const struct stitching stitching = {volumes, input->parts,
                                        .form = {input->settings.output_type, input->settings.output_range},
                                        .voxel_size_m = NAN, .listener = input->listener};
    sink->additions = input->additions;
    ok = ok && stitch_run(&stitching, sink, error);
    draft_discard(&folder);
    json_decref(volumes);
    return ok;
}
