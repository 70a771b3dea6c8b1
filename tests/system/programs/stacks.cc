// Obeys lines such as "sort 100": each command uses that many milliseconds of CPU time, in a place of its
// own.
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#if __has_attribute(noclone)
#define APART __attribute__((noinline, noclone))
#else
#define APART __attribute__((noinline))
#endif
// This keeps the call before it from becoming a jump.
#define STAY asm volatile("")

static long used_us() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin_inlined(long us) {
    for (long end = used_us() + us; used_us() < end;)
        for (volatile int i = 0; i < 20000; i = i + 1) { // the hot line
        }
}

namespace shop {
struct Cart {
    APART static void total(long us) {
        spin_inlined(us);
    }
};
} // namespace shop

static long amount_us;

APART static int compare(const void *, const void *) {
    shop::Cart::total(amount_us);
    return 0;
}

APART static void *sort(void *) {
    int pair[] = { 1, 2 };
    qsort(pair, 2, sizeof(*pair), compare);
    STAY;
    return nullptr;
}

APART static void on_signal(int) {
    shop::Cart::total(amount_us);
    STAY;
}

APART static void descend(int n_levels) {
    volatile char room[1024];
    room[0] = 0;
    n_levels ? descend(n_levels - 1) : shop::Cart::total(amount_us);
    room[0] = room[0] + 1;
}

APART static void keep_secret() {
    volatile char secret[32];
    for (size_t i = 0; i < sizeof(secret); i++)
        secret[i] = "terces"[5 - i % 6];
    shop::Cart::total(amount_us);
    STAY;
}

APART static void *short_lived(void *) {
    shop::Cart::total(500);
    STAY;
    return nullptr;
}

APART static void steady() {
    shop::Cart::total(250);
    STAY;
}

static void run_thread(void *(*start)(void *)) {
    pthread_t thread;
    pthread_create(&thread, nullptr, start, nullptr);
    pthread_join(thread, nullptr);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

APART static void *lock_forever(void *) {
    pthread_mutex_lock(&mutex);
    STAY;
    return nullptr;
}

// With alloca() the frame can be found only by its frame pointer. A stop by ptrace would make the wait
// return.
APART static void *poll_forever(void *size) {
    epoll_event *events = (epoll_event *)alloca((size_t)size);
    epoll_wait(epoll_create1(0), events, 1, -1);
    abort();
}

APART static void *poll_from_caller(void *) {
    poll_forever((void *)(1000 + amount_us));
    STAY;
    return nullptr;
}

APART static void *spin_forever(void *) {
    for (;;)
        shop::Cart::total(1000000);
}

static void start(void *(*function)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, nullptr, function, nullptr);
    pthread_setname_np(thread, name);
}

APART static void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(long), long))dlsym(plugin, "entry"))(shop::Cart::total, amount_us);
    dlclose(plugin);
}

int main() {
    signal(SIGUSR1, on_signal);
    pthread_mutex_lock(&mutex);
    char word[64];
    for (long ms; scanf("%63s %ld", word, &ms) == 2; puts("0"), fflush(stdout)) {
        amount_us = ms * 1000;
        if (!strcmp(word, "sort"))
            sort(nullptr);
        if (!strcmp(word, "thread"))
            run_thread(sort);
        if (!strcmp(word, "signal"))
            raise(SIGUSR1);
        if (!strcmp(word, "deep"))
            descend(60);
        if (!strcmp(word, "secret"))
            keep_secret();
        for (long i = 0; !strcmp(word, "churn") && i < 2 * ms; i++, steady())
            run_thread(short_lived);
        if (!strcmp(word, "hang")) {
            start(lock_forever, "locker-1");
            start(lock_forever, "locker-2");
            start(poll_from_caller, "poller");
        }
        if (!strcmp(word, "spin"))
            start(spin_forever, "spinner");
        if (word[0] == '.')
            use_plugin(word);
    }
}
