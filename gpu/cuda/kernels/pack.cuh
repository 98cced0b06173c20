/* From the filter's lines to the layout that a back-projector reads. */
#pragma once

#include "gpu/cuda/common.cuh"

/* Stores `count` lines, numbered as in filter.cu, into slab.filtered. */
void pack_launch(const gpu_slab &slab, filtered_format format, int first_line, int count,
                 const float2 *d_lines, cudaStream_t stream);
/* Stores sinograms, [slice][view][column], as they are but for half_scale. */
void pack_unfiltered_launch(const gpu_slab &slab, filtered_format format, const float *d_sinograms,
                            cudaStream_t stream);

/* As pack_launch, from lines that are still spectra. It also applies the filter, if the slab has gains. */
void pack_spokes_launch(const gpu_slab &slab, filtered_format format, int first_line, int count,
                        const float2 *d_lines, cudaStream_t stream);
