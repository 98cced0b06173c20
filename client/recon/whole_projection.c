#include "client/recon/whole_projection.h"

#include <math.h>

#include "client/formats/volume_file.h"

#define PATIENCE_MS 100
#define PRIVATE_POOL_BYTES (64 * MIB) /* the arrays go through a ring */

/* A volume's own pixel_size is its voxel's side. A cone's pixel must be typed. */
json_t *whole_projection_settings(const struct upload *upload, struct error *error) {
    const struct input *input = &upload->input;
    json_t *values = json_copy(input->values), *voxel = json_object_get(input->source.settings, "pixel_size");
    json_object_del(values, "unit");
    if (voxel && !json_object_get(values, "voxel_size"))
        json_object_set(values, "voxel_size", voxel);
    if (input->settings.beam == BEAM_CONE && !json_object_get(input->typed_settings, "pixel_size"))
        json_object_del(values, "pixel_size");
    if (!json_object_get(values, "rows"))
        return values;
    json_decref(values);
    error_set(error, STATUS_INVALID, "rows picks slices only in an upright parallel beam");
    return NULL;
}

/* In attenuation per voxel. */
static bool read_volume(const struct input *input, float *voxels, struct error *error) {
    struct volume_file file = {0};
    struct settings own;
    bool ok = fields_parse(settings_table, &own, input->source.settings, "setting", error) &&
              volume_file_open(&file, input->path, error);
    const int64_t each = file.volume.width * file.volume.height;
    for (int64_t slice = 0; ok && slice < input->source.rows; slice++)
        ok = volume_file_read(&file, slice, (struct range){0, file.volume.height}, voxels + slice * each,
                              error);
    for (int64_t i = 0; ok && own.unit != UNIT_PER_VOXEL && i < input->source.rows * each; i++)
        voxels[i] *= (float)(own.pixel_size * (own.unit == UNIT_PER_MM ? 1e3 : 1e2));
    volume_file_close(&file);
    return ok;
}

static bool await_result(const struct listener *listener, tomod_projector *projector, float *pixels,
                         struct error *error) {
    while (!LIBRARY(tomod_projector_finish, projector, pixels, PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !listener->goes_on(listener, error))
            return false;
    return true;
}

static bool open_projector(tomod_projector **projector, struct upload *upload,
                           const tomod_projector_shape *shape, struct error *error) {
    json_t *values = whole_projection_settings(upload, error);
    tomod_options *options = tomod_options_new();
    upload->needs.pool_bytes = PRIVATE_POOL_BYTES;
    upload->needs.slice_bytes = MIB;
    const bool ok = values && options_add(options, values, error) && upload_connect(upload, error) &&
                    LIBRARY(tomod_projector_open, projector, upload->client, shape, options);
    tomod_options_free(options);
    json_decref(values);
    return ok;
}

bool whole_projection_write(struct upload *upload, const struct stated_motion *motion, struct scan_file *file,
                            struct error *error) {
    const struct source *source = &upload->input.source;
    const tomod_projector_shape shape = {TOMOD_PROJECTOR_SHAPE_INIT,
                                         source->rows,
                                         source->stacks[STACK_PROJECTIONS].frames,
                                         source->columns,
                                         file->shape.frames,
                                         file->shape.rows,
                                         file->shape.columns,
                                         motion->poses ? NULL : motion->angles_rad,
                                         motion->poses};
    const int64_t frame = shape.rows * shape.columns,
                  bytes = 4 * max64(shape.slices * shape.height * shape.width, shape.frames * frame);
    float *values = malloc((size_t)bytes);
    tomod_projector *projector = NULL;
    bool ok = (values || fail(error, STATUS_NO_MEMORY, "the volume and its scan need %s of memory",
                              bytes_text(bytes).text)) &&
              open_projector(&projector, upload, &shape, error) &&
              read_volume(&upload->input, values, error) &&
              LIBRARY(tomod_projector_start, projector, TOMOD_FORWARD, 1, values) &&
              await_result(upload->input.listener, projector, values, error);
    for (int64_t i = 0; ok && i < shape.frames; i++)
        ok = scan_file_write(file, STACK_PROJECTIONS, i, (struct range){0, shape.rows}, values + i * frame,
                             error);
    tomod_projector_close(projector);
    free(values);
    return ok;
}
