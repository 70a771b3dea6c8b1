/*
 * soak_load MODE COUNTS [PAUSE_MS]: emits events until its standard input closes. Each thread keeps its id
 * and the number of its events in the file COUNTS, which therefore stays true when the process is killed.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <traced.h>
#include <unistd.h>

#define MAX_THREADS 4096

typedef struct Count {
    volatile long tid, n_events;
} Count;

static Count *counts;
static int n_threads;
static _Thread_local Count *own;

#define EMIT(call) (call, own->n_events++)

static void claim_count(void) {
    own = &counts[n_threads++];
    own->tid = syscall(SYS_gettid);
}

static void scopes(const char *name, long n) {
    for (long i = 0; i < n; i++) {
        EMIT(traced_begin("soak", name));
        EMIT(traced_arg_int("index", i));
        EMIT(traced_end());
    }
}

static void quiet(void) {
    scopes("quiet", 1);
}

static void flood(void) {
    scopes("flood", 50000);
}

static void names(void) {
    static long number;
    for (int i = 0; i < 500; i++) {
        char name[64];
        snprintf(name, sizeof(name), "GET /users/%d/orders/%ld", getpid(), number++);
        scopes(name, 1);
        if (i % 10 == 0)
            EMIT(traced_counter_add("soak", name, 1));
        else if (i % 10 == 1)
            EMIT(traced_async_begin("soak", name, number));
    }
}

static void *brief_thread(void *unused) {
    claim_count();
    scopes("brief", 50);
    return unused;
}

static void churn(void) {
    pthread_t thread;
    if (n_threads < MAX_THREADS && pthread_create(&thread, NULL, brief_thread, NULL) == 0)
        pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*step)(void);
    } modes[] = {
        { "quiet", quiet }, { "flood", flood }, { "names", names }, { "churn", churn }, { "crash", abort }
    };
    int fd = argc > 2 ? open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0 || ftruncate(fd, MAX_THREADS * sizeof(Count)) < 0)
        return 1;
    counts = mmap(NULL, MAX_THREADS * sizeof(Count), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    claim_count();
    EMIT(traced_begin("soak", "main"));
    EMIT(traced_arg_string("mode", argv[1]));

    long pause_ms = argc > 3 ? strtol(argv[3], NULL, 10) : 10;
    while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, (int)pause_ms) == 0)
        for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
            if (strcmp(argv[1], modes[i].name) == 0)
                modes[i].step();
    EMIT(traced_end());
    return 0;
}
