/* The Fourier projector on the host's cores: the steps of fourier.c, transposed and in the other order. Four
 * slices lie across the vectors. */
#include "gpu/host/spectra.h"

#include <omp.h>
#include <string.h>

#include "gpu/host/stages.h"

static struct {
    struct scratch columns, cells, lines, tables;
    struct fft row_fft, grid_fft;
} host;

struct group {
    const struct rays *rays;
    struct row_layout row;
    struct gridding plan;
    host_window *window;
    int slices;
    const float *volumes;
    float *projections;
};

void host_spectra_free(void) {
    struct scratch *all[] = {&host.columns, &host.cells, &host.lines, &host.tables};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        scratch_free(all[i]);
    fft_free(&host.row_fft);
    fft_free(&host.grid_fft);
}

static struct points *thread_line(const struct group *job) {
    return (struct points *)host.lines.memory + omp_get_thread_num() * max64(job->plan.side, job->row.padded);
}

/* x and y count from the spectrum's middle. */
static struct points *cell_at(int side, int x, int y) {
    return (struct points *)host.cells.memory + (int64_t)(x + GRIDDING_RIM) * (side + 2 * GRIDDING_RIM) + y +
           side / 2 + GRIDDING_RIM;
}

/* Two rows go through one transform, and are taken apart into `columns`, as [x][row]. */
static void transform_rows(const struct group *job, int row) {
    const struct slice_grid *grid = &job->rays->grid;
    const int side = job->plan.side, both = row + 1 < grid->height;
    struct points *line = thread_line(job);
    memset(line, 0, (size_t)side * sizeof *line);
    for (int i = 0; i <= both; i++)
        for (int col = 0; col < grid->width; col++) {
            const float undo =
                job->plan.undo[abs(row + i - grid->height / 2)] * job->plan.undo[abs(col - grid->width / 2)];
            floats *out = (floats *)&line[gridding_wrapped(col, grid->width, side)] + i;
            for (int lane = 0; lane < job->slices; lane++)
                (*out)[lane] =
                    undo * job->volumes[((int64_t)lane * grid->height + row + i) * grid->width + col];
        }
    fft_forward(&host.grid_fft, line);
    for (int x = 0; x <= side / 2; x++) {
        const struct points a = line[host.grid_fft.places[x]],
                            b = line[host.grid_fft.places[x ? side - x : 0]];
        struct points *out = (struct points *)host.columns.memory + (int64_t)x * grid->height + row;
        out[0] = (struct points){(a.re + b.re) / 2, (a.im - b.im) / 2};
        if (both)
            out[1] = (struct points){(a.im + b.im) / 2, (b.re - a.re) / 2};
    }
}

static void transform_column(const struct group *job, int x) {
    const int side = job->plan.side, height = job->rays->grid.height;
    const struct points *column =
        (struct points *)host.columns.memory + (int64_t)gridding_kept_cell(x, 0, side).x * height;
    struct points *line = thread_line(job);
    memset(line, 0, (size_t)side * sizeof *line);
    for (int row = 0; row < height; row++)
        line[gridding_wrapped(row, height, side)] = column[row];
    fft_forward(&host.grid_fft, line);
    for (int y = -side / 2 - GRIDDING_RIM; y < side / 2 + GRIDDING_RIM; y++) {
        const struct kept_cell kept = gridding_kept_cell(x, y, side);
        const struct points value = line[host.grid_fft.places[kept.y]];
        *cell_at(side, x, y) = (struct points){value.re, kept.sign * value.im};
    }
}

/* Returns the first cell that a sample at `place` takes. */
static int weigh(const struct group *job, double place, float weights[GRIDDING_WIDTH]) {
    const double nearest = floor(place + 0.5), steps = (place - nearest + 1) * WINDOW_STEPS;
    const int step = (int)steps;
    const float part = (float)(steps - step);
    for (int i = 0; i < GRIDDING_WIDTH; i++) {
        const int at = step + (GRIDDING_WIDTH - 1 - i) * WINDOW_STEPS;
        weights[i] = (*job->window)[at][0] + part * ((*job->window)[at + 1][0] - (*job->window)[at][0]);
    }
    return (int)nearest - GRIDDING_WIDTH / 2;
}

