#include "client/tomoctl/remade.h"

#define AT(member) offsetof(struct remade_options, member)
const struct field remade_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = SINK_OUTPUTS},
    {"force", FIELD_BOOL, AT(sink.force), "false", .help = "Replace an existing output"},
    SINK_FIELDS(AT(sink)),
    {"output_type", FIELD_CHOICE, AT(type), "same",
     .choices = (const char *const[]){"same", "float32", "float16", "uint16", "uint8", NULL},
     .help = "Type of the voxels"},
    {"output_range", FIELD_INTERVAL, AT(range), "same", -1e30, 1e30, .word = "auto",
     .help = "Values that become 0 and the largest integer; or auto, from the volume's percentiles"},
    {"voxel_size", FIELD_LENGTH, AT(voxel_size_m), "same", 1e-12, 100,
     .help = "The side of the input's voxels, if its record lacks that"},
    {"json", FIELD_BOOL, AT(json), "false", .help = "Print the record as JSON"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {0},
};

struct voxel_form remade_form(const struct remade_options *options) {
    return (struct voxel_form){options->type - 1, options->range};
}

void remade_summarise(const struct remade_options *options, const struct sink *sink, double seconds) {
    summarise_remade(sink, seconds, options->quiet);
    if (options->json)
        print_json(json_incref(sink->report));
}
