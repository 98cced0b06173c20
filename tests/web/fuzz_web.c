/* What a browser sends, as lines: the Host, the Origin, and a change of the controls or a sweep. */
#include "client/recon/sweep.h"
#include "client/web/controls.h"
#include "client/web/guard.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = as_text(data, size), *body = text;
    struct visit visit = {0};
    struct controls controls = {0};
    struct error error;
    visit.host = strsep(&body, "\n");
    visit.origin = strsep(&body, "\n");
    if (guard_admits(&visit, NULL, &error))
        assert(!visit.origin || strcasestr(visit.origin, visit.host));
    else
        check_refusal(&error);

    fields_set_defaults(control_fields, &controls);
    json_t *change = body ? message_decode(body, strlen(body), &error) : NULL;
    if (change && !controls_change(&controls, change, &error))
        check_refusal(&error);
    for (int plane = 0; plane < PLANE_COUNT; plane++) {
        json_t *options = controls_view_options(&controls, plane);
        assert(options);
        json_decref(options);
    }
    struct sweep sweep = {0};
    if (body && !sweep_parse(&sweep, body, &error))
        check_refusal(&error);
    json_decref(sweep.values);
    json_decref(change);
    free(text);
    return 0;
}
