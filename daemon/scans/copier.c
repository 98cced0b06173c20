#include "daemon/scans/copier.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void *copy_until_stopped(void *argument) {
    struct copier *copier = argument;
    pthread_mutex_lock(&copier->mutex);
    while (copier->unstarted || !copier->stopping) {
        struct copy *copy = copier->unstarted;
        if (!copy) {
            pthread_cond_wait(&copier->has_work, &copier->mutex);
            continue;
        }
        copier->unstarted = copy->next;
        pthread_mutex_unlock(&copier->mutex);
        if (copy->work)
            copy->work(copy);
        else
            stack_copy(copy->stack, &copy->block, copy->pixels, copy->pixel_type, copy->order,
                       copy->row_bytes);
        pthread_mutex_lock(&copier->mutex);
        copy->done = true;
        if (copy == copier->first)
            eventfd_write(copier->finished_fd, 1);
    }
    pthread_mutex_unlock(&copier->mutex);
    return NULL;
}

bool copier_start(struct copier *copier, int threads, struct error *error) {
    *copier = (struct copier){.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .has_work = PTHREAD_COND_INITIALIZER,
                              .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    for (; copier->thread_count < threads; copier->thread_count++)
        if (copier->finished_fd < 0 ||
            pthread_create(&copier->threads[copier->thread_count], NULL, copy_until_stopped, copier) != 0)
            return fail(error, STATUS_SYSTEM, "cannot start the copy threads");
    return true;
}

void copier_stop(struct copier *copier) {
    pthread_mutex_lock(&copier->mutex);
    copier->stopping = true;
    pthread_cond_broadcast(&copier->has_work);
    pthread_mutex_unlock(&copier->mutex);
    while (copier->thread_count > 0)
        pthread_join(copier->threads[--copier->thread_count], NULL);
    close(copier->finished_fd);
    copier->finished_fd = -1;
}

void copier_submit(struct copier *copier, struct copy *copy) {
    copy->next = NULL;
    pthread_mutex_lock(&copier->mutex);
    *(copier->first ? &copier->last->next : &copier->first) = copy;
    copier->last = copy;
    if (!copier->unstarted)
        copier->unstarted = copy;
    pthread_cond_signal(&copier->has_work);
    pthread_mutex_unlock(&copier->mutex);
}

struct copy *copier_collect(struct copier *copier) {
    eventfd_t ignored;
    pthread_mutex_lock(&copier->mutex);
    struct copy *finished = copier->first, **end = &finished;
    while (*end && (*end)->done)
        end = &(*end)->next;
    copier->first = *end;
    *end = NULL;
    if (finished)
        eventfd_read(copier->finished_fd, &ignored);
    pthread_mutex_unlock(&copier->mutex);
    return finished;
}
