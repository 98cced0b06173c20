/* From a live view's options and its scan to an order for a picture. */
#include <inttypes.h>
#include <string.h>

#include "daemon/live/live.h"
#include "proto/plan/geometry.h"

#define MARGIN_SHARE (1.0 / 16)
/* Sets that no live view needs are kept too, so that going back to another filter is quick. */
#define SPARE_SETS 3

bool live_settings(const struct live_view *live, const struct scan *scan, struct settings *settings,
                   struct error *error) {
    *settings = scan->settings;
    if (!fields_update(settings_table, settings, live->settings, "setting", error))
        return false;
    for (const struct field *field = settings_table; field->name; field++)
        if (field->flags & NOT_FOR_LIVE)
            field_set_text(field, settings, field->fallback, error);
    /* A plane's z counts in the rows as they are stored. Their flip still tells which way things lean. */
    if (!(FOR_FREE >> geometry_for(settings, scan_planned_shape(scan).motion.poses) & 1) &&
        settings->detector_roll == 0)
        settings->flip &= FLIP_COLUMNS;
    return true;
}

/* A new array with the names of the settings that a job would apply, and the view does not. */
static json_t *list_left_out(const struct live_view *live, const struct scan *scan) {
    struct settings settings = scan->settings;
    json_t *names = json_array();
    fields_update(settings_table, &settings, live->settings, "setting", &(struct error){0});
    for (const struct field *field; (field = settings_find_given(&settings, NOT_FOR_LIVE, 0));) {
        json_array_append_new(names, json_string(field->name));
        field_set_text(field, &settings, field->fallback, &(struct error){0});
    }
    return names;
}

static bool has_row_shifts(const struct scan *scan) {
    const double *shifts = scan->stacks[STACK_PROJECTIONS]->row_shifts;
    bool any = false;
    for (int64_t frame = 0; shifts && frame < scan->shape.frames; frame++)
        any |= shifts[frame] != 0;
    return any;
}

bool live_take_findings(const struct server *server, const struct scan *scan, struct settings *settings) {
    if (scan->stacks[STACK_PROJECTIONS]->poses) /* which settle all */
        return true;
    struct estimate found[] = {scan->calibration.of[FOUND_CENTER], scan->calibration.of[FOUND_ROLL],
                               scan->calibration.of[FOUND_TILT]};
    if (!calibration_is_wanted(settings, isnan(settings->center) && has_row_shifts(scan)))
        found[FOUND_CENTER] = (struct estimate){!isnan(scan->center.column), .value = scan->center.column};
    double *values[] = {&settings->center, &settings->detector_roll, &settings->axis_tilt};
    const double meanwhile[] = {server->last_center_columns == scan->shape.columns
                                    ? server->last_center
                                    : (double)(scan->shape.columns - 1) / 2,
                                0, CALIBRATION_PRECISION};
    bool is_settled = true;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (isnan(*values[i])) {
            *values[i] = found[i].is_found ? found[i].value : meanwhile[i];
            is_settled &= found[i].is_found;
        }
    return is_settled;
}

/* A cone's weights, and an offset axis's, are set before the frames are filtered. Until the angles are all
 * known, such a scan is taken for a full turn. */
static struct arcs arcs_of(const struct scan *scan, const struct settings *settings) {
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    const bool known = scan->kind != SCAN_ROLLING &&
                       (scan->has_angles || scan->settled || projections->whole_frames == scan->shape.frames);
    const struct arc arc = scan_arc(scan, settings, false);
    return (struct arcs){known || settings->weighting != WEIGHTING_OFFSET ? arc : FULL_TURN,
                         known ? arc : FULL_TURN};
}

static bool make_recipe(struct recipe *recipe, const struct settings *settings, const struct scan *scan,
                        double center, struct error *error) {
    const struct scan_shape shape = scan_planned_shape(scan);
    return recipe_begin(recipe, settings, &shape, error) &&
           recipe_finish(recipe, shape.motion.poses ? recipe->settings.center : center,
                         arcs_of(scan, &recipe->settings), error);
}

static json_t *key_of(const struct recipe *wanted, const struct scan *scan) {
    json_t *key = fields_to_json(settings_table, &wanted->settings);
    json_object_del(key, "center");
    json_object_update_new(
        key, json_pack("{sI sI}", "scan", (json_int_t)scan->id, "revision", (json_int_t)scan_revision(scan)));
    return key;
}

static bool set_serves(const struct frame_set *set, const json_t *key, double center) {
    return json_equal(set->key, key) && fabs(center - set->recipe.settings.center) <= set->margin;
}

/* How many sets the live views need, if this one needs its own. */
static int count_sets(const struct server *server, const struct live_view *live, const struct scan *scan) {
    int count = 1;
    for (const struct live_view *other = server->live_views; other; other = other->next) {
        bool is_new = other != live && other->reader &&
                      !(other->scan_id == live->scan_id && json_equal(other->settings, live->settings));
        for (const struct live_view *earlier = server->live_views; is_new && earlier != other;
             earlier = earlier->next)
            is_new = !earlier->reader || earlier->scan_id != other->scan_id ||
                     !json_equal(earlier->settings, other->settings);
        count += is_new && (other->frames.key || other->scan_id == scan->id);
    }
    return count;
}

