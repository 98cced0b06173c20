/* Joseph's projector and its transpose, where slices are rows. */
#include "gpu/host/stages.h"

static struct scratch padded;

void host_joseph_free(void) {
    scratch_free(&padded);
}

/* Copies `count` lines of `length` values to where they have zeros on either side. */
static void pad_lines(const float *values, int count, int64_t line_step, int length, int64_t step,
                      float *out) {
    const int64_t pitch = length + 2 * HOST_MARGIN;
#pragma omp parallel for
    for (int line = 0; line < count; line++)
        for (int64_t i = -HOST_MARGIN; i < length + HOST_MARGIN; i++)
            out[line * pitch + i] = i >= 0 && i < length ? values[line * line_step + i * step] : 0;
}

bool host_joseph_project(const struct rays *rays, const float *volumes, float *projections,
                         struct error *error) {
    const int width = rays->grid.width, height = rays->grid.height;
    const int64_t pitches[] = {width + 2 * HOST_MARGIN, height + 2 * HOST_MARGIN};
    if (!scratch_reserve(&padded, 4 * (pitches[0] * height + pitches[1] * width), error))
        return false;
    float *rows = (float *)padded.memory + HOST_MARGIN, *columns = rows + pitches[0] * height;
    for (int64_t i = 0; i < rays->slices; i++) {
        pad_lines(volumes + i * width * height, height, width, width, 1, rows);
        pad_lines(volumes + i * width * height, width, 1, height, width, columns);
        struct host_slice slice = {rays, {rows, columns}, {pitches[0], pitches[1]}, NULL};
        slice.sinogram = projections + i * rays->row_step;
#pragma omp parallel for collapse(2) schedule(dynamic)
        for (int view = 0; view < rays->view_count; view += PROJECT_VIEWS)
            for (int column = 0; column < rays->columns; column += PROJECT_COLUMNS) {
                host_kernels_of(rays->kernel)->project(&slice, view, column);
                host_kernel_done();
            }
    }
    return true;
}

bool host_joseph_transpose(const struct rays *rays, const float *projections, float *volumes,
                           struct error *error) {
    const int64_t pitch = rays->columns + 2 * HOST_MARGIN;
    if (!scratch_reserve(&padded, 4 * pitch * rays->view_count, error))
        return false;
    float *lines = (float *)padded.memory + HOST_MARGIN;
    for (int64_t i = 0; i < rays->slices; i++) {
        pad_lines(projections + i * rays->row_step, rays->view_count, rays->view_step, rays->columns, 1,
                  lines);
#pragma omp parallel for collapse(2) schedule(dynamic)
        for (int row = 0; row < rays->grid.height; row += HOST_BLOCK)
            for (int col = 0; col < rays->grid.width; col += HOST_BLOCK) {
                host_kernels_of(rays->kernel)
                    ->transpose(rays, lines, volumes + i * rays->grid.width * rays->grid.height, col, row);
                host_kernel_done();
            }
    }
    return true;
}
