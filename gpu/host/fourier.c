/* The Fourier method, and the Fourier projector's transpose, on the host's cores. A piece is a group of
 * slices, which lie across the vectors. */
#include <omp.h>
#include <string.h>

#include "gpu/filter.h"
#include "gpu/fourier/fft.h"
#include "gpu/host/filter.h"
#include "gpu/host/spectra.h"
#include "gpu/host/stages.h"

_Static_assert(sizeof(struct host_waves) == 2 * sizeof(struct points), "each half is an FFT's point");

static struct {
    /* A view's room in `samples` first holds its padded rows, and then its spoke. */
    struct scratch samples, columns, lines, tables;
    struct fft row_fft, grid_fft;
    struct spectrum spectrum;
    int64_t thread_points; /* of `lines` */
} host;

static void free_memory(void) {
    struct scratch *all[] = {&host.samples, &host.columns, &host.lines, &host.tables};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        scratch_free(all[i]);
    fft_free(&host.row_fft);
    fft_free(&host.grid_fft);
    free(host.spectrum.gains);
    host.spectrum.gains = NULL;
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    (void)slab;
    return (struct cut){min64(slices, GRIDDING_LANES), GRIDDING_LANES};
}

/* Whole tiles. */
static int64_t grid_columns(int side) {
    return side / 2 + GRIDDING_TILE;
}

host_window *host_fourier_window(void) {
    static host_window window;
    static bool is_made;
    for (size_t step = 0; !is_made && step < COUNT_OF(window); step++)
        for (int cell = 0; cell < GRIDDING_TILE; cell++)
            window[step][cell] =
                gridding_window((float)step / WINDOW_STEPS - GRIDDING_WIDTH * 0.5F - 0.5F - (float)cell);
    is_made = true;
    return &window;
}

/* Of the method, or of the projector's transpose. */
struct spectra {
    const struct slice_grid *grid;
    const struct row_layout *row;
    const struct views *views;
    int kernel;
    const float *gains; /* NULL for no filter */
};

static struct spectra spectra_of(const struct slab *slab) {
    return (struct spectra){&slab->recipe.grid, &slab->recipe.row, &slab->views, slab->kernel,
                            host.spectrum.gains};
}

static bool reserve(const struct spectra *job, struct error *error) {
    const int padded = job->row->padded, side = gridding_side(job->grid, padded);
    const int64_t each = sizeof(struct host_waves);
    host.thread_points = max64(padded, INT64_C(2) * GRIDDING_TILE * side);
    return scratch_reserve(&host.samples, each * job->views->count * (padded / 2 + 1), error) &&
           scratch_reserve(&host.columns, each * job->grid->height * grid_columns(side), error) &&
           scratch_reserve(&host.lines, each / 2 * host.thread_points * omp_get_max_threads(), error) &&
           scratch_reserve(&host.tables, sizeof(struct gridding_tables), error) &&
           ((fft_update(&host.row_fft, padded / 2) && fft_update(&host.grid_fft, side)) ||
            fail(error, STATUS_NO_MEMORY, "no memory for an FFT"));
}

static struct points *thread_lines(void) {
    return (struct points *)host.lines.memory + omp_get_thread_num() * host.thread_points;
}

