/* Uses all of traced.h once.
 * It is valid C11 and C++11, and prints how many macro arguments were evaluated. */
#define TRACED_CATEGORY "app"
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <traced.h>

static int n_evaluated;
static uint64_t flow;

static int evaluated(int value) {
    n_evaluated++;
    return value;
}

static void typed_arguments(void) {
    TRACED_FUNCTION();
    bool flag = true;
    char text[] = "copied";
    TRACED_ARG("bool", flag);
    TRACED_ARG("int", evaluated(-2));
    TRACED_ARG("unsigned", UINT64_MAX);
    TRACED_ARG("double", 1.5);
    TRACED_ARG("string", text);
    text[0] = 'X';
    TRACED_ARG("twice", 1);
    TRACED_ARG_IN("other", "twice", 2);
}

static void *consume(void *unused) {
    TRACED_SCOPE_IN("other", "consume");
    TRACED_FLOW_IN(flow);
    TRACED_ASYNC_END("request", 7);
    TRACED_COUNTER_ADD("bytes", 2.5);
    pthread_setname_np(pthread_self(), "consumer");
    return unused;
}

static void run_time_names(void) {
    char name[] = "dynamic";
    traced_begin("run", name);
    name[0] = 'X';
    traced_arg_int("n", 3);
    traced_mark("run", "dynamic mark");
    traced_end();

    uint64_t start = traced_now();
    while (traced_now() != 0 && traced_now() < start + 5000) {
    }
    traced_begin_at("run", "timed", start);
    traced_mark_at("run", "timed mark", start + 1000);
    traced_end_at(start + 4321);
}

int main(void) {
    TRACED_SCOPE("main");
    typed_arguments();
    TRACED_BEGIN("load");
    TRACED_MARK("cache miss");
    TRACED_COUNTER_SET("queue", evaluated(4));
    TRACED_COUNTER_ADD("bytes", 10);
    TRACED_ASYNC_BEGIN("request", evaluated(7));
    flow = traced_new_id();
    TRACED_FLOW_OUT(flow);
    TRACED_END();

    pthread_t thread;
    pthread_create(&thread, NULL, consume, NULL);
    pthread_join(thread, NULL);
    for (int i = 0; i < 2; i++) {
        TRACED_TICK("frame", 16.6);
        TRACED_TICK_EVERY("step", 1, 100);
    }
    run_time_names();

    traced_pause();
    TRACED_MARK("unseen");
    TRACED_COUNTER_SET("unseen", evaluated(0));
    traced_resume();
    if (TRACED_ENABLED())
        evaluated(0);
    printf("%d\n", n_evaluated);
    return 0;
}
