/*
 * crowd THREADS: for each line "scopes N" or "mixed N" on standard input, every thread does that much work at
 * once, and then the program answers with a line. "mixed" meets new names and uses most kinds of event, and
 * each of its rounds ends with a thread that comes and goes.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <traced.h>

static pthread_barrier_t barrier;
static char workload[16];
static long count;

static void emit_mixed(long i) {
    char name[32];
    snprintf(name, sizeof(name), "name%ld", i / 100);
    TRACED_SCOPE("outer");
    TRACED_ARG("index", i);
    traced_begin("crowd", name);
    TRACED_COUNTER_ADD("rounds", 1);
    traced_end();
    TRACED_MARK("mark");
}

static void *visit(void *unused) {
    TRACED_SCOPE("visit");
    return unused;
}

static void *work(void *unused) {
    for (;; pthread_barrier_wait(&barrier)) {
        pthread_barrier_wait(&barrier);
        if (strcmp(workload, "mixed") != 0) {
            for (long i = 0; i < count; i++) {
                TRACED_SCOPE("outer");
            }
            continue;
        }
        for (long i = 0; i < count; i++)
            emit_mixed(i);
        pthread_t visitor;
        if (pthread_create(&visitor, NULL, visit, NULL) == 0)
            pthread_join(visitor, NULL);
    }
    return unused;
}

int main(int argc, char **argv) {
    long n_threads = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    pthread_barrier_init(&barrier, NULL, n_threads + 1);
    pthread_t thread;
    for (long i = 0; i < n_threads; i++)
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            return 1;

    for (char line[64], number[32]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        if (sscanf(line, "%15s %31s", workload, number) != 2)
            return 2;
        count = strtol(number, NULL, 10);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        puts("done");
    }
    return 0;
}
