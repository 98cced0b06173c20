#include "client/feed/cut.h"
#include "proto/plan/frame_list.h"
#include "proto/warnings.h"

#include <string.h>

/* A long list takes several warnings, but leaves room for others. */
#define LIST_BYTES (MAX_WARNING_BYTES - 100)
#define MOST_LISTS (MAX_SCAN_WARNINGS / 2)

void cut_warn_of_doubt(struct feed *feed, struct cut *cut, enum doubt doubt, int64_t index) {
    if (!cut || cut->rolling || doubt == DOUBT_NONE || (cut->doubts & 1 << doubt))
        return;
    cut->doubts |= 1 << doubt;
    journal_note(&feed->journal, TROUBLE_DOUBTS, 1, "scan '%s' %s at projection %" PRId64 ": see --name",
                 cut->delivery.name, doubt == DOUBT_CUT ? "is cut" : "may join another", index);
    if (doubt == DOUBT_CUT)
        delivery_warn(&cut->delivery, WARNING_SCAN_CUT, index);
    else
        delivery_warn(&cut->delivery, WARNING_SCAN_MAY_MIX, index);
}

/* The first stretch of frames from `first` on that the daemon does not have. Empty at the end. */
static struct range next_lack(const bool *stored, int64_t first, int64_t count) {
    while (first < count && stored[first])
        first++;
    int64_t end = first;
    while (end < count && !stored[end])
        end++;
    return (struct range){first, end};
}

json_t *lacks_as_lists(const bool *stored, int64_t count) {
    json_t *lists = json_array();
    struct range lack = next_lack(stored, 0, count);
    for (int made = 0; lack.first < count && made < MOST_LISTS; made++) {
        char list[MAX_FRAME_LIST + 1] = "";
        for (; lack.first < count && strlen(list) < LIST_BYTES; lack = next_lack(stored, lack.end, count))
            frame_list_append(list, lack);
        json_array_append_new(lists, json_sprintf("%s%s", list, lack.first < count ? ", and more" : ""));
    }
    return lists;
}

static void list_lacks(struct feed *feed, struct cut *cut, const bool *stored) {
    const int64_t count = feed->options.projections;
    json_t *lists = lacks_as_lists(stored, count);
    for (size_t i = 0; i < json_array_size(lists); i++) {
        const char *list = json_string_value(json_array_get(lists, i));
        journal_note(&feed->journal, TROUBLE_MISSING, i == 0 ? count - cut->frames : 0,
                     "scan '%s' lacks projections %s", cut->delivery.name, list);
        if (!cut->rolling)
            delivery_warn(&cut->delivery, WARNING_PROJECTIONS_LOST, list);
    }
    json_decref(lists);
}

static void warn_of_restart(const struct feed *feed, struct cut *cut, const bool *stored) {
    const struct range lack = next_lack(stored, cut->restart_at, feed->options.projections);
    const int64_t lost = cut->skipped + (lack.first == cut->restart_at ? range_count(lack) : 0);
    char count[32];
    snprintf(count, sizeof count, "%" PRId64 " frames", lost);
    if (cut->delivery.is_resumed || lost > 0)
        delivery_warn(&cut->delivery, WARNING_FEED_RESTARTED, cut->delivery.is_resumed ? "during" : "before",
                      count);
}

void cut_warn_of_losses(struct feed *feed, struct cut *cut) {
    const bool *stored = cut->rolling ? cut->arrived : cut->delivery.stored;
    list_lacks(feed, cut, stored);
    if (cut->rolling)
        return;
    if (cut->restart_at >= 0)
        warn_of_restart(feed, cut, stored);
    if (cut->is_guessed) {
        journal_note(&feed->journal, TROUBLE_DOUBTS, 1,
                     "nothing shows where scan '%s' begins: see --first-frame", cut->delivery.name);
        delivery_warn(&cut->delivery, WARNING_START_GUESSED);
    }
}
