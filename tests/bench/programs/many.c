/*
 * many SCOPES NAMES THREADS PROCESSES: each thread of each process emits SCOPES scopes, taking the names in
 * turn. None ends before all have emitted theirs, so the daemon holds them all at once.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

static long n_scopes, n_names;
static char (*names)[32];
static pthread_barrier_t *all_done;

static void *emit(void *unused) {
    for (long i = 0, name = 0; i < n_scopes; i++, name = name + 1 < n_names ? name + 1 : 0) {
        traced_begin("bench", names[name]);
        traced_end();
    }
    pthread_barrier_wait(all_done);
    return unused;
}

static pthread_barrier_t *shared_barrier(long count) {
    pthread_barrier_t *barrier =
        mmap(NULL, sizeof(*barrier), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &shared, count);
    return barrier;
}

static void run_threads(long n_threads) {
    pthread_t *threads = calloc(n_threads, sizeof(*threads));
    for (long i = 1; i < n_threads; i++)
        if (pthread_create(&threads[i], NULL, emit, NULL) != 0)
            exit(1);
    emit(NULL);
    for (long i = 1; i < n_threads; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

int main(int argc, char **argv) {
    if (argc < 5)
        return 2;
    long n_threads = strtol(argv[3], NULL, 10), n_processes = strtol(argv[4], NULL, 10);
    n_scopes = strtol(argv[1], NULL, 10);
    n_names = strtol(argv[2], NULL, 10);
    all_done = shared_barrier(n_threads * n_processes);
    names = calloc(n_names, sizeof(*names));
    for (long i = 0; i < n_names; i++)
        snprintf(names[i], sizeof(*names), "step %ld", i);

    for (long i = 1; i < n_processes && fork() != 0; i++) {
    }
    run_threads(n_threads);
    while (wait(NULL) > 0) {
    }
    return 0;
}