/* Widens the wanted recipe by the margin, and bins it until its frames fit. A cone keeps its voxels. Its
 * weights follow the centre, as an offset axis's do, so neither has a margin. */
static bool plan_set(struct frame_set *set, const struct recipe *wanted, const struct scan *scan,
                     int64_t room_bytes, struct error *error) {
    struct settings settings = wanted->settings;
    const double field = (double)(settings.size * settings.bin);
    const bool own_voxels = !geometry_of(wanted)->slices_are_rows;
    set->margin = own_voxels || settings.weighting == WEIGHTING_OFFSET
                      ? 0
                      : MARGIN_SHARE * (double)range_count(settings.columns);
    if (own_voxels && isnan(settings.voxel_size)) { /* any unit will do, to keep them as they are */
        settings.pixel_size = 1e-3;
        settings.voxel_size = 1e-3 * wanted->path.voxel_pixels;
    }
    for (; settings.bin <= MAX_BIN; settings.bin *= 2) {
        if (!own_voxels)
            settings.size = (int64_t)ceil((field + 2 * set->margin) / (double)settings.bin) + 4;
        if (!make_recipe(&set->recipe, &settings, scan, settings.center, error))
            return false;
        if (kept_bytes(&set->recipe) <= room_bytes)
            return true;
    }
    return fail(error, STATUS_NO_MEMORY,
                "the scan's filtered frames do not fit %s even when binned: raise view_memory",
                bytes_text(room_bytes).text);
}

static bool choose_set(struct server *server, struct live_view *live, const struct recipe *wanted,
                       const struct scan *scan, int64_t room_bytes, struct error *error) {
    struct frame_set set = {.key = key_of(wanted, scan)};
    const bool ok = plan_set(&set, wanted, scan, room_bytes / count_sets(server, live, scan), error);
    for (const struct live_view *other = server->live_views; ok && other && !set.id; other = other->next)
        if (set_serves(&other->frames, set.key, wanted->settings.center) &&
            other->frames.recipe.settings.bin == set.recipe.settings.bin) {
            set.id = other->frames.id;
            set.recipe = other->frames.recipe;
        }
    set.id = set.id ? set.id : ++server->last_frame_set_id;
    json_decref(ok ? live->frames.key : set.key);
    if (ok)
        live->frames = set;
    return ok;
}

/* Turns a and b by an angle, a towards b. */
static void turn_pair(double *a, double *b, double angle_deg) {
    const double c = cos(angle_deg * M_PI / 180), s = sin(angle_deg * M_PI / 180), old_a = *a;
    *a = c * old_a + s * *b;
    *b = c * *b - s * old_a;
}

/* The picture's size, and the detector pixels from one of its pixels to the next. */
static double fit_picture(struct plane *plane, double width, double height, double least_step,
                          int64_t max_size) {
    const double step = fmax(least_step, max_size > 0 ? fmax(width, height) / (double)max_size : 0);
    plane->width = (int)fmax(1, floor(width / step + 1e-6));
    plane->height = (int)fmax(1, floor(height / step + 1e-6));
    return step;
}

static double plan_projection(const struct live_options *options, const struct settings *settings,
                              struct plane *plane) {
    const struct range columns = settings->columns, rows = settings->rows;
    const double step =
        fit_picture(plane, (double)range_count(columns), (double)range_count(rows), 1, options->max_size);
    plane->across[0] = plane->down[2] = (float)step;
    plane->corner[0] = (float)((double)(columns.first + columns.end - 1) - (plane->width - 1) * step) / 2;
    plane->corner[2] = (float)((double)(rows.first + rows.end - 1) - (plane->height - 1) * step) / 2;
    return step;
}

/* The volume that a plane cuts, in the units of a live view's options: detector pixels, with z as the row, or
 * a cone's voxels, with z as the slice. */
struct space {
    double width, least_step;
    struct range z;
    double voxel;     /* of the kept frames */
    double origin[3]; /* of their coordinates; x and y are from the volume's middle */
    double radius;    /* in their voxels */
};

static struct space space_of(const struct settings *wanted, const struct recipe *kept) {
    const double bin = (double)kept->settings.bin, field = (double)(wanted->size * wanted->bin);
    const bool masked = wanted->mask == MASK_CIRCLE;
    if (geometry_of(kept)->slices_are_rows)
        return (struct space){field,
                              bin,
                              wanted->rows,
                              bin,
                              {0, 0, ((double)kept->slices.first + 0.5) * bin - 0.5},
                              field / bin * (masked ? 0.5 : M_SQRT1_2)};
    return (struct space){(double)wanted->size,
                          bin / (double)wanted->bin,
                          kept->slices,
                          1,
                          {-wanted->volume_offset_x / kept->voxel_size_m,
                           -wanted->volume_offset_y / kept->voxel_size_m, (double)kept->slices.first},
                          kept->cone.reach * (1 + 1e-6)};
}

