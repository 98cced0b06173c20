#include "client/feed/mean.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proto/plan/flats.h"

#define LOCKS 32

/* Each row begins a stretch of its own. */
struct mean {
    int64_t rows, columns, row_stretches;
    float zinger_ratio;
    pthread_mutex_t locks[LOCKS];
    struct flat_sums sums[];
};

struct mean *mean_new(const struct frame_shape *shape, float zinger_ratio) {
    const int64_t row_stretches = divide_up(shape->columns, FLATS_STRETCH);
    struct mean *mean = calloc(1, sizeof *mean + (size_t)(shape->rows * row_stretches) * sizeof *mean->sums);
    if (!mean)
        return NULL;
    *mean = (struct mean){.rows = shape->rows,
                          .columns = shape->columns,
                          .row_stretches = row_stretches,
                          .zinger_ratio = zinger_ratio};
    for (int i = 0; i < LOCKS; i++)
        pthread_mutex_init(&mean->locks[i], NULL);
    return mean;
}

void mean_free(struct mean *mean) {
    for (int i = 0; mean && i < LOCKS; i++)
        pthread_mutex_destroy(&mean->locks[i]);
    free(mean);
}

void mean_add(struct mean *mean, const uint8_t *pixels, int type, double no_data) {
    for (int64_t row = 0; row < mean->rows; row++) {
        pthread_mutex_t *lock = &mean->locks[row * LOCKS / mean->rows];
        pthread_mutex_lock(lock);
        flats_add(mean->sums + row * mean->row_stretches, pixels + row * mean->columns * pixel_bytes(type),
                  type, mean->columns, (float)no_data);
        pthread_mutex_unlock(lock);
    }
}

void mean_clear(struct mean *mean) {
    memset(mean->sums, 0, (size_t)(mean->rows * mean->row_stretches) * sizeof *mean->sums);
}

void mean_read(struct mean *mean, struct range rows, float *out) {
    for (int64_t row = rows.first; row < rows.end; row++, out += mean->columns) {
        pthread_mutex_t *lock = &mean->locks[row * LOCKS / mean->rows];
        pthread_mutex_lock(lock);
        flats_mean(mean->sums + row * mean->row_stretches, mean->columns, mean->zinger_ratio, out);
        pthread_mutex_unlock(lock);
    }
}
