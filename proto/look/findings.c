/* From a look to warnings, and to the settings that mend what it found. */
#include <string.h>

#include "proto/look/look.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/series.h"
#include "proto/warnings.h"

/* Of a list, in a sentence. */
#define LIST_SHOWN 200

struct shown {
    char text[LIST_SHOWN + 8];
};

static struct shown show(const struct bad_frames *bad) {
    struct shown shown;
    const bool is_long = strlen(bad->list) > LIST_SHOWN;
    const char *end = is_long ? memrchr(bad->list, ',', LIST_SHOWN) : strchr(bad->list, 0);
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)(end - bad->list), bad->list,
             is_long ? ",..." : "");
    return shown;
}

void look_warn(const struct look *look, json_t *report) {
    const struct bad_frames *bad = look->bad;
    const char *const left_out = "they are left out";
    if (look->swapped)
        warnings_add(report, WARNING_FLATS_DARKS_SWAPPED,
                     look->is_put_right ? "each is used as the other" : "give each as the other");
    if (bad[STACK_PROJECTIONS].count > 0)
        warnings_add(
            report, WARNING_BAD_PROJECTIONS, bad[STACK_PROJECTIONS].count, show(&bad[STACK_PROJECTIONS]).text,
            bad[STACK_PROJECTIONS].is_left_out ? left_out : "they are used unless exclude_frames names them");
    if (bad[STACK_FLATS].count > 0)
        warnings_add(report, WARNING_BAD_FLATS, bad[STACK_FLATS].count, show(&bad[STACK_FLATS]).text,
                     bad[STACK_FLATS].is_left_out ? left_out : "they are used, so give flats without them");
    if (bad[STACK_DARKS].count > 0)
        warnings_add(report, WARNING_BAD_DARKS, bad[STACK_DARKS].count, show(&bad[STACK_DARKS]).text,
                     bad[STACK_DARKS].is_left_out ? left_out : "they are used, so give darks without them");
    if (look->no_signal)
        warnings_add(report, WARNING_NO_SIGNAL);
    if (look->impossible > 0)
        warnings_add(report, WARNING_IMPOSSIBLE_TRANSMISSION, look->impossible);
    if (look->air != 0)
        warnings_add(report, WARNING_AIR_LEVEL, exp(-look->air));
    if (look->flicker > 0)
        warnings_add(report, WARNING_FLICKER, 100 * look->flicker);
    if (look->axis_along_rows)
        warnings_add(report, WARNING_AXIS_ALONG_ROWS);
    if (look->turns_other_way)
        warnings_add(report, WARNING_TURNS_OTHER_WAY);
    if (look->opposed_views_differ)
        warnings_add(report, WARNING_OPPOSED_VIEWS_DIFFER);
    if (look->sample_changed)
        warnings_add(report, WARNING_SAMPLE_CHANGED);
}

void look_warn_of_overhang(int overhang, const struct recipe *recipe, json_t *report) {
    if (overhang == OVERHANG_AUTO || overhang == OVERHANG_NONE)
        return;
    const bool on_near_side = recipe_overhangs_near_side(recipe, overhang);
    if (on_near_side && recipe->settings.weighting == WEIGHTING_OFFSET)
        return;
    if (on_near_side && !recipe->is_full_turn)
        warnings_add(report, WARNING_OFFSET_WITHOUT_TURN, setting_choice("overhang", overhang));
    else if (on_near_side)
        warnings_add(report, WARNING_OFFSET_UNUSED, setting_choice("overhang", overhang));
    else
        warnings_add(report, WARNING_OVERHANG,
                     overhang == OVERHANG_BOTH   ? "both sides"
                     : overhang == OVERHANG_LEFT ? "the left side"
                                                 : "the right side");
}

void look_decide(struct look *look, struct settings *settings, bool mends_flats) {
    const bool mends = settings->bad_frames == BAD_FRAMES_DROP;
    struct bad_frames *projections = &look->bad[STACK_PROJECTIONS];
    char excluded[MAX_FRAME_LIST + 1];
    memcpy(excluded, settings->exclude_frames, sizeof excluded);
    const char *list = projections->list;
    for (struct range range; frame_list_next(&list, &range);)
        projections->is_cut |= !frame_list_append(excluded, range);
    if (series_is_wanted(settings)) /* its sample is meant to change */
        look->sample_changed = look->opposed_views_differ = false;
    look->is_put_right = look->swapped && mends && mends_flats;
    for (int stack = 0; stack < STACK_COUNT; stack++)
        look->bad[stack].is_left_out =
            mends && !look->bad[stack].is_cut && (mends_flats || stack == STACK_PROJECTIONS);
    if (projections->is_left_out)
        memcpy(settings->exclude_frames, excluded, sizeof excluded);
    if (settings->overhang == OVERHANG_AUTO)
        settings->overhang = look->overhang;
    look->chose_rings = settings->rings == STRIPES_AUTO;
    if (!look->chose_rings)
        return;
    settings->rings = look->rings;
    if (look->rings != STRIPES_NONE) {
        settings->rings_size = look->rings_size;
        settings->rings_large_size = look->rings_large_size;
    }
}

json_t *look_pass_on(const struct look *look, const struct settings *settings) {
    json_t *values = json_pack("{ss ss ss}", "checks", "none", "exclude_frames", settings->exclude_frames,
                               "overhang", setting_choice("overhang", settings->overhang));
    if (look->chose_rings)
        json_object_update_new(values,
                               json_pack("{ss sI sI}", "rings", setting_choice("rings", settings->rings),
                                         "rings_size", (json_int_t)settings->rings_size, "rings_large_size",
                                         (json_int_t)settings->rings_large_size));
    return values;
}

const char *look_left_out(const struct look *look, int stack) {
    return look->bad[stack].is_left_out ? look->bad[stack].list : "none";
}

json_t *look_describe_left_out(const struct look *look) {
    json_t *left_out = json_object();
    for (int stack = 0; stack < STACK_COUNT; stack++) {
        json_t *numbers = json_array();
        const char *list = look_left_out(look, stack);
        for (struct range range; frame_list_next(&list, &range);)
            for (int64_t frame = range.first; frame < range.end; frame++)
                json_array_append_new(numbers, json_integer(frame));
        json_object_set_new(left_out, stack_names[stack], numbers);
    }
    return left_out;
}
