#include "client/formats/motion_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/hdf5_read.h"
#include "client/formats/hdf5_storage.h"
#include "proto/plan/poses.h"

bool numbers_read_place(struct numbers *numbers, const struct place *place, text_reader *read_text,
                        struct findings *findings, struct error *error) {
    *numbers = (struct numbers){0};
    findings_add_file(findings, place->file);
    if (!place->object[0] && hdf5_is_file(place->file))
        return fail(error, STATUS_INVALID, "%s is HDF5: name the list in it, as FILE::DATASET", place->file);
    if (!place->object[0])
        return read_text(numbers, place->file, error);
    struct storage storage;
    const hid_t dataset = hdf5_open_dataset(place, error);
    const bool ok = dataset >= 0 && hdf5_check_storage(dataset, place->object, &storage, findings, error) &&
                    hdf5_read_numbers(dataset, numbers, place->object, error);
    H5Dclose(dataset);
    return ok;
}

bool poses_read(struct numbers *poses, const struct place *place, struct findings *findings,
                struct error *error) {
    if (!numbers_read_place(poses, place, numbers_read_table, findings, error))
        return false;
    if (poses->width == 1 && poses->count % POSE_NUMBERS == 0)
        poses->width = POSE_NUMBERS;
    return poses->width == POSE_NUMBERS ||
           fail(error, STATUS_INVALID,
                "%s has %" PRId64
                " number%s to a line, but a pose has 12: the source, the detector, the step "
                "to the next column and the step to the next row",
                place_text(place).text, poses->width, poses->width == 1 ? "" : "s");
}

/* Where the first of these words stands in the header, or else its end. */
static const char *find_word(const char *header, const char *words) {
    char word[32];
    for (int length; *header; header += length + !length) {
        for (length = 0; isalpha((unsigned char)header[length]);)
            length++;
        snprintf(word, sizeof word, " %.*s ", (int)min64(length, 20), header);
        if (length > 0 && strcasestr(words, word))
            break;
    }
    return header;
}

static bool follow_header(struct numbers *shifts, const struct place *place, struct error *error) {
    const char *columns = find_word(shifts->header, " x dx u du col cols column columns horizontal "),
               *rows = find_word(shifts->header, " y dy v dv row rows vertical ");
    if (*find_word(shifts->header, " angle angles theta omega "))
        return fail(error, STATUS_INVALID, "the header of %s names an angle: keep only the shifts",
                    place_text(place).text);
    for (int64_t i = 0; *columns && rows < columns && i < shifts->count; i += 2) {
        const double row = shifts->values[i];
        shifts->values[i] = shifts->values[i + 1];
        shifts->values[i + 1] = row;
    }
    return true;
}

bool shifts_read(struct numbers *shifts, const struct place *place, struct findings *findings,
                 struct error *error) {
    if (!numbers_read_place(shifts, place, numbers_read_table, findings, error))
        return false;
    if (shifts->width > 2)
        return fail(error, STATUS_INVALID,
                    "%s has %" PRId64 " numbers to a line, but a shift has one, or two for columns and rows",
                    place_text(place).text, shifts->width);
    if (place->object[0] && shifts->units[0] && strncasecmp(shifts->units, "pix", 3) != 0 &&
        strcasecmp(shifts->units, "px") != 0)
        return fail(error, STATUS_INVALID, "%s is in '%s', not pixels: give --shifts as a file, or none",
                    place_text(place).text, shifts->units);
    if (shifts->units[0] && !place->object[0])
        return fail(error, STATUS_INVALID, "the header of %s speaks of '%s', but shifts are in pixels",
                    place->file, shifts->units);
    return shifts->width == 1 || follow_header(shifts, place, error);
}

bool numbers_suit_projections(const struct numbers *numbers, const struct place *place, const char *things,
                              int64_t projections, struct error *error) {
    if (numbers->count != projections * numbers->width)
        return fail(error, STATUS_INVALID, "%s has %" PRId64 " %s for %" PRId64 " projections",
                    place_text(place).text, numbers->count / numbers->width, things, projections);
    for (int64_t i = 0; i < numbers->count; i++)
        if (!isfinite(numbers->values[i]))
            return fail(error, STATUS_INVALID, "%s has %g for projection %" PRId64, place_text(place).text,
                        numbers->values[i], i / numbers->width);
    return true;
}

static bool make_array(double **array, const struct numbers *numbers, struct error *error) {
    return (*array = calloc((size_t)(numbers->count / numbers->width) + 1, sizeof **array)) ||
           fail(error, STATUS_NO_MEMORY, "out of memory");
}

bool poses_make_angles(const struct numbers *poses, const struct place *place, double **angles_rad,
                       struct error *error) {
    return make_array(angles_rad, poses, error) &&
           (poses_angles(poses->values, poses->count / POSE_NUMBERS, *angles_rad, error) ||
            fail(error, error->status, "%s: %s", place_text(place).text, error->text));
}

bool shifts_split(const struct numbers *shifts, double **columns, double **rows, struct error *error) {
    if (!make_array(columns, shifts, error) || (shifts->width == 2 && !make_array(rows, shifts, error)))
        return false;
    for (int64_t i = 0; i < shifts->count; i++)
        (*(i % shifts->width ? rows : columns))[i / shifts->width] = shifts->values[i];
    return true;
}

static bool suit_frames(const struct numbers *numbers, const struct place *place, const char *things,
                        int64_t *frames, struct error *error) {
    if (*frames < 0)
        *frames = clamp64(numbers->count / numbers->width, 1, MAX_FRAMES);
    return numbers_suit_projections(numbers, place, things, *frames, error);
}

bool stated_motion_read(struct stated_motion *motion, const char *poses, const char *shifts, int64_t *frames,
                        struct error *error) {
    struct findings findings = {json_array(), warnings_new()};
    struct numbers numbers = {0}, moves = {0};
    struct place place;
    place_parse(&place, poses, "");
    bool ok = !poses[0] || (poses_read(&numbers, &place, &findings, error) &&
                            suit_frames(&numbers, &place, "poses", frames, error) &&
                            poses_make_angles(&numbers, &place, &motion->angles_rad, error));
    motion->poses = numbers.values;
    place_parse(&place, shifts, "");
    ok = ok && (!shifts[0] || (shifts_read(&moves, &place, &findings, error) &&
                               suit_frames(&moves, &place, "shifts", frames, error) &&
                               shifts_split(&moves, &motion->shifts_columns, &motion->shifts_rows, error)));
    free(moves.values);
    json_decref(findings.files);
    json_decref(findings.warnings);
    return ok;
}

void stated_motion_free(struct stated_motion *motion) {
    free(motion->angles_rad);
    free(motion->poses);
    free(motion->shifts_columns);
    free(motion->shifts_rows);
}
