/* Writes one slice of the analytic phantom to standard output, as float32. */
#include "client/phantom/phantom.h"
#include "proto/limits.h"
#include "tests/bench/together.h"

struct options {
    struct phantom phantom;
    int64_t row, step;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"width", FIELD_INTEGER, AT(phantom.columns), "2048", 1, MAX_COLUMNS, .help = "Detector columns"},
    {"height", FIELD_INTEGER, AT(phantom.rows), "2048", 1, MAX_ROWS, .help = "Detector rows"},
    {"row", FIELD_INTEGER, AT(row), "0", 0, MAX_ROWS, .help = "The slice"},
    {"step", FIELD_INTEGER, AT(step), "1", 1, MAX_COLUMNS,
     .help = "Sample the middle of each square this wide"},
    {0},
};

int main(int argc, char **argv) {
    struct options options = {0};
    parse_options(option_fields, &options, argc, argv);
    const double corner = (double)(options.phantom.columns - options.step) / 2;
    for (int64_t row = 0; row < options.phantom.columns; row += options.step)
        for (int64_t col = 0; col < options.phantom.columns; col += options.step) {
            const float value = (float)phantom_value(&options.phantom, (double)col - corner,
                                                     corner - (double)row, options.row);
            fwrite(&value, sizeof value, 1, stdout);
        }
    return EXIT_SUCCESS;
}
