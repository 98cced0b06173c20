/* The arrays of paused slabs. They stay where they are, at the top of the work space, unless the slab at hand
 * needs that room. Then they all go to the host's memory, until their next turns. */
#include <cassert>
#include <cstdlib>

#include "gpu/cuda/stages.cuh"

namespace {

constexpr int64_t COPY_STEP = 256 * MIB; /* between two reports of progress */

struct paused {
    const struct slab *slab; /* null in a free place */
    range arrays;            /* bytes of the work space */
    char *on_host;           /* null while they lie there */
} places[MAX_PAUSED_SLABS];

paused &place_of(const slab *slab) {
    int i = 0;
    while (places[i].slab != slab) {
        i++;
        assert(i < MAX_PAUSED_SLABS);
    }
    return places[i];
}

bool is_on_gpu(const paused &place) {
    return place.slab && !place.on_host;
}

bool copy(char *to, const char *from, int64_t bytes, cudaMemcpyKind kind, struct error *error) {
    for (int64_t done = 0; done < bytes; done += COPY_STEP) {
        TRY(cudaMemcpyAsync(to + done, from + done, min64(COPY_STEP, bytes - done), kind, gpu.compute));
        TRY(cudaStreamSynchronize(gpu.compute));
        report_progress();
    }
    return true;
}

bool move_all_to_host(struct error *error) {
    for (paused &place : places) {
        if (!is_on_gpu(place))
            continue;
        const int64_t bytes = range_count(place.arrays);
        place.on_host = (char *)malloc(bytes);
        if (!place.on_host)
            return fail(error, STATUS_NO_MEMORY, "the worker cannot get %s to set a paused slab aside",
                        bytes_text(bytes).text);
        /* Others' arrays are at stake, so a failure here must end the worker. */
        if (!copy(place.on_host, gpu.d_work + place.arrays.first, bytes, cudaMemcpyDeviceToHost, error))
            return fail(error, STATUS_DEVICE, "%s", error->text);
    }
    return true;
}

/* As high as they can lie among the paused ones. They begin below zero if there is no room. */
range find_room(int64_t bytes) {
    range room = {gpu.room.work_bytes - bytes, gpu.room.work_bytes};
    for (int round = 0; round < MAX_PAUSED_SLABS; round++)
        for (const paused &place : places)
            if (is_on_gpu(place) && place.arrays.first < room.end && room.first < place.arrays.end)
                room = {place.arrays.first - bytes, place.arrays.first};
    return room;
}

/* Whether the slab then goes just as it would with the work space to itself. */
bool settle_at(const slab &slab, range arrays) {
    gpu.arrays = arrays;
    gpu.work_end = arrays.first;
    for (const paused &place : places)
        if (is_on_gpu(place))
            gpu.work_end = min64(gpu.work_end, place.arrays.first);
    return room_suffices(gpu.room, slab, range_count(arrays), gpu.work_end);
}

} // namespace

bool place_arrays(const slab &slab, int64_t bytes, struct error *error) {
    if (settle_at(slab, find_room(bytes)))
        return true;
    if (!move_all_to_host(error))
        return false;
    settle_at(slab, find_room(bytes));
    return true;
}

bool fetch_arrays(slab &slab, struct error *error) {
    const paused &own = place_of(&slab);
    const int64_t bytes = range_count(own.arrays);
    /* Arrays that were placed below its own may have taken the room that its stages need. */
    const bool ok = (is_on_gpu(own) && settle_at(slab, own.arrays)) ||
                    ((own.on_host || move_all_to_host(error)) && place_arrays(slab, bytes, error) &&
                     copy(gpu.d_work + gpu.arrays.first, own.on_host, bytes, cudaMemcpyHostToDevice, error));
    cuda_forget(&slab);
    return ok;
}

bool cuda_pause(slab *slab, struct error *error) {
    TRY(cudaStreamSynchronize(gpu.compute));
    textures_destroy(&gpu.task->textures);
    place_of(nullptr) = {slab, gpu.arrays, nullptr};
    return true;
}

void cuda_forget(slab *slab) {
    paused &place = place_of(slab);
    free(place.on_host);
    place = {};
}