static double plan_plane(const struct live_options *options, const struct settings *wanted,
                         const struct recipe *kept, double *position, struct plane *plane) {
    enum { ACROSS, DOWN, NORMAL };
    static const double bases[][3][3] = {
        [PLANE_XY] = {{1, 0, 0}, {0, -1, 0}, {0, 0, 1}},
        [PLANE_XZ] = {{1, 0, 0}, {0, 0, 1}, {0, 1, 0}},
        [PLANE_YZ] = {{0, 1, 0}, {0, 0, 1}, {1, 0, 0}},
    };
    double axes[3][3];
    memcpy(axes, bases[options->plane], sizeof axes);
    for (int i = 0; i < 3; i++)
        turn_pair(&axes[DOWN][i], &axes[NORMAL][i], options->tilt_deg);
    for (int axis = ACROSS; axis <= NORMAL; axis++)
        turn_pair(&axes[axis][1], &axes[axis][0], options->turn_deg);

    const struct space space = space_of(wanted, kept);
    const double field = space.width, rows = (double)range_count(space.z),
                 middle_row = (double)(space.z.first + space.z.end - 1) / 2;
    const double height = options->tilt_deg != 0       ? fmax(field, rows)
                          : options->plane == PLANE_XY ? field
                                                       : rows;
    const double step = fit_picture(plane, field, height, space.least_step, options->max_size);
    const double zero = options->plane == PLANE_XY ? middle_row : 0;
    /* A whole row, so that the default slice is one that a job would make. */
    *position = isnan(options->position) ? floor(zero + 0.5) : options->position;
    for (int i = 0; i < 3; i++) {
        const double middle =
            (*position - zero) * axes[NORMAL][i] + (i == 2 ? middle_row : 0) - space.origin[i];
        const double to_corner = (plane->width - 1) * axes[ACROSS][i] + (plane->height - 1) * axes[DOWN][i];
        plane->corner[i] = (float)((middle - step * to_corner / 2) / space.voxel);
        plane->across[i] = (float)(step * axes[ACROSS][i] / space.voxel);
        plane->down[i] = (float)(step * axes[DOWN][i] / space.voxel);
    }
    plane->radius = (float)space.radius;
    return step;
}

bool live_plan(struct server *server, struct live_view *live, const struct scan *scan, struct order *order,
               struct error *error) {
    const double center = live->drawn.center;
    const int64_t configured = server->config.view_memory;
    const int64_t room_bytes =
        configured > 0 ? configured : server->workers[server->live_device].card.live_bytes;
    const struct live_options *options = &live->options;
    struct settings settings;
    struct recipe wanted;
    if (scan->shape.frames > MAX_JOB_FRAMES)
        return fail(error, STATUS_LIMIT, "a view takes a scan of at most %d frames", MAX_JOB_FRAMES);
    if (!live_settings(live, scan, &settings, error))
        return false;
    live_take_findings(server, scan, &settings);
    if (!make_recipe(&wanted, &settings, scan, center, error) ||
        !choose_set(server, live, &wanted, scan, room_bytes, error))
        return false;

    const struct recipe *kept = &live->frames.recipe;
    const double bin = (double)kept->settings.bin;
    const bool slices_are_rows = geometry_of(kept)->slices_are_rows;
    *order = (struct order){.kind = ORDER_PICTURE, .id = live->id, .recipe = *kept};
    scan_place_order(scan, order);
    order->picture = (struct picture_order){
        .frames_id = live->frames.id,
        .room_bytes = room_bytes,
        .most_sets = count_sets(server, live, scan) + SPARE_SETS,
        .frame_states = scan->stacks[STACK_PROJECTIONS]->states_offset,
        .is_projection = options->plane == PLANE_PROJECTION,
        .last_turn_only = options->span == SPAN_HALF_TURN,
        .axis_bin = kept->row.axis_bin + (wanted.settings.center - kept->settings.center) / bin,
        .scale = settings.unit == UNIT_PER_VOXEL && slices_are_rows ? (double)settings.bin / bin : 1,
    };
    struct plane *plane = &order->picture.plane;
    double position = 0;
    if (order->picture.is_projection && !slices_are_rows)
        wanted.settings.rows = recipe_rows_for(kept, kept->slices); /* the device has flats for no others */
    const double step = order->picture.is_projection
                            ? plan_projection(options, &wanted.settings, plane)
                            : plan_plane(options, &wanted.settings, kept, &position, plane);
    wanted.settings.bin = kept->settings.bin;
    json_decref(live->header);
    live->header = fields_to_json(live_option_fields, options);
    json_object_update_new(live->header,
                           json_pack("{ss sI sI sI ss si si ss sf sf sb so}", "type", "picture", "view",
                                     (json_int_t)live->id, "revision", (json_int_t)live->revision, "scan",
                                     (json_int_t)scan->id, "name", scan->name, "width", plane->width,
                                     "height", plane->height, "pixel_type", "float32", "position", position,
                                     "step", step, "center_is_provisional", live->drawn.center_is_provisional,
                                     "settings", fields_to_json(settings_table, &wanted.settings)));
    json_object_set_new(live->header, "left_out", list_left_out(live, scan));
    if (kept->path.has_poses)
        json_object_set_new(live->header, "poses", json_true());
    return true;
}
