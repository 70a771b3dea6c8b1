/*
 * light PROCESSES THREADS PERIOD_US: each thread emits a scope every period, or only one if that is 0.
 * Says "ready" when all have emitted one, and ends when its standard input does.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

static long period_us;
static int started[2];

static void *emit(void *unused) {
    for (int first = 1; first || period_us > 0; first = 0) {
        { TRACED_SCOPE("light"); }
        if (first && write(started[1], "", 1) != 1)
            exit(1);
        usleep(period_us);
    }
    pause();
    return unused;
}

int main(int argc, char **argv) {
    if (argc < 4 || pipe(started) < 0)
        return 2;
    long n_processes = strtol(argv[1], NULL, 10), n_threads = strtol(argv[2], NULL, 10);
    period_us = strtol(argv[3], NULL, 10);
    long own = 1;
    while (own < n_processes && fork() != 0)
        own++;

    for (long i = 0; i < n_threads; i++)
        pthread_create(&(pthread_t){ 0 }, NULL, emit, NULL);
    if (own == n_processes) {
        for (long i = 0; i < n_processes * n_threads; i++)
            if (read(started[0], &(char){ 0 }, 1) != 1)
                return 1;
        puts("ready");
        fflush(stdout);
    }
    getchar();
    while (wait(NULL) > 0) {
    }
    return 0;
}
