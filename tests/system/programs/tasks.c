/* Tasks, tracks, failures and trace context, as a scheduler of fibers uses them. */
#include <ucontext.h>

#include "scenario.h"

#define TRACEPARENT "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

typedef struct Fiber {
    ucontext_t own, scheduler;
    char stack[1 << 17];
} Fiber;

static Fiber fibers[2];

static void run_fiber(int id) {
    {
        TRACED_SCOPE("request");
        TRACED_ARG("before", id);
        swapcontext(&fibers[id].own, &fibers[id].scheduler);
        TRACED_ARG("after", id);
        if (id == 1)
            traced_error("timed out");
    }
    swapcontext(&fibers[id].own, &fibers[id].scheduler);
}

static void make_fibers(void) {
    for (int id = 0; id < 2; id++) {
        getcontext(&fibers[id].own);
        fibers[id].own.uc_stack = (stack_t){ fibers[id].stack, 0, sizeof(fibers[id].stack) };
        makecontext(&fibers[id].own, (void (*)(void))run_fiber, 1, id);
    }
}

static void resume(int id, int is_task) {
    if (is_task)
        traced_task_enter(id);
    swapcontext(&fibers[id].scheduler, &fibers[id].own);
    if (is_task)
        traced_task_leave();
}

static void *finish_fibers(void *unused) {
    TRACED_SCOPE("worker");
    TRACED_SCOPE("deeper");
    for (int id = 0; id < 2; id++) {
        traced_task_ready(id);
        resume(id, 1);
        traced_task_end(id);
    }
    return unused;
}

/* Each fiber begins its span on one thread, and ends it on another at another depth. */
static void migrate(void) {
    make_fibers();
    TRACED_SCOPE("scheduler");
    for (int id = 0; id < 2; id++) {
        traced_task_create(id, "test", "fiber");
        resume(id, 1);
    }
    if (operands[0])
        meet("suspended");
    pthread_join(start_thread(finish_fibers, NULL), NULL);
}

/* The second fiber's scope ends when "neighbour" has its depth. */
static void switch_unannounced(void) {
    make_fibers();
    resume(0, 0);
    resume(1, 0);
    resume(0, 0);
    TRACED_SCOPE("outer");
    TRACED_SCOPE("neighbour");
    resume(1, 0);
    TRACED_SCOPE("inside");
}

static void misuse(void) {
    TRACED_SCOPE("main");
    traced_task_leave();
    traced_task_ready(7);
    traced_task_end(7);
    traced_task_create(1, NULL, "first");
    traced_task_create(1, NULL, "second");
    traced_task_enter(1);
    traced_task_enter(1);
    traced_task_leave();
    TRACED_END();
    TRACED_MARK("in the task");
    traced_task_end(1);
    traced_task_leave();
    TRACED_SCOPE("after");
}

static void use_tracks(void) {
    uint64_t start_ns = traced_now();
    traced_track_begin("queue", "gpu", "kernel", start_ns);
    TRACED_ARG("blocks", 4);
    traced_track_begin("queue", "gpu", "copy", start_ns + 100);
    traced_track_end("queue", start_ns + 300);
    traced_track_end("queue", start_ns + 1000);
}

static void check_context(const char *expected) {
    char buffer[56] = "unset";
    CHECK(traced_context_get(buffer, sizeof(buffer)) == strlen(expected) && strcmp(buffer, expected) == 0);
}

static void use_context(void) {
    static const char *const malformed[] = {
        "00-0AF7651916CD43DD8448EB211C80319C-b7ad6b7169203331-01",
        "ff-1af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        "00-00000000000000000000000000000000-b7ad6b7169203331-01",
        "00-1af7651916cd43dd8448eb211c80319c-0000000000000000-01",
        "00-1af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more",
        "00-1af7651916cd43dd",
        "0",
    };
    TRACED_SCOPE("request");
    for (size_t i = 0; i < sizeof(malformed) / sizeof(malformed[0]); i++) {
        traced_context_set(malformed[i]);
        check_context("");
    }
    traced_context_set(" cc-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more\r\n");
    check_context(TRACEPARENT);
    char small[55] = "unset";
    CHECK(traced_context_get(small, sizeof(small)) == 55 && small[0] == '\0');

    traced_task_create(1, NULL, "child");
    traced_context_set(NULL);
    traced_task_enter(1);
    check_context(TRACEPARENT);
    traced_task_leave();
    check_context("");
}

/* many COUNT AT_ONCE: prints how many bytes of private memory the tasks took. */
static void run_many(void) {
    long before_kib = memory_kib("RssAnon");
    for (long id = 0; id < number_at(0) + number_at(1); id++) {
        if (id < number_at(0)) {
            traced_task_create(id * 64, "test", "task");
            traced_task_enter(id * 64);
            TRACED_BEGIN("request");
            traced_task_leave();
        }
        if (id >= number_at(1)) {
            traced_task_enter((id - number_at(1)) * 64);
            TRACED_END();
            traced_task_leave();
            traced_task_end((id - number_at(1)) * 64);
        }
    }
    printf("%ld\n", (memory_kib("RssAnon") - before_kib) * 1024);
}

int main(__attribute__((unused)) int argc, char **argv) {
    static const Scenario scenarios[] = {
        { "migrate", migrate },
        { "unannounced", switch_unannounced },
        { "misuse", misuse },
        { "tracks", use_tracks },
        { "context", use_context },
        { "many", run_many },
        { 0 },
    };
    return play_scenario(scenarios, argv);
}
