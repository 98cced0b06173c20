/* What a job tells its reader, and what status says of it. */

#include "daemon/jobs/job.h"
#include "proto/plan/flip.h"
#include "proto/warnings.h"

#define PROGRESS_EVERY_S 0.1

static const char *const phase_names[] = {"waiting", "centering", "running", "done", "failed"};

static json_t *warnings_of(const struct job *job) {
    const struct job_totals *totals = &job->totals;
    json_t *warnings = warnings_new();
    if (job->center_confidence < DOUBTFUL_CONFIDENCE)
        warnings_add(warnings, WARNING_CENTER_DOUBTFUL, job->recipe.settings.center);
    calibration_warn(&job->calibration, warnings);
    if (totals->empty_slices > 0)
        warnings_add(warnings, WARNING_EMPTY_SLICES, totals->empty_slices);
    else if (totals->missing_frames > 0)
        warnings_add(warnings, WARNING_MISSING_FRAMES, totals->missing_frames,
                     range_count(job->recipe.settings.frames));
    if (job->recipe.outside_field)
        warnings_add(warnings, WARNING_OUTSIDE_FIELD);
    if (totals->missing_flats > 0)
        warnings_add(warnings, WARNING_MISSING_FLATS, totals->missing_flats);
    if (job->flat_keeps_zingers)
        warnings_add(warnings, WARNING_FLAT_ZINGERS_KEPT);
    if (totals->wedge_rad > 0)
        warnings_add(warnings, WARNING_MISSING_WEDGE, totals->wedge_rad * 180 / M_PI);
    if (totals->repaired_pixels > 0)
        warnings_add(warnings, WARNING_REPAIRED_PIXELS, totals->repaired_pixels);
    if (job->recipe.unseen_slices > 0)
        warnings_add(warnings, WARNING_UNSEEN_SLICES, job->recipe.unseen_slices);
    if (job->recipe.lacks_turn)
        warnings_add(warnings, WARNING_TILT_WITHOUT_TURN);
    if (job->recipe.short_rad > 0)
        warnings_add(warnings, WARNING_SHORT_ARC, job->recipe.short_rad * 180 / M_PI);
    const struct recipe *recipe = &job->recipe;
    const double voxel_columns =
        recipe->cone.focal_columns / recipe->cone.source * (double)recipe->settings.bin;
    if (voxel_columns > 1.99 * (double)recipe->settings.bin) /* NaN for a parallel beam */
        warnings_add(warnings, WARNING_COARSE_VOXELS, voxel_columns,
                     (int)fmin(MAX_BIN, voxel_columns + 0.01));
    warnings_copy(warnings, job->scan_warnings, NULL);
    look_warn(&job->look, warnings);
    const int overhang = job->recipe.settings.overhang;
    look_warn_of_overhang(overhang == OVERHANG_AUTO ? job->look.overhang : overhang, &job->recipe, warnings);
    return warnings;
}

static json_t *event_of(const struct job *job, const char *type) {
    const struct recipe *recipe = &job->recipe;

    json_t *event =
        json_pack("{ss sI sI sO sO sI sI si si ss so}", "type", type, "job", (json_int_t)job->id, "scan",
                  (json_int_t)job->scan_id, "name", job->scan_name, "metadata", job->metadata, "first_slice",
                  (json_int_t)flip_slices(recipe, recipe->slices).first, "slices",
                  (json_int_t)range_count(recipe->slices), "width", recipe_output_width(recipe), "height",
                  recipe_output_height(recipe), "pixel_type", pixel_type_names[recipe->settings.output_type],
                  "settings", fields_to_json(settings_table, &recipe->settings));
    if (!isnan(recipe->voxel_size_m))
        json_object_set_new(event, "voxel_size_m", json_real(recipe->voxel_size_m));
    if (recipe->path.has_poses)
        json_object_set_new(event, "poses", json_true());
    if (!isnan(job->center_confidence))
        json_object_set_new(event, "center_confidence", json_real(job->center_confidence));
    calibration_describe(&job->calibration, event);
    json_object_update(event, job->found_shifts);
    return event;
}

