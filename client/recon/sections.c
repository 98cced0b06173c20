#include "client/recon/sections.h"

#include "client/recon/joined.h"
#include "proto/plan/sections.h"

bool sections_are_needed(const struct upload *upload) {
    const struct needs *needs = &upload->needs;
    return needs->section_slices > 0 && needs->section_slices < range_count(needs->recipe.slices);
}

static bool add_section(struct upload *upload, const struct recipe *whole, struct range slices,
                        struct joined *joined, struct error *error) {
    struct crew crew = CREW_INIT(&joined->listener);
    json_t *values = json_copy(upload->input.values);
    plan_some_slices(values, whole, slices);
    const bool opened =
        upload_plan_with_daemon(upload, values, error) && upload_open_streamed(upload, values, true, error);
    json_decref(values);
    if (opened)
        sender_start(&upload->sender, upload->job, &crew);
    return opened && joined_add(joined, upload->job, 0, &crew, error);
}

bool sections_run(struct upload *upload, struct sink *sink, struct error *error) {
    const struct recipe whole = upload->needs.recipe;
    const int64_t most = upload->needs.section_slices;
    struct joined joined = joined_begin(sections_describe_whole(&whole), sink, upload->input.listener);
    bool ok = true;
    for (int64_t first = whole.slices.first; ok && first < whole.slices.end; first += most)
        ok = add_section(upload, &whole, (struct range){first, min64(first + most, whole.slices.end)},
                         &joined, error);
    return joined_end(&joined, ok, error);
}
