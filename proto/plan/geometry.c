#include "proto/plan/geometry.h"

extern const struct geometry parallel_geometry, cone_geometry, free_parallel_geometry, free_cone_geometry;

const struct geometry *const geometries[] = {
    [GEOMETRY_PARALLEL] = &parallel_geometry,
    [GEOMETRY_CONE] = &cone_geometry,
    [GEOMETRY_FREE_PARALLEL] = &free_parallel_geometry,
    [GEOMETRY_FREE_CONE] = &free_cone_geometry,
};

int geometry_for(const struct settings *settings, bool has_poses) {
    if (has_poses || settings->axis_tilt != 0 || settings->helix_pitch != 0)
        return settings->beam == BEAM_CONE ? GEOMETRY_FREE_CONE : GEOMETRY_FREE_PARALLEL;
    return settings->beam == BEAM_CONE ? GEOMETRY_CONE : GEOMETRY_PARALLEL;
}

bool geometry_check(int geometry, const struct settings *settings, struct error *error) {
    const struct field *field =
        settings_find_given(settings, ONLY_SOME_GEOMETRIES, geometries[geometry]->takes);
    for (int other = 0; field && other < GEOMETRY_COUNT; other++)
        if (geometries[other]->takes & field->flags)
            return fail(error, STATUS_INVALID, "%s applies only to %s%s: set beam, or leave it out",
                        field->name, geometries[other]->name,
                        field->flags & ONLY_OWN_SLICES ? ", a tilt, a helix or poses" : "");
    return true;
}
