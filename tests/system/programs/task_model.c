/*
 * task_model SEED STEPS: threads take turns to run random tasks, which open and close spans. Each span gets
 * its number as an argument, and again just before its end. The program prints "NUMBER PARENT" for each span,
 * with 0 for a task's outermost, and then how many events it made.
 */
#include "scenario.h"

#define N_THREADS 3
#define N_TASKS 20
#define MAX_DEPTH 16

typedef struct Task {
    int is_alive, depth;
    long numbers[MAX_DEPTH + 1];
    traced_scope scopes[MAX_DEPTH + 1];
} Task;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static Task tasks[N_TASKS];
static unsigned seed;
static long n_steps_left, n_spans, n_events;

static void open_span(Task *task) {
    static struct traced_site site = { .name = "span" };
    task->scopes[++task->depth] = traced_site_begin(&site);
    task->numbers[task->depth] = ++n_spans;
    TRACED_ARG("begun", n_spans);
    printf("%ld %ld\n", n_spans, task->numbers[task->depth - 1]);
    n_events += 2;
}

static void close_span(Task *task) {
    TRACED_ARG("ended", task->numbers[task->depth]);
    traced_scope_end(task->scopes[task->depth--]);
    n_events += 2;
}

static void run_task(int id, int must_finish) {
    Task *task = &tasks[id];
    if (!task->is_alive)
        traced_task_create(id, "model", "task");
    traced_task_enter(id);
    for (int n = must_finish ? 0 : rand_r(&seed) % 8; n > 0; n--) {
        if (task->depth == 0 || (task->depth < MAX_DEPTH && rand_r(&seed) % 2))
            open_span(task);
        else
            close_span(task);
    }
    while (must_finish && task->depth > 0)
        close_span(task);
    traced_task_leave();
    if (task->depth == 0)
        traced_task_end(id);
    n_events += !task->is_alive + 2 + (task->depth == 0);
    task->is_alive = task->depth > 0;
}

static void *take_turns(void *unused) {
    for (int is_over = 0; !is_over;) {
        pthread_mutex_lock(&turn);
        long step = n_steps_left--;
        is_over = step <= 0;
        if (!is_over)
            run_task(rand_r(&seed) % N_TASKS, 0);
        pthread_mutex_unlock(&turn);
        if (step % 64 == 0)
            usleep(1); /* lets another thread have a turn */
    }
    return unused;
}

/* It waits for a line before each of three rounds, so that a test can stall the daemon. */
int main(__attribute__((unused)) int argc, char **argv) {
    operands = argv + 1;
    seed = (unsigned)number_at(0);
    wait_for_status("recording");
    for (int round = 0; round < 3; round++) {
        CHECK(puts("round") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
        n_steps_left = number_at(1);
        pthread_t threads[N_THREADS];
        for (int i = 0; i < N_THREADS; i++)
            threads[i] = start_thread(take_turns, NULL);
        for (int i = 0; i < N_THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    for (int id = 0; id < N_TASKS; id++)
        run_task(id, 1);
    printf("%ld\n", n_events);
    return 0;
}
