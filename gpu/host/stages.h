/* The stages on either side of back-projection, on the host's cores. */
#ifndef GPU_HOST_STAGES_H
#define GPU_HOST_STAGES_H

#include "gpu/slab.h"

/* Memory that only grows, so that the steady state allocates nothing. It starts zeroed. */
struct scratch {
    void *memory;
    int64_t bytes;
};
bool scratch_reserve(struct scratch *scratch, int64_t bytes, struct error *error);
void scratch_free(struct scratch *scratch);

/* Corrects, weighs, pads and filters every view of one slice. View v's bins go to out + v * pitch.
 * Counts the slice's repaired pixels in the slab. Ask for a slab's slices in rising order: phase retrieval
 * does several at once. */
bool host_filter(struct slab *slab, int64_t slice, float *out, int64_t pitch, struct error *error);
void host_filter_free(void);

/* Writes a float32 slice as the recipe's output type. */
void host_convert(const struct recipe *recipe, const float *voxels, void *out);

#endif
