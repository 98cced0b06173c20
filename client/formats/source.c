#include "client/formats/source.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/hdf5_source.h"

#define AT(member) offsetof(struct source_options, member)
const struct field source_fields[] = {
    {"angles", FIELD_TEXT, AT(angles), "", .max = PATH_MAX - 1,
     .help = "START:STOP in degrees, without STOP; overrides the input's own"},
    {"angles_inclusive", FIELD_BOOL, AT(angles_inclusive), "false", .help = "The last projection is at STOP"},
    {0},
};

bool source_open(struct source *source, const char *path, const struct source_options *options,
                 struct error *error) {
    *source = (struct source){.settings = json_object()};
    if (access(path, R_OK) != 0)
        return fail(error, STATUS_INVALID, "%s: %m", path);
    if (!hdf5_source_open(source, path, options, error))
        return fail(error, error->status, "%s: %s", path, error->text);
    if (options->angles[0])
        source->angles_rad = angles_from_text(options->angles, options->angles_inclusive,
                                              source->stacks[STACK_PROJECTIONS].frames, error);
    else if (!source->angles_rad)
        error_set(error, STATUS_INVALID, "%s has no angles: give them as --angles 0:180, say", path);
    return source->angles_rad;
}

void source_close(struct source *source) {
    if (source->close)
        source->close(source->state);
    free(source->angles_rad);
    json_decref(source->settings);
    *source = (struct source){0};
}
