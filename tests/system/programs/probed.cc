// A target for probes. It runs one command a line, "NAME COUNT", and answers each with a number.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <traced.h>

#if __has_attribute(noipa)
#define PROBED extern "C" __attribute__((noipa))
#else
#define PROBED extern "C" __attribute__((noinline))
#endif

static volatile long sink;

PROBED int probed_add(int left, unsigned char right) {
    return left + right;
}

PROBED long probed_recurse(long n) {
    return n > 1 ? (sink = probed_recurse(n - 1), sink + 1) : 1;
}

PROBED int probed_tail(int n) {
    return probed_add(n, 1);
}

PROBED int probed_pointer(int (*function)(int), int n) {
    return function(n);
}

PROBED int probed_throw(int n) {
    if (n % 2)
        throw n;
    return 0;
}

PROBED int probed_catch(int n) {
    try {
        return probed_throw(n);
    } catch (int) {
        return 1;
    }
}

#ifdef __x86_64__
// The kernel probes no instruction with a lock prefix.
asm(".type unfit_lock, @function\nunfit_lock: lock incl (%rdi)\nret\n.size unfit_lock, . - unfit_lock");
#endif

PROBED void burn_inner(long n) {
    for (volatile long i = 0; i < n; i = i + 1) {
    }
}

PROBED void burn_outer(long n) {
    burn_inner(n);
    sink = n;
}

static void *add_many(void *count) {
    for (long i = 0; i < (long)count; i++)
        probed_add(-5, 2);
    return count;
}

static long in_thread_and_child(long count) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, add_many, (void *)count) != 0 || pthread_join(thread, NULL) != 0)
        return -1;
    int status = 0;
#ifndef WITHOUT_FORK
    if (fork() == 0)
        _exit(add_many((void *)count) == NULL);
    if (wait(&status) < 0)
        return -1;
#endif
    return status;
}

static void *start_again(void *) {
    execl("./target", "target", "answer", nullptr);
    _exit(1);
}

static void *serve(void *main_thread);

static long run(const char *command, long count) {
    long sum = 0;
    if (!strcmp(command, "add"))
        return (long)add_many((void *)count);
    if (!strcmp(command, "recurse"))
        return probed_recurse(count);
    if (!strcmp(command, "tail"))
        return probed_pointer(probed_tail, (int)count);
    if (!strcmp(command, "spread"))
        return in_thread_and_child(count);
    pthread_t thread;
    if (!strcmp(command, "exec") && pthread_create(&thread, NULL, start_again, NULL) == 0)
        pthread_join(thread, NULL);
    if (!strcmp(command, "retire") && pthread_create(&thread, NULL, serve, (void *)pthread_self()) == 0)
        pthread_exit(NULL);
    if (!strcmp(command, "burn"))
        burn_outer(count);
    for (int i = 0; !strcmp(command, "throw") && i < count; i++)
        sum += probed_catch(i);
    if (!strcmp(command, "scope")) {
        TRACED_SCOPE("manual");
        sum = probed_tail(1);
    }
    return sum;
}

static void answer(long number) {
    printf("%ld\n", number);
    fflush(stdout);
}

// A thread or program that takes over answers the command that started it.
static void *serve(void *main_thread) {
    if (main_thread)
        answer(pthread_join((pthread_t)main_thread, NULL));
    char command[32];
    for (long count; scanf("%31s %ld", command, &count) == 2;)
        answer(run(command, count));
    return NULL;
}

int main(int argc, char **) {
    if (argc > 1)
        answer(0);
    serve(NULL);
}