/* Even columns are the real parts of a line, and odd ones the imaginary, so that no slice touches another. */
static void make_spoke(const struct spectra *job, const struct view *view, int slices, struct points *spoke) {
    const int padded = job->row->padded, length = padded / 2;
    const float *rows = (const float *)spoke;
    struct points *lines = thread_lines();
    for (int half = 0; half < 2; half++) {
        const float *row[FFT_LANES];
        for (int lane = 0; lane < FFT_LANES; lane++) /* lanes beyond the last slice repeat it */
            row[lane] = rows + min64(half * FFT_LANES + lane, slices - 1) * padded;
        for (int p = 0; p < padded; p += 2)
            lines[half * length + p / 2] =
                (struct points){{row[0][p], row[1][p], row[2][p], row[3][p]},
                                {row[0][p + 1], row[1][p + 1], row[2][p + 1], row[3][p + 1]}};
        fft_forward(&host.row_fft, lines + (ptrdiff_t)half * length);
    }
    const double turns = gridding_turns(job->grid, job->row, view);
    const double complex even_step = cexp(2 * M_PI * I * turns),
                         odd_step = cexp(2 * M_PI * I * (turns - 1.0 / padded));
    double complex even_turn = 0.5, odd_turn = 0.5;
    for (int k = 0; k <= length; k++, even_turn *= even_step, odd_turn *= odd_step) {
        const double gain = (job->gains ? job->gains[k] : 1.0F / (float)padded) * gridding_share(k, padded);
        const int place = host.row_fft.places[k < length ? k : 0],
                  mirror = host.row_fft.places[k > 0 ? length - k : 0];
        for (int half = 0; half < 2; half++) {
            const struct points a = lines[half * length + place], b = lines[half * length + mirror];
            const struct points even =
                points_times((struct points){a.re + b.re, a.im - b.im}, gain * even_turn);
            const struct points odd =
                points_times((struct points){a.im + b.im, b.re - a.re}, gain * odd_turn);
            spoke[2 * k + half] =
                (struct points){even.re + odd.re, (even.im + odd.im) * (view->cos < 0 ? -1.0F : 1.0F)};
        }
    }
}

static int64_t spoke_floats(const struct spectra *job) {
    return (int64_t)(job->row->padded + 2) * GRIDDING_LANES;
}

static void make_spokes(const struct spectra *job, int slices) {
#pragma omp parallel for schedule(dynamic, 4)
    for (int view = 0; view < job->views->count; view++) {
        make_spoke(job, &job->views->list[view], slices,
                   (struct points *)((float *)host.samples.memory + view * spoke_floats(job)));
        report_progress();
    }
}

static bool fill(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error) {
    (void)sinograms;
    const int padded = slab->recipe.row.padded, slices = (int)range_count(piece->slices);
    if (!spectrum_update(&host.spectrum, slab->recipe.settings.filter, padded, 0))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    const struct spectra job = spectra_of(slab);
    if (!reserve(&job, error))
        return false;
    for (int64_t i = 0; i < slices; i++)
        if (!host_filter(slab, piece->slices.first + i, (float *)host.samples.memory + i * padded,
                         spoke_floats(&job), error))
            return false;
    make_spokes(&job, slices);
    return true;
}

/* Gathers a column of tiles, transforms it along y, and keeps the slice's rows. */
static void make_columns(const struct spectra *job, const struct host_spokes *spokes, int x) {
    enum { LINES = 2 * GRIDDING_TILE };
    const int side = spokes->plan.side, height = job->grid->height;
    struct points *lines = thread_lines();
    for (int y = -side / 2; y < side / 2; y += GRIDDING_TILE) {
        alignas(64) struct points cells[GRIDDING_TILE][GRIDDING_TILE][2];
        host_kernels_of(job->kernel)->gather(spokes, x, y, (struct host_waves *)cells);
        host_kernel_done();
        for (int down = 0; down < GRIDDING_TILE; down++) {
            const int place = host.grid_fft.places[(y < 0 ? y + side : y) + down];
            for (int line = 0; line < LINES; line++)
                lines[line * side + place] = cells[line / 2][down][line % 2];
        }
    }
    for (int line = 0; line < LINES; line++)
        fft_inverse(&host.grid_fft, lines + (ptrdiff_t)line * side);
    for (int row = 0; row < height; row++) {
        struct points *out = (struct points *)host.columns.memory + 2 * (row * grid_columns(side) + x);
        for (int line = 0; line < LINES; line++)
            out[line] = lines[line * side + gridding_wrapped(row, height, side)];
    }
}