static double relative_residual(const struct iteration *iteration) {
    const double residual = sqrt(iteration->residual / iteration->measured);
    return isfinite(residual) ? residual : 0;
}

static json_t *residuals_of(const struct job *job) {
    json_t *residuals = json_array();
    for (int64_t i = 0; i < job->recipe.settings.iterations; i++)
        json_array_append_new(residuals, json_real(relative_residual(&job->totals.iterations[i])));
    return residuals;
}

void job_take_iteration(struct job *job, struct range slices, const struct iteration *iteration, double now) {
    struct job_totals *totals = &job->totals;
    const int64_t iterations = job->recipe.settings.iterations;
    totals->iterations[iteration->number - 1].residual += iteration->residual;
    totals->iterations[iteration->number - 1].measured += iteration->measured;
    totals->slice_iterations += range_count(slices);
    if (!job->reader || (now < totals->told_at + PROGRESS_EVERY_S && iteration->number < iterations))
        return;
    totals->told_at = now;
    const double done = (double)totals->slice_iterations / (double)(job->work.slices * iterations);
    client_tell(job->reader,
                json_pack("{ss sI sf sI sI sI sI sf}", "type", "progress", "job", (json_int_t)job->id, "done",
                          done, "first_slice", (json_int_t)flip_slices(&job->recipe, slices).first, "slices",
                          (json_int_t)range_count(slices), "iteration", (json_int_t)iteration->number,
                          "iterations", (json_int_t)iterations, "residual", relative_residual(iteration)));
}

void job_tell_phase(const struct job *job) {
    if (!job->reader || !job->delivery.wanted)
        return;
    if (job->phase == JOB_RUNNING) {
        client_tell(job->reader, event_of(job, "job_started"));
    } else if (job->phase == JOB_DONE) {
        const struct job_totals *totals = &job->totals;
        json_t *event = event_of(job, "job_done");
        json_object_update_new(event, json_pack("{sI sI sf sO sO}", "missing_frames",
                                                (json_int_t)totals->missing_frames, "repaired_pixels",
                                                (json_int_t)totals->repaired_pixels, "missing_wedge_deg",
                                                totals->wedge_rad * 180 / M_PI, "devices", totals->devices,
                                                "kernels", totals->kernels));
        json_object_update_new(event, warnings_of(job));
        if (job->recipe.is_checked)
            json_object_set_new(event, "left_out", look_describe_left_out(&job->look));
        if (job->recipe.settings.iterations > 0)
            json_object_set_new(event, "residuals", residuals_of(job));
        if (!isnan(totals->tv_weights.low))
            json_object_set_new(event, "tv_weights",
                                json_pack("[ff]", totals->tv_weights.low, totals->tv_weights.high));
        client_tell(job->reader, event);
    } else if (job->phase == JOB_FAILED) {
        json_t *event = message_from_error("job_failed", &job->failure);
        json_object_set_new(event, "job", json_integer(job->id));
        client_tell(job->reader, event);
    }
}

json_t *job_describe(const struct job *job) {
    const int64_t slice_bytes = (job->delivery.lent + job->delivery.passing) * job->delivery.slot_bytes;
    const bool has_slices = job->phase != JOB_WAITING && job->phase != JOB_CENTERING;
    return json_pack("{sI sI ss ss sI sI sI}", "job", (json_int_t)job->id, "scan", (json_int_t)job->scan_id,
                     "client", job->reader->name, "state", phase_names[job->phase], "slices",
                     (json_int_t)range_count(job->recipe.slices), "slices_done",
                     (json_int_t)(has_slices ? job->work.done : 0), "slice_bytes", (json_int_t)slice_bytes);
}
