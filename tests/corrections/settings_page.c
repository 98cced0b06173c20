/* Prints docs/settings.md from the table of settings. */
#include "proto/settings.h"

static void print_values(const struct field *field) {
    char choices[256];
    switch (field->kind) {
    case FIELD_CHOICE:
        choices_describe(field->choices, choices, sizeof choices);
        fputs(choices, stdout);
        break;
    case FIELD_INTEGER:
        printf("whole number, %.0f to %.0f", field->min, field->max);
        break;
    case FIELD_LENGTH:
        printf("length, %g m to %g m", field->min, field->max);
        break;
    case FIELD_ENERGY:
        printf("energy, %g keV to %g keV", field->min, field->max);
        break;
    case FIELD_RANGE:
        fputs("A:B", stdout);
        break;
    case FIELD_INTERVAL:
        fputs("LOW:HIGH", stdout);
        break;
    case FIELD_TEXT:
        fputs("text", stdout);
        break;
    case FIELD_BOOL:
        fputs("true or false", stdout);
        break;
    default:
        printf("number, %.10g to %.10g", field->min, field->max);
    }
}

int main(void) {
    puts(
        "# Settings\n\n"
        "<!-- Made by `build/bin/settings-page > docs/settings.md` from proto/settings.c. -->\n\n"
        "Settings say how a scan is reconstructed. For example:\n\n"
        "```sh\ntomoctl recon scan.h5 -o volume.h5 --pixel-size 0.65um --unit 1/mm --rows 100:200\n```\n\n"
        "- A setting has one name in the protocol, in C, in Python and in the workbench. On the command "
        "line,\n"
        "  `pixel_size` becomes `--pixel-size`.\n"
        "- Every value may be given as text. The default is always allowed.\n"
        "- A length needs its unit: nm, um, mm, cm or m. So does an energy: eV, keV or MeV.\n"
        "- The range `100:200` leaves out 200. Either end may be left open, as in `100:`.\n"
        "- Centres, rows, columns and the pixel size are the detector's own, before cropping and binning.\n\n"
        "[Corrections](corrections.md) says how the corrections work and what they cost.");
    for (const struct field *field = settings_table; field->name; field++) {
        if (field->section)
            printf("\n## %s\n\n| Setting | Default | Values | Meaning |\n|---|---|---|---|\n",
                   field->section);
        printf("| `%s` | %s | ", field->name, field->fallback);
        print_values(field);
        printf(" | %s |\n", field->help);
    }
    return 0;
}