static void store_row(const struct slice_grid *grid, const struct gridding *plan, int row,
                      const floats *values, float scale, float *const *volumes, int slices) {
    const float of_row = scale * plan->undo[abs(row - grid->height / 2)];
    const double y = grid->y0 - row;
    for (int col = 0; col < grid->width; col++) {
        const double x = grid->x0 + col;
        const bool is_live = x * x + y * y <= grid->mask_radius * grid->mask_radius;
        const int from_middle = col - grid->width / 2;
        const floats voxels =
            values[(ptrdiff_t)2 * (from_middle < 0 ? from_middle + plan->side : from_middle)] *
            (of_row * plan->undo[abs(from_middle)]);
        for (int lane = 0; lane < slices; lane++)
            volumes[lane][(int64_t)row * grid->width + col] = is_live ? voxels[lane] : 0;
    }
}

/* Two rows are real, so they go through one transform: as its real part and its imaginary part. */
static void make_rows(const struct slice_grid *grid, const struct gridding *plan, int row, float scale,
                      float *const *volumes, int slices) {
    const int side = plan->side, both = row + 1 < grid->height;
    const struct points *first = (const struct points *)host.columns.memory + 2 * grid_columns(side) * row,
                        *second = first + 2 * grid_columns(side) * both;
    struct points *line = thread_lines();
    for (int half = 0; half * FFT_LANES < slices; half++, volumes += FFT_LANES) {
        for (int x = 0; x <= side / 2; x++) {
            const struct points a = first[2 * x + half], b = second[2 * x + half];
            line[host.grid_fft.places[x ? side - x : 0]] = (struct points){a.re + b.im, b.re - a.im};
            line[host.grid_fft.places[x]] = (struct points){a.re - b.im, b.re + a.im};
        }
        fft_inverse(&host.grid_fft, line);
        const int lanes = (int)min64(FFT_LANES, slices - half * FFT_LANES);
        for (int i = 0; i <= both; i++)
            store_row(grid, plan, row + i, (const floats *)line + i, scale, volumes, lanes);
    }
}

static void make_slices(const struct spectra *job, int slices, float scale, float *const *volumes) {
    const struct host_spokes spokes = {
        gridding_plan(job->grid, job->row->padded, job->views, host.tables.memory, host.tables.memory),
        host_fourier_window(), host.samples.memory};
#pragma omp parallel for schedule(dynamic)
    for (int x = 0; x <= spokes.plan.side / 2; x += GRIDDING_TILE)
        make_columns(job, &spokes, x);
#pragma omp parallel for schedule(dynamic, 4)
    for (int row = 0; row < job->grid->height; row += 2) {
        make_rows(job->grid, &spokes.plan, row, scale, volumes, slices);
        report_progress();
    }
}

static void backproject(const struct slab *slab, const struct piece *piece, float scale,
                        float *const *volumes) {
    const struct spectra job = spectra_of(slab);
    make_slices(&job, (int)range_count(piece->slices), scale, volumes);
}

bool host_spectra_transpose(const struct rays *rays, const float *projections, float *volumes,
                            struct error *error) {
    const struct row_layout row = gridding_row(rays);
    const struct spectra job = {&rays->grid, &row, rays->views, rays->kernel, NULL};
    if (!reserve(&job, error))
        return false;
    for (int64_t first = 0; first < rays->slices; first += GRIDDING_LANES) {
        const int slices = (int)min64(GRIDDING_LANES, rays->slices - first);
        float *each[GRIDDING_LANES];
        for (int i = 0; i < GRIDDING_LANES; i++)
            each[i] = i < slices ? volumes + (first + i) * rays->grid.width * rays->grid.height : NULL;
#pragma omp parallel for collapse(2)
        for (int view = 0; view < rays->view_count; view++)
            for (int64_t i = 0; i < slices; i++) {
                float *line = (float *)host.samples.memory + view * spoke_floats(&job) + i * row.padded;
                memcpy(line, projections + (first + i) * rays->row_step + view * rays->view_step,
                       4 * (size_t)row.columns);
                memset(line + row.columns, 0, 4 * (size_t)(row.padded - row.columns));
            }
        make_spokes(&job, slices);
        make_slices(&job, slices, 1, each);
    }
    return true;
}

const struct host_geometry host_fourier = {
    .cut = cut, .fill = fill, .backproject = backproject, .free = free_memory};
