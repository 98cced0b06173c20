/* What a kind of device provides, besides its stages. Each worker program links one implementation: host/,
 * cuda/ or opencl/. A process has one device, and calls it from one thread.
 *
 * An error with STATUS_DEVICE means that the device is lost and the process must end.
 * Any other error fails only the job at hand. */
#pragma once

#include "gpu/stages.h"

#define MAX_DEVICE_DEPTH 3
#define MAX_PAUSED_SLABS 8
#define MAX_KERNELS 16
#define ALL_INTERPOLATIONS 7U
#define BY_SPECTRA (1U << INTERPOLATION_BAND_LIMITED)
#define ONLY_LINEAR (1U << INTERPOLATION_LINEAR)

struct device_config {
    int index;
    int threads;          /* for work on the host's cores */
    int64_t memory_bytes; /* of the device's own to use; -1 to let it choose */
};

struct device_info {
    char model[128];
    char pci_address[32]; /* empty if it is not known */
    int64_t memory_bytes;
    int depth;         /* how many slabs it works on at once */
    int trial_columns; /* a slice width at which timing a kernel is both brief and telling */
};

/* A back-projector. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there are only a handful
struct kernel_info {
    const char *name;
    const char *missing;     /* why this device cannot run it, or NULL */
    bool single;             /* whether it meets precision=single */
    unsigned interpolations; /* a bit for each that it offers */
    double tolerance;        /* its error against float64, on zero-mean noise */
    int step, most;          /* it makes slices in multiples of step, and is best with `most` */
    bool outclassed;         /* another is always better, so it runs only when asked for by name */
    unsigned geometries;     /* a bit for each that it takes */
    double cost; /* for a geometry that heat-up does not time: its time, over that of the fastest kernel */
};

/* Prints a line "INDEX UUID" for each device of this kind. */
bool device_list(FILE *out, struct error *error);
bool device_open(const struct device_config *config, struct device_info *info, struct error *error);
void device_close(void);

int device_kernels(const struct kernel_info **kernels);
/* How many slices of a slab without arrays fit the device's memory: perhaps none. */
int64_t device_slab_limit(const struct recipe *recipe, int kernel);

/* Provided by the program. A device calls it, from any thread, as a long computation gets on. */
void report_progress(void);
