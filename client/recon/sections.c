#include "client/recon/sections.h"

#include "proto/plan/sections.h"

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

/* Of the section at hand, as if it were of all the slices and followed `earlier`. */
static json_t *report_of(struct upload *upload, json_t *whole, const json_t *earlier, struct error *error) {
    json_t *report = library_report(upload->job, error);
    if (report)
        sections_join(report, earlier, whole);
    return report;
}

static bool begin_sink(struct upload *upload, json_t *whole, struct sink *sink, struct crew *crew,
                       struct error *error) {
    const tomod_job_info *info;
    json_t *report = download_wait_for_start(upload->job, crew, &info, error)
                         ? report_of(upload, whole, NULL, error)
                         : NULL;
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
    json_t *all = sections_describe_whole(&whole);
    const int64_t most = upload->needs.section_slices;
    struct overview overview = {{.progress = pass_progress, .goes_on = ask_users},
                                upload->input.listener,
                                0,
                                range_count(whole.slices),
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
    json_decref(all);
    json_decref(report);
    return ok;
}
