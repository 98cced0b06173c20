#include "gpu/methods/call.h"

#include "proto/plan/projector.h"

/* Some slices of a call, and where their volume and their projections lie in the client's arrays. */
struct share {
    struct rays rays;
    int64_t first[2];
    struct runs runs[2];
};
enum { VOLUME, PROJECTIONS };

/* Slices are counted on through a batch. A batch of single slices goes as one volume. */
static struct share share_of(struct slab *slab, struct range slices) {
    const struct recipe *recipe = &slab->recipe;
    const struct scan_shape *scan = &recipe->scan;
    const bool is_whole = recipe->domain.is_whole;
    const int64_t each = is_whole ? 1 : scan->rows, item = slices.first / each, row = slices.first % each;
    struct share share = {is_whole ? rays_of(slab, recipe->slices, (struct range){0, scan->rows})
                                   : rays_of(slab, slices, slices),
                          .first = {item * projector_voxels(recipe) + row * recipe_slice_voxels(recipe),
                                    item * projector_pixels(recipe) + row * scan->columns}};
    struct rays *rays = &share.rays;
    const int64_t pixels = rays->rows * rays->row_step;
    share.runs[VOLUME] = (struct runs){1, rays_voxels(rays), rays_voxels(rays)};
    share.runs[PROJECTIONS] = (struct runs){1, pixels, pixels};
    if (scan->rows > 1) {
        rays->row_step = scan->columns;
        rays->view_step = scan->rows * scan->columns;
        share.runs[PROJECTIONS] = (struct runs){scan->frames, rays->rows * scan->columns, rays->view_step};
    }
    return share;
}

static bool apply(const struct rays *rays, bool adjoint, const float *in, struct runs runs, float *out,
                  struct error *error) {
    bool is_finite;
    if (!device_stages.is_finite(in, runs, &is_finite, error))
        return false;
    if (!is_finite)
        return fail(error, STATUS_INVALID,
                    adjoint ? "the projections hold a value that is not finite"
                            : "the volume holds a value that is not finite");
    return (adjoint ? device_stages.transpose : device_stages.project)(rays, in, out, error);
}

static struct runs in_bytes(struct runs runs) {
    return (struct runs){runs.count, 4 * runs.length, 4 * runs.step};
}

/* Through arrays of the device's own, in which the runs touch. */
static bool apply_to_copies(struct share share, bool adjoint, const float *in, float *out, float *arrays,
                            struct error *error) {
    const struct runs from = share.runs[adjoint], to = share.runs[!adjoint];
    float *result = arrays + from.count * from.length;
    if (share.runs[PROJECTIONS].count > 1)
        share.rays.view_step = share.runs[PROJECTIONS].length;
    return device_stages.copy(arrays, 4 * from.length, in, in_bytes(from), error) &&
           apply(&share.rays, adjoint, arrays, (struct runs){from.count, from.length, from.length}, result,
                 error) &&
           device_stages.copy(out, 4 * to.step, result,
                              in_bytes((struct runs){to.count, to.length, to.length}), error);
}

/* How many of the slab's slices fit the device at once, as copies. */
static bool count_fitting(const struct slab *slab, int64_t *slices, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    for (int room = ROOM_SHARED; room <= ROOM_ALL; room++)
        for (*slices = range_count(slab->slices); *slices > 0; --*slices)
            if (4 * method_floats(recipe, *slices) <=
                device_stages.array_room(recipe, slab->kernel, range_count(slab->slices), room))
                return true;
    return fail(error, STATUS_NO_MEMORY,
                "the volume and its projections need %s, but the device has %s for them: raise gpu_memory, "
                "or give arrays that are on the GPU",
                bytes_text(4 * method_floats(recipe, 1)).text,
                bytes_text(device_stages.array_room(recipe, slab->kernel, 1, ROOM_ALL)).text);
}

bool call_carry_out(struct slab *slab, const struct call_order *call, const float *in, float *out,
                    struct error *error) {
    const bool copies = device_stages.pin && !call->is_on_gpu, adjoint = call->adjoint;
    int64_t step = range_count(slab->slices);
    float *arrays = NULL;
    slab_take_all_views(slab, (int)slab->recipe.scan.frames);
    if ((copies && !count_fitting(slab, &step, error)) ||
        !device_stages.begin(slab, copies ? method_floats(&slab->recipe, step) : 0, &arrays, error))
        return false;
    for (int64_t first = slab->slices.first; first < slab->slices.end; first += step) {
        const struct share share =
            share_of(slab, (struct range){first, min64(first + step, slab->slices.end)});
        const float *own_in = in + share.first[adjoint];
        float *own_out = out + share.first[!adjoint];
        if (!(copies ? apply_to_copies(share, adjoint, own_in, own_out, arrays, error)
                     : apply(&share.rays, adjoint, own_in, share.runs[adjoint], own_out, error)))
            return run_abandon(error);
    }
    return true;
}
