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
    puts("# Settings\n\n"
         "<!-- Made by `build/bin/settings-page > docs/settings.md` from proto/settings.c. -->\n\n"
         "A job's settings have the same names in the protocol and the library. On the command line they "
         "take\n"
         "hyphens: `pixel_size` is `--pixel-size`. Every value may be given as text, and the default is "
         "always\n"
         "allowed. Lengths carry their unit (nm, um, mm, cm or m), and so do energies (eV, keV or MeV). A "
         "range\n"
         "`A:B` leaves out B, and either end may be left open.\n\n"
         "Centres, rows, columns and the pixel size are the detector's own, before cropping and binning.\n"
         "[Corrections](corrections.md) says how the corrections work and what they cost.\n\n"
         "| Setting | Default | Values | Meaning |\n|---|---|---|---|");
    for (const struct field *field = settings_table; field->name; field++) {
        printf("| `%s` | %s | ", field->name, field->fallback);
        print_values(field);
        printf(" | %s |\n", field->help);
    }
    return 0;
}
