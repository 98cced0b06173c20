#include "client/formats/place.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void place_parse(struct place *place, const char *text, const char *own_file) {
    const char *joint = NULL;
    for (const char *at = text; access(text, F_OK) != 0 && (at = strstr(at, "::")); at++)
        joint = at;
    if (joint == text)
        snprintf(place->file, sizeof place->file, "%s", own_file);
    else
        snprintf(place->file, sizeof place->file, "%.*s", joint ? (int)(joint - text) : PATH_MAX - 1, text);
    snprintf(place->object, sizeof place->object, "%s%s", joint && joint[2] != '/' ? "/" : "",
             joint ? joint + 2 : "");
}

struct place_text place_text(const struct place *place) {
    struct place_text out;
    snprintf(out.text, sizeof out.text, "%s%s%s", place->file, place->object[0] ? "::" : "", place->object);
    return out;
}