static struct points sample_at(const struct group *job, double x, double y) {
    float across[GRIDDING_WIDTH], down[GRIDDING_WIDTH];
    const int left = weigh(job, x, across), top = weigh(job, y, down);
    struct points sum = {0};
    for (int i = 0; i < GRIDDING_WIDTH; i++) {
        const struct points *cells = cell_at(job->plan.side, left + i, top);
        struct points own = {0};
        for (int k = 0; k < GRIDDING_WIDTH; k++)
            own = (struct points){own.re + down[k] * cells[k].re, own.im + down[k] * cells[k].im};
        sum = (struct points){sum.re + across[i] * own.re, sum.im + across[i] * own.im};
    }
    return sum;
}

/* Half of the spectrum gives the line as a real part. */
static void make_view(const struct group *job, int index) {
    const struct rays *rays = job->rays;
    const struct view *view = &rays->views->list[index];
    const int padded = job->row.padded;
    const struct spoke spoke = gridding_spoke(view, index, job->plan.side, padded);
    const double complex step = cexp(-2 * M_PI * I * gridding_turns(&rays->grid, &job->row, view));
    double complex turn = 2.0 / padded;
    struct points *line = thread_line(job);
    memset(line, 0, (size_t)padded * sizeof *line);
    for (int k = 0; k <= padded / 2; k++, turn *= step) {
        const struct points sample = sample_at(job, k * spoke.x, k * spoke.y);
        line[host.row_fft.places[k]] =
            points_times((struct points){sample.re, view->cos < 0 ? -sample.im : sample.im},
                         turn * gridding_share(k, padded));
    }
    fft_inverse(&host.row_fft, line);
    for (int lane = 0; lane < job->slices; lane++)
        for (int k = 0; k < rays->columns; k++)
            job->projections[lane * rays->row_step + index * rays->view_step + k] = line[k].re[lane];
    report_progress();
}

bool host_spectra_project(const struct rays *rays, const float *volumes, float *projections,
                          struct error *error) {
    struct group job = {rays, gridding_row(rays), .window = host_fourier_window()};
    const int side = gridding_side(&rays->grid, job.row.padded);
    const int64_t each = sizeof(struct points);
    if (!scratch_reserve(&host.columns, each * (side / 2 + 1) * rays->grid.height, error) ||
        !scratch_reserve(&host.cells, each * (side / 2 + 2 * GRIDDING_RIM) * (side + 2 * GRIDDING_RIM),
                         error) ||
        !scratch_reserve(&host.lines, each * max64(side, job.row.padded) * omp_get_max_threads(), error) ||
        !scratch_reserve(&host.tables, sizeof(struct gridding_tables), error))
        return false;
    if (!fft_update(&host.row_fft, job.row.padded) || !fft_update(&host.grid_fft, side))
        return fail(error, STATUS_NO_MEMORY, "no memory for an FFT");
    job.plan =
        gridding_plan(&rays->grid, job.row.padded, rays->views, host.tables.memory, host.tables.memory);
    for (int64_t first = 0; first < rays->slices; first += FFT_LANES) {
        job.slices = (int)min64(FFT_LANES, rays->slices - first);
        job.volumes = volumes + first * rays->grid.width * rays->grid.height;
        job.projections = projections + first * rays->row_step;
#pragma omp parallel for
        for (int row = 0; row < rays->grid.height; row += 2)
            transform_rows(&job, row);
#pragma omp parallel for
        for (int x = -GRIDDING_RIM; x < side / 2 + GRIDDING_RIM; x++)
            transform_column(&job, x);
#pragma omp parallel for schedule(dynamic, 4)
        for (int view = 0; view < rays->view_count; view++)
            make_view(&job, view);
    }
    return true;
}
