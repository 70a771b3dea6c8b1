/* Events from signal handlers, from the edges of a thread's life, and from threads that come and go. */
#include <dirent.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "scenario.h"

#define N_AT_ONCE 64

static volatile sig_atomic_t n_signals;
static sigjmp_buf target;

static void handle(int number, void (*handler)(int), int flags) {
    CHECK(sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL) == 0);
}

static void alarm_in(long first_us, long every_us) {
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, every_us }, { 0, first_us } }, NULL);
}

static void trace_in_handler(__attribute__((unused)) int number) {
    TRACED_SCOPE("handler");
    TRACED_ARG("n", n_signals);
    n_signals++;
}

/* Prints how many events there were. The other stack lies above the events that its handler interrupts. */
static void interrupt_events(void) {
    char other_stack[64 << 10];
    CHECK(sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL) == 0);
    handle(SIGALRM, trace_in_handler, number_at(0) ? SA_ONSTACK : 0);
    alarm_in(1, 100);
    long n = 0;
    for (; n_signals < 200; n++)
        scopes("work", 1);
    signal(SIGALRM, SIG_IGN);
    sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
    printf("%ld %d\n", n, n_signals);
}

static void jump(__attribute__((unused)) int number) {
    siglongjmp(target, 1);
}

static void work_until_alarm(long delay_us) {
    TRACED_SCOPE("attempt");
    if (sigsetjmp(target, 1) != 0)
        return;
    alarm_in(delay_us, 0);
    for (int i = 0; i < 200; i++) {
        TRACED_SCOPE("work");
        traced_arg_string("text", "long enough to be copied the long way, and to fill blocks soon");
    }
    /* A loop that might end, or the compiler could reuse the place of the scope that the jump returns to. */
    while (pause() < 0) {
    }
}

static void jump_out_of_handlers(void) {
    handle(SIGALRM, jump, 0);
    for (long i = 0; i < number_at(0); i++) {
        work_until_alarm(1 + i % 20);
        scopes("after", 1);
    }
}

__attribute__((noinline)) static void jump_from_depth(void) {
    TRACED_SCOPE("skipped");
    TRACED_BEGIN("skipped too");
    jump(0);
}

static void jump_across_scopes(void) {
    {
        TRACED_SCOPE("outer");
        if (sigsetjmp(target, 0) == 0)
            jump_from_depth();
    }
    scopes("after", 1);
}

static pthread_key_t key;
static int in_edges;

static void before_everything(__attribute__((unused)) int argc, char **argv) {
    in_edges = strcmp(argv[1], "edges") == 0;
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(int,
                                                                              char **) = before_everything;

__attribute__((constructor(101))) static void construct(void) {
    scopes("constructor", in_edges);
}

__attribute__((destructor(101))) static void destruct(void) {
    scopes("destructor", in_edges);
}

static void at_exit(void) {
    scopes("atexit", 1);
}

/* Runs once in each of the rounds of destructors, so also after the library's own. */
static void destroy_key(void *value) {
    scopes("key destructor", 1);
    if ((uintptr_t)value < 3)
        pthread_setspecific(key, (char *)value + 1);
}

static void *set_key(void *traces_first) {
    scopes("thread", traces_first != NULL);
    pthread_setspecific(key, (void *)1);
    return NULL;
}

static void edges(void) {
    pthread_key_create(&key, destroy_key);
    for (int i = 0; i < 20; i++)
        pthread_join(start_thread(set_key, i % 2 ? &key : NULL), NULL);
    atexit(at_exit);
}

/* An event is no cancellation point, not even the first of a process. */
static void *trace_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    scopes("pending", 3);
    TRACED_SCOPE("cancelled");
    pthread_testcancel();
    return unused;
}

static void *trace_until_cancelled(void *started) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); /* NOLINT: the subject */
    for (int i = 0; i < 2000; i++) {
        traced_mark("guest", "spin");
        if (i == 0)
            atomic_store((atomic_int *)started, 1);
    }
    pause();
    return NULL;
}

static void cancel_threads(void) {
    void *result;
    CHECK(pthread_join(start_thread(trace_while_cancelled, NULL), &result) == 0 &&
          result == PTHREAD_CANCELED);
    for (int i = 0; i < 30; i++) {
        atomic_int started = 0;
        pthread_t thread = start_thread(trace_until_cancelled, &started);
        while (!started)
            sched_yield();
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    scopes("after", 1);
}

static pthread_barrier_t all_there;

static void *write_and_idle(void *unused) {
    scopes("balanced", 1000);
    pthread_barrier_wait(&all_there);
    pause();
    return unused;
}

static void go_idle(void) {
    pthread_barrier_init(&all_there, NULL, 5);
    for (int i = 0; i < 4; i++)
        start_thread(write_and_idle, NULL);
    pthread_barrier_wait(&all_there);
    meet("idle");
}

static void *write_named(void *number) {
    char name[16];
    snprintf(name, sizeof(name), "worker %d", (int)(intptr_t)number);
    pthread_setname_np(pthread_self(), name);
    scopes(name, 1);
    return NULL;
}

static int count_descriptors(void) {
    int n = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        n++;
    closedir(folder);
    return n;
}

/* Prints the shared memory and the descriptors in use, after a tenth of the rounds and after all. */
static void churn(void) {
    for (long round = 1; round <= number_at(0); round++) {
        pthread_t threads[N_AT_ONCE];
        for (intptr_t i = 0; i < N_AT_ONCE; i++)
            threads[i] = start_thread(write_named, (void *)i);
        for (int i = 0; i < N_AT_ONCE; i++)
            pthread_join(threads[i], NULL);
        if (round == number_at(0) / 10 || round == number_at(0))
            printf("%ld %d\n", memory_kib("RssShmem"), count_descriptors());
    }
}

static pid_t mock_tid;

pid_t gettid(void) {
    return mock_tid ?: (pid_t)syscall(SYS_gettid);
}

static void repeat_tids(void) {
    mock_tid = 4000000;
    for (intptr_t i = 0; i < 3; i++)
        pthread_join(start_thread(write_named, (void *)i), NULL);
}

static void *end_requests(void *unused) {
    printf("%lu ", traced_now());
    TRACED_ASYNC_END("request", 1);
    printf("%lu ", traced_now());
    TRACED_ASYNC_END("request", 2);
    printf("%lu\n", traced_now());
    TRACED_END();
    scopes("after", 1);
    return unused;
}

/* Prints the times around each event. */
static void cross_threads(void) {
    TRACED_SCOPE("main");
    printf("%lu ", traced_now());
    TRACED_ASYNC_BEGIN("request", 1);
    printf("%lu ", traced_now());
    TRACED_ASYNC_BEGIN("request", 2);
    printf("%lu ", traced_now());
    pthread_join(start_thread(end_requests, NULL), NULL);
}

int main(__attribute__((unused)) int argc, char **argv) {
    static const Scenario scenarios[] = {
        { "interrupt", interrupt_events },
        { "jump-out", jump_out_of_handlers },
        { "jump-across", jump_across_scopes },
        { "edges", edges },
        { "cancel", cancel_threads },
        { "idle", go_idle },
        { "churn", churn },
        { "repeat-tids", repeat_tids },
        { "cross", cross_threads },
        { 0 },
    };
    return play_scenario(scenarios, argv);
}
