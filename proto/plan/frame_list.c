#include "proto/plan/frame_list.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"

bool frame_list_next(const char **text, struct range *range) {
    char *rest;
    if (!isdigit((unsigned char)**text))
        return false;
    range->first = min64(strtoll(*text, &rest, 10), MAX_FRAMES);
    range->end = range->first + 1;
    if (*rest == ':' && isdigit((unsigned char)rest[1]))
        range->end = strtoll(rest + 1, &rest, 10);
    if (range->end <= range->first || (*rest && (*rest != ',' || !rest[1])))
        return false;
    *text = rest + (*rest == ',');
    return true;
}

bool frame_list_check(const char *text, int64_t count, const char *name, const char *things,
                      struct error *error) {
    const char *at = text;
    for (struct range range; frame_list_next(&at, &range);)
        if (range.end > count)
            return fail(error, STATUS_INVALID, "%s names %" PRId64 ", but the scan has %" PRId64 " %s", name,
                        range.end - 1, count, things);
    return (!*at && at > text) || strcmp(text, "none") == 0 ||
           fail(error, STATUS_INVALID, "%s must be a list such as 140:146,200, not '%.200s'", name, text);
}

bool frame_list_has(const char *text, int64_t frame) {
    for (struct range range; frame_list_next(&text, &range);)
        if (frame >= range.first && frame < range.end)
            return true;
    return false;
}

int64_t frame_list_mark(const char *text, struct range frames, uint64_t *bits) {
    int64_t count = 0;
    for (struct range range; frame_list_next(&text, &range);)
        for (int64_t frame = max64(range.first, frames.first); frame < min64(range.end, frames.end);
             frame++) {
            count += !bit_is_set(bits, frame - frames.first);
            bit_set(bits, frame - frames.first);
        }
    return count;
}

bool frame_list_append(char text[MAX_FRAME_LIST + 1], struct range range) {
    char item[48];
    const size_t used = isdigit((unsigned char)text[0]) ? strlen(text) : 0;
    int length = snprintf(item, sizeof item, "%s%" PRId64, used ? "," : "", range.first);
    if (range_count(range) > 1)
        length += snprintf(item + length, sizeof item - (size_t)length, ":%" PRId64, range.end);
    if (used + (size_t)length > MAX_FRAME_LIST)
        return false;
    memcpy(text + used, item, (size_t)length + 1);
    return true;
}
