#include "client/web/workbench_routes.h"

#include <string.h>

#define MAX_BODY_BYTES (4 * MIB) /* a batch names all its scans */
#define SCHEME "Bearer "

static int code_for(enum status status) {
    static const int codes[STATUS_COUNT] = {
        [STATUS_INVALID] = 400, [STATUS_DENIED] = 403, [STATUS_NOT_FOUND] = 404,
        [STATUS_ABORTED] = 409, [STATUS_SYSTEM] = 500, [STATUS_DISCONNECTED] = 503};
    return codes[status] ? codes[status] : 422;
}

static bool has_token(const struct mg_connection *connection, const struct workbench *workbench) {
    const char *header = mg_get_header(connection, "Authorization");
    return header && mg_strncasecmp(header, SCHEME, strlen(SCHEME)) == 0 &&
           workbench_admits(workbench, header + strlen(SCHEME));
}

static int respond_image(struct mg_connection *connection, json_t *header, const struct image *image) {
    const int64_t *shape = image->shape, *full = image->full_shape;
    json_object_del(header, "width");
    json_object_del(header, "height");
    json_object_update_new(header, json_pack("{s[III] s[III] sI}", "shape", (json_int_t)shape[0],
                                             (json_int_t)shape[1], (json_int_t)shape[2], "full_shape",
                                             (json_int_t)full[0], (json_int_t)full[1], (json_int_t)full[2],
                                             "step", (json_int_t)image->step));
    return respond_print(connection,
                         print_make(header, image->values, (size_t)(shape[0] * shape[1] * shape[2])));
}

/* Unlike /api/state, this opens no views. */
static void add_status(json_t *state, struct board *board) {
    struct error absence;
    json_t *status = board_get_status(board, &absence);
    json_object_update_new(state,
                           json_pack("{ss? so?}", "problem", status ? NULL : absence.text, "status", status));
}

int serve_workbench(struct mg_connection *connection, struct workbench *workbench, struct board *board,
                    const char *name) {
    if (!has_token(connection, workbench))
        return respond_line(connection, 401,
                            "this needs the token: open the address that tomoctl web printed");
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    struct image image = {0};
    int code;
    json_t *request = read_request(connection, MAX_BODY_BYTES, &code);
    if (!request)
        return code;
    json_t *answer = workbench_answer(workbench, name, request, &image, &error);
    json_decref(request);
    if (answer && strcmp(name, "state") == 0)
        add_status(answer, board);
    code = !answer        ? respond_line(connection, code_for(error.status), error.text)
           : image.values ? respond_image(connection, answer, &image)
                          : respond_json(connection, answer);
    image_free(&image);
    return code;
}
