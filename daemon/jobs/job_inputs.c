#include "daemon/jobs/job_inputs.h"

#include "proto/plan/flip.h"
#include "proto/plan/series.h"

#include <inttypes.h>

bool job_inputs_plan(struct recipe *recipe, const struct open_job_request *request, const struct scan *scan,
                     const struct settings *settings, struct error *error) {
    const json_t *angles = request->angles_rad ? request->angles_rad : request->angles_deg;
    if (scan->content == CONTENT_PROJECTIONS && (angles || request->detector_columns > 0))
        return fail(error, STATUS_INVALID,
                    "scan %" PRId64 " holds projections: only one with content volume can be projected",
                    scan->id);
    /* Slices leave as they are made, so both take several jobs. */
    if (isinf(settings->output_range.low) || series_is_wanted(settings))
        return fail(error, STATUS_UNSUPPORTED, "%s is for tomoctl and Python's recon: a job needs %s",
                    series_is_wanted(settings) ? "series" : "output_range auto",
                    series_is_wanted(settings) ? "series none, and one window's frames" : "LOW:HIGH");
    const struct scan_shape shape = scan_planned_shape(scan);
    if (scan->content == CONTENT_PROJECTIONS)
        return recipe_begin(recipe, settings, &shape, error);
    if (!angles)
        return fail(error, STATUS_INVALID,
                    "scan %" PRId64
                    " holds a volume, so the job needs angles_rad or angles_deg to project it",
                    scan->id);
    if (request->mask_from > 0)
        return fail(error, STATUS_INVALID, "a projection takes no mask_from");
    const int64_t frames = (int64_t)json_array_size(angles);
    return angles_check(request->angles_rad, request->angles_deg, frames, error) &&
           recipe_begin_projection(recipe, settings, &scan->shape, frames, request->detector_columns, error);
}

static bool take_numbers(struct range *place, struct pool *pool, int64_t count, const char *name,
                         struct error *error) {
    const int64_t bytes = count * (int64_t)sizeof(double), offset = extents_take_top(&pool->scans, bytes);
    if (offset < 0)
        return fail(error, STATUS_NO_MEMORY, "the daemon has no room for the %s' %s: delete a scan", name,
                    bytes_text(bytes).text);
    *place = (struct range){offset, offset + bytes};
    return true;
}

static bool take_angles(struct job_inputs *inputs, struct pool *pool, const struct open_job_request *request,
                        int64_t frames, struct error *error) {
    if (!take_numbers(&inputs->angles, pool, frames, "angles", error))
        return false;
    for (int64_t i = 0; i < frames; i++)
        ((double *)(pool->segment.base + inputs->angles.first))[i] =
            angle_rad_at(request->angles_rad, request->angles_deg, i);
    return true;
}

static bool take_mask(struct job_inputs *inputs, struct scan *mask, const struct recipe *recipe,
                      struct error *error) {
    const struct scan_shape *shape = &mask->shape;
    if (mask->content != CONTENT_VOLUME || mask->kind != SCAN_HELD || shape->pixel_type != PIXEL_UINT8)
        return fail(error, STATUS_INVALID,
                    "mask_from must name a held scan with content volume and pixel_type uint8");
    if (mask->stacks[STACK_PROJECTIONS]->stored_lines < shape->frames * shape->rows)
        return fail(error, STATUS_STATE, "the mask, scan %" PRId64 ", is not whole: send all of it first",
                    mask->id);
    if (shape->rows != 1 && shape->rows != range_count(recipe->slices))
        return fail(error, STATUS_INVALID,
                    "the mask has %" PRId64 " slices, but must have 1 or the job's %" PRId64, shape->rows,
                    range_count(recipe->slices));
    if (flip_turns_slices_over(recipe))
        return fail(error, STATUS_UNSUPPORTED, "a cone takes no mask_from if its columns are flipped");
    inputs->mask = mask;
    mask->holds++;
    return true;
}

bool job_inputs_take(struct job_inputs *inputs, struct server *server, const struct open_job_request *request,
                     const struct recipe *recipe, struct error *error) {
    if (recipe->projected_views)
        return take_angles(inputs, &server->pool, request, recipe->projected_views, error);
    struct scan *mask = request->mask_from > 0 ? scan_find(server, request->mask_from, error) : NULL;
    const bool ok = (request->mask_from <= 0 || (mask && take_mask(inputs, mask, recipe, error))) &&
                    (recipe->settings.align != ALIGN_AUTO ||
                     take_numbers(&inputs->shifts, &server->pool, 2 * recipe->scan.frames, "shifts", error));
    if (!ok)
        job_inputs_release(inputs, server);
    return ok;
}

bool job_inputs_check_mask(const struct job_inputs *inputs, const struct recipe *recipe,
                           struct error *error) {
    const struct scan *mask = inputs->mask;
    return !mask ||
           (mask->shape.frames == recipe->grid.height && mask->shape.columns == recipe->grid.width) ||
           fail(error, STATUS_INVALID,
                "the mask's slices are %" PRId64 " x %" PRId64 ", but the job's are %d x %d",
                mask->shape.frames, mask->shape.columns, recipe->grid.height, recipe->grid.width);
}

void job_inputs_place_order(const struct job_inputs *inputs, struct order *order) {
    if (inputs->mask)
        order->mask = inputs->mask->stacks[STACK_PROJECTIONS]->place;
    if (range_count(inputs->angles) > 0)
        order->angles = inputs->angles.first;
    order->found_shifts = inputs->shifts.first;
    if (inputs->has_shifts) {
        order->shifts = inputs->shifts.first;
        order->row_shifts = inputs->shifts.first + range_count(inputs->shifts) / 2;
    }
}

void job_inputs_release(struct job_inputs *inputs, struct server *server) {
    if (inputs->mask)
        inputs->mask->holds--;
    if (range_count(inputs->angles) > 0)
        extents_give(&server->pool.scans, inputs->angles.first, range_count(inputs->angles));
    if (range_count(inputs->shifts) > 0)
        extents_give(&server->pool.scans, inputs->shifts.first, range_count(inputs->shifts));
    *inputs = (struct job_inputs){0};
}
