/* Spans that sleep, wait for a mutex and share a core. Prints each one's name and its thread's CPU time. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <traced.h>

#define MS 1000000L

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static atomic_bool done;

static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void burn(long ns) {
    for (long until = cpu_ns() + ns; cpu_ns() < until;) {
    }
}

static void *hold_and_hog(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&locked);
    usleep(200000);
    pthread_mutex_unlock(&mutex);
    while (!done) {
    }
    return unused;
}

static void sleep_a_while(void) {
    usleep(100000);
}

static void take_mutex(void) {
    pthread_mutex_lock(&mutex);
}

static void measure(const char *name, void (*wait)(void)) {
    long before = cpu_ns();
    traced_begin("test", name);
    if (wait)
        wait();
    burn(50 * MS);
    traced_end();
    printf("%s %ld\n", name, cpu_ns() - before);
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    TRACED_MARK("start");
    measure("sleep", sleep_a_while);

    pthread_t other;
    pthread_barrier_init(&locked, NULL, 2);
    pthread_create(&other, NULL, hold_and_hog, NULL);
    pthread_barrier_wait(&locked);
    measure("mutex", take_mutex);
    measure("hog", NULL);
    done = true;
    return pthread_join(other, NULL);
}
