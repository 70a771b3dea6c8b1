/*
 * The main program of every contestant: PROGRAM WORKLOAD COUNT THREADS
 *
 * It says "ready", waits for the end of its input, and has each thread emit COUNT events. Then it prints,
 * in nanoseconds, when that began and ended, the CPU time of those threads, and that of the whole process.
 *
 * The file that includes this defines what one event is: emit_scope(), emit_with_arguments(id, text),
 * emit_named(name) and emit_counter(value). It may define BEFORE(), to start its tracer; FLUSH(), for work
 * that the tracer still owes a thread; and AFTER(), which is not timed.
 */
#pragma once

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/programs/workload.h"

#define MAX_THREADS 2

typedef struct Job {
    const char *workload;
    long count;
    int64_t cpu_ns, end_ns;
    pthread_t thread;
} Job;

static void emit_all(const char *workload, long n) {
    const char *volatile text = "index.html";
    if (strcmp(workload, "floor") == 0)
        floor_reads(n);
    else if (strcmp(workload, "scopes") == 0)
        for (long i = 0; i < n; i++)
            emit_scope();
    else if (strcmp(workload, "arguments") == 0)
        for (long i = 0; i < n; i++)
            emit_with_arguments(i, text);
    else if (strcmp(workload, "names") == 0)
        for (long i = 0; i < n; i++)
            emit_named(names[i % 16]);
    else if (strcmp(workload, "counters") == 0)
        for (long i = 0; i < n; i++)
            emit_counter(i);
    else
        exit(2);
}

static void *run_job(void *data) {
    Job *job = (Job *)data;
    int64_t before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    emit_all(job->workload, job->count);
    job->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before;
    job->end_ns = monotonic_ns();
#ifdef FLUSH
    FLUSH();
#endif
    return NULL;
}

static void run_jobs(const char *workload, long count, long n_threads) {
    Job jobs[MAX_THREADS];
    int64_t process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), begin_ns = monotonic_ns();
    int64_t threads_ns = 0, end_ns = 0;
    for (long i = 0; i < n_threads; i++) {
        jobs[i].workload = workload;
        jobs[i].count = count;
        if (pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]) != 0)
            exit(1);
    }
    for (long i = 0; i < n_threads; i++) {
        pthread_join(jobs[i].thread, NULL);
        threads_ns += jobs[i].cpu_ns;
        end_ns = jobs[i].end_ns > end_ns ? jobs[i].end_ns : end_ns;
    }
    process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns;
    printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", begin_ns, end_ns, threads_ns, process_ns);
}

int main(int argc, char **argv) {
    long n_threads = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (n_threads < 1 || n_threads > MAX_THREADS)
        return 2;
#ifdef BEFORE
    BEFORE();
#endif
    puts("ready");
    fflush(stdout);
    getchar();
    run_jobs(argv[1], strtol(argv[2], NULL, 10), n_threads);
#ifdef AFTER
    AFTER();
#endif
    return 0;
}
