#include "daemon/jobs/job_findings.h"

static json_t *look_key_of(const struct job *job) {
    return json_pack("[oI]", settings_pick(&job->recipe.settings, FOR_LOOK),
                     (json_int_t)scan_revision(job->scan));
}

static json_t *calibration_key_of(const struct job *job) {
    static const char *const names[] = {"center", "center_rows", "align", "source_axis"};
    json_t *key = look_key_of(job);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_array_append_new(key,
                              field_to_json(fields_find(settings_table, names[i]), &job->recipe.settings));
    return key;
}

/* Uses up the first. */
static bool keys_match(json_t *own, const json_t *kept) {
    const bool match = json_equal(own, kept);
    json_decref(own);
    return match;
}

static double *shifts_of(struct server *server, const struct job *job) {
    return (double *)(server->pool.segment.base + job->inputs.shifts.first);
}

static void plan_anew(struct job *job, const struct settings *settings, const struct scan_shape *shape) {
    struct recipe recipe;
    struct error error;
    if (recipe_begin(&recipe, settings, shape, &error)) {
        recipe.is_checked = job->recipe.is_checked;
        job->recipe = recipe;
    } else {
        job_fail(job, &error);
    }
}

void job_share_look(const struct job *job, const struct look *look) {
    json_decref(job->scan->look_key);
    job->scan->look_key = look_key_of(job);
    job->scan->look = *look;
}

bool job_adopt_look(struct job *job) {
    if (!keys_match(look_key_of(job), job->scan->look_key))
        return false;
    struct settings settings = job->recipe.settings;
    const struct scan_shape shape = scan_planned_shape(job->scan);
    job->look = job->scan->look;
    look_decide(&job->look, &settings, false);
    job->recipe.is_checked = true;
    plan_anew(job, &settings, &shape);
    return true;
}

void job_share_calibration(struct server *server, const struct job *job,
                           const struct calibration *calibration) {
    struct scan *scan = job->scan;
    json_t *shifts = json_object();
    calibration_describe_shifts(calibration, shifts_of(server, job), scan->shape.frames, shifts);
    json_decref(scan->calibration_notes);
    scan->calibration_notes = json_pack("{so so}", "key", calibration_key_of(job), "shifts", shifts);
    scan->calibration = *calibration;
}

bool job_adopt_calibration(struct server *server, struct job *job) {
    const struct scan *scan = job->scan;
    if (!keys_match(calibration_key_of(job), json_object_get(scan->calibration_notes, "key")))
        return false;
    struct settings settings = job->recipe.settings;
    struct scan_shape shape = scan_planned_shape(scan);
    job->calibration = scan->calibration;
    calibration_apply(&job->calibration, &settings);
    if ((job->inputs.has_shifts = job->calibration.of[FOUND_SHIFTS].is_found)) {
        double *shifts = shifts_of(server, job);
        job->found_shifts = json_incref(json_object_get(scan->calibration_notes, "shifts"));
        calibration_read_shifts(job->found_shifts, shape.frames, shifts, shifts + shape.frames);
        shape.motion.row_shifts = shifts + shape.frames;
    }
    plan_anew(job, &settings, &shape);
    return true;
}
