#include "client/recon/grey_range.h"

#include <math.h>

bool grey_range_make(volume_maker *make, void *context, struct voxel_form form, struct sink *sink,
                     struct error *error) {
    const struct voxel_form floats = {PIXEL_FLOAT32, {NAN, NAN}};
    if (sink_is_probe(sink))
        return make(context, floats, sink, error);
    if (!isinf(form.range.low))
        return make(context, form, sink, error);
    if (pixel_largest(form.type) == 0)
        return fail(error, STATUS_INVALID, "output_range applies only to output_type uint16 and uint8");
    struct sink probe;
    sink_open_probe(&probe);
    const bool ok = make(context, floats, &probe, error);
    if (ok)
        form.range = digest_grey_range(&probe.digest);
    sink_close(&probe);
    return ok && make(context, form, sink, error);
}

void voxel_form_store(struct voxel_form form, json_t *values) {
    json_object_set_new(values, "output_type", json_string(pixel_type_names[form.type]));
    json_object_set_new(values, "output_range",
                        isnan(form.range.low) ? json_string("none")
                                              : json_sprintf("%.17g:%.17g", form.range.low, form.range.high));
}
