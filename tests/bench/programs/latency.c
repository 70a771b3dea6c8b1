/*
 * Times single events, and prints nanoseconds.
 *   latency process   the process's first event
 *   latency threads   the median first event of new threads that all stay alive
 *   latency tail      how far the 99.99th percentile of a prepared thread's scope lies above the bare loop's
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <traced.h>
#include <unistd.h>

#include "ipc/clock.h"

#define N_THREADS 201
#define N_SAMPLES 2000000

static int64_t samples[2][N_SAMPLES];
static sem_t measured;

static int compare(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t quantile(int64_t *values, size_t n, double share) {
    qsort(values, n, sizeof(*values), compare);
    return values[(size_t)((double)n * share)];
}

static int64_t time_scope(void) {
    int64_t start = monotonic_ns();
    { TRACED_SCOPE("scope"); }
    return monotonic_ns() - start;
}

static void *time_first_event(void *sample) {
    *(int64_t *)sample = time_scope();
    sem_post(&measured);
    pause();
    return NULL;
}

static int64_t new_threads(void) {
    time_scope();
    sem_init(&measured, 0, 0);
    for (int i = 0; i < N_THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, time_first_event, &samples[0][i]);
        sem_wait(&measured);
    }
    return quantile(samples[0], N_THREADS, 0.5);
}

static int64_t tail(void) {
    memset(samples, 1, sizeof(samples));
    if (traced_thread_prepare() != 0)
        exit(1);
    for (int i = 0; i < N_SAMPLES; i++) {
        int64_t start = monotonic_ns();
        samples[0][i] = monotonic_ns() - start;
        samples[1][i] = time_scope();
    }
    return quantile(samples[1], N_SAMPLES, 0.9999) - quantile(samples[0], N_SAMPLES, 0.9999);
}

int main(int argc, char **argv) {
    monotonic_ns();
    const char *what = argc > 1 ? argv[1] : "";
    printf("%ld\n", strcmp(what, "tail") == 0      ? tail()
                    : strcmp(what, "threads") == 0 ? new_threads()
                                                   : time_scope());
    return 0;
}
