#include "client/recon/sections.h"

#include "proto/plan/flip.h"
#include "proto/warnings.h"

/* Shows each section's progress as a part of the whole's. */
struct overview {
    struct listener listener; /* first, so that it is the overview */
    const struct listener *users;
    int64_t done, slices;
    double started_at;
};

static bool ask_users(const struct listener *listener, struct error *error) {
    const struct listener *users = ((const struct overview *)listener)->users;
    return users->goes_on(users, error);
}

static void pass_progress(const struct listener *listener, const struct progress *progress) {
    const struct overview *overview = (const struct overview *)listener;
    if (progress)
        overview->users->progress(overview->users,
                                  &(struct progress){overview->done + progress->done, overview->slices,
                                                     "slices", .elapsed_s = now_s() - overview->started_at});
}

bool sections_are_needed(const struct upload *upload) {
    const struct needs *needs = &upload->needs;
    return needs->section_slices > 0 && needs->section_slices < range_count(needs->recipe.slices);
}

static bool has(const json_t *array, const json_t *value) {
    bool found = false;
    for (size_t i = 0; i < json_array_size(array); i++)
        found |= json_equal(json_array_get(array, i), value);
    return found;
}

static void add_totals(json_t *report, const json_t *earlier) {
    const char *const greatest[] = {"missing_frames", "missing_wedge_deg"}, *const lists[] = {"devices",
                                                                                              "kernels"};
    for (int i = 0; i < 2; i++) {
        json_t *before = json_object_get(earlier, greatest[i]), *names = json_object_get(earlier, lists[i]);
        if (json_number_value(before) > json_number_value(json_object_get(report, greatest[i])))
            json_object_set(report, greatest[i], before);
        for (size_t k = 0; k < json_array_size(names); k++)
            if (!has(json_object_get(report, lists[i]), json_array_get(names, k)))
                json_array_append(json_object_get(report, lists[i]), json_array_get(names, k));
    }
    json_object_set_new(report, "repaired_pixels",
                        json_integer(message_integer(report, "repaired_pixels") +
                                     message_integer(earlier, "repaired_pixels")));
    const json_t *texts = json_object_get(earlier, "warnings"),
                 *codes = json_object_get(earlier, "warning_codes");
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (!has(json_object_get(report, "warnings"), json_array_get(texts, i)))
            warnings_add(report, json_string_value(json_array_get(codes, i)), "%s",
                         json_string_value(json_array_get(texts, i)));
}

/* Of the section at hand, as if it were of all the slices and followed `earlier`. */
static json_t *report_of(struct upload *upload, struct range all, const json_t *earlier,
                         struct error *error) {
    json_t *report = library_report(upload->job, error);
    if (!report)
        return NULL;
    json_object_update_new(report, json_pack("{sI sI}", "first_slice", (json_int_t)all.first, "slices",
                                             (json_int_t)range_count(all)));
    json_object_set_new(json_object_get(report, "settings"), "slice_range",
                        json_sprintf("%" PRId64 ":%" PRId64, all.first, all.end));
    if (earlier)
        add_totals(report, earlier);
    return report;
}

static bool begin_sink(struct upload *upload, struct range all, struct sink *sink, struct crew *crew,
                       struct error *error) {
    const tomod_job_info *info;
    json_t *report =
        download_wait_for_start(upload->job, crew, &info, error) ? report_of(upload, all, NULL, error) : NULL;
    const bool ok = download_pass_report(report, sink, sink_begin, error);
    json_decref(report);
    return ok;
}

static bool open_section(struct upload *upload, const struct recipe *whole, struct range slices,
                         struct error *error) {
    json_t *values = json_copy(upload->input.values);
    plan_some_slices(values, whole, slices);
    const bool ok =
        upload_plan_with_daemon(upload, values, error) && upload_open_streamed(upload, values, true, error);
    json_decref(values);
    return ok;
}

bool sections_run(struct upload *upload, struct sink *sink, struct error *error) {
    const struct recipe whole = upload->needs.recipe;
    const struct range all = flip_slices(&whole, whole.slices);
    const int64_t most = upload->needs.section_slices;
    struct overview overview = {{.progress = pass_progress, .goes_on = ask_users},
                                upload->input.listener,
                                0,
                                range_count(all),
                                now_s()};

    json_t *report = NULL;
    bool ok = true;
    for (; ok && overview.done < overview.slices; overview.done += most) {
        const int64_t first = whole.slices.first + overview.done;
        struct crew crew = CREW_INIT(&overview.listener);
        if (!(ok = open_section(upload, &whole, (struct range){first, min64(first + most, whole.slices.end)},
                                error)))
            break;
        sender_start(&upload->sender, upload->job, &crew);
        if (!report && !begin_sink(upload, all, sink, &crew, error))
            crew_fail(&crew, error);
        json_t *earlier = report;
        ok = download_slices(upload->job, download_to_sink, sink, &crew, error);
        ok = (report = ok ? report_of(upload, all, earlier, error) : NULL);
        json_decref(earlier);
    }
    overview.users->progress(overview.users, NULL);
    ok = ok && download_pass_report(report, sink, sink_finish, error);
    json_decref(report);
    return ok;
}
