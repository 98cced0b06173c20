/* Reads a cut's job, and picks the cut out of it where it makes more. */
#include <inttypes.h>
#include <string.h>

#include "client/recon/cut.h"
#include "proto/pixels.h"

struct picking {
    const struct cut *cut;
    const struct cut_reader *reader;
    char *line;
};

static bool begin(struct picking *picking, tomod_job *job, tomod_job_info info, struct error *error) {
    const struct cut *cut = picking->cut;
    int64_t *across = cut->kind == CUT_XY ? &info.slices : cut->kind == CUT_XZ ? &info.height : &info.width;
    if (cut->picked >= 0) {
        if (cut->kind != CUT_XY && cut->picked >= *across)
            return fail(error, STATUS_INVALID, "position is %" PRId64 ", beyond the slice", cut->position);
        *across = 1;
        info.first_slice = cut->kind == CUT_XY ? cut->picked : info.first_slice;
        if (!(picking->line = malloc((size_t)(max64(info.width, info.height) * pixel_bytes((int)info.type)))))
            return fail(error, STATUS_NO_MEMORY, "out of memory");
    }
    return picking->reader->begin(picking->reader->context, job, &info, error);
}

static bool pick(void *context, const tomod_slice *slice, struct error *error) {
    const struct picking *picking = context;
    const struct cut *cut = picking->cut;
    tomod_slice part = *slice;
    if (cut->picked >= 0 && cut->kind == CUT_XY && slice->index != cut->picked)
        return true;
    if (cut->picked >= 0 && cut->kind != CUT_XY) {
        const int64_t bytes = pixel_bytes((int)slice->type);
        const bool is_row = cut->kind == CUT_XZ;
        *(is_row ? &part.height : &part.width) = 1;
        for (int64_t i = 0; i < part.width * part.height; i++)
            memcpy(picking->line + i * bytes,
                   (const char *)slice->pixels +
                       bytes * (is_row ? cut->picked * slice->width + i : i * slice->width + cut->picked),
                   (size_t)bytes);
        part.pixels = picking->line;
    }
    return picking->reader->write(picking->reader->context, &part, error);
}

json_t *cut_read_job(tomod_job *job, const struct cut *cut, const struct cut_reader *reader,
                     struct crew *crew, struct error *error) {
    const tomod_job_info *info;
    struct picking picking = {cut, reader, NULL};
    if (!job || !download_wait_for_start(job, crew, &info, error) || !begin(&picking, job, *info, error) ||
        !download_here(job, pick, &picking, crew, error))
        crew_fail(crew, error);
    json_t *report = crew_finish(crew, error) ? library_report(job, error) : NULL;
    tomod_job_close(job);
    free(picking.line);
    return report;
}
