/* Tasks and named tracks: single cases, and then random programs against a model. */
#include "tests/unit/support/testing.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/export/export.h"
#include "tests/unit/support/script.h"

#define assert_stream(script, expected) assert_walk(script, "", expected)

TEST(a_span_outlasts_its_run_and_may_end_on_another_thread) {
    assert_stream(
        "B request 0; create job 1 7; enter job 2 7; B a 3; arg k 1; leave 4; E 5; thread 2; ready 8 7;"
        "enter job 10 7; inherit a @3; arg k 2; error no; E 11; leave 12; task-end 13 7",
        "request[0 job[1<request request]5 a[3 a]11!F{k=1,k=2}'no'~job#7(suspended=4,ready=2) "
        "job]13~job#7(suspended=6,ready=2)");
}

TEST(a_reused_id_is_a_new_task) {
    assert_stream("create a 1 7; task-end 2 7; create b 3 7; enter b 4 7; X s 5 6; leave 7; task-end 7 7",
                  "a[1 b[3 a]2~a#7(suspended=1,ready=0) s[5 s]6~b#7 b]7~b#7(suspended=1,ready=0)");
}

TEST(a_task_from_before_the_capture_keeps_its_open_spans) {
    assert_stream("enter job 10 7; inherit a @3; E 11; leave 12; end 20",
                  "job[3 a[3 a]11!G~job#7(suspended=7,ready=0) job]20!BEG~job#7(suspended=15,ready=0)");
}

TEST(a_ready_task_names_the_run_that_held_its_thread) {
    g_autoptr(Capture) capture = capture_from_script(
        "create victim 1 1; create hog 1 2; ready 5 1; enter hog 6 2; X parse 7 56; leave 57;"
        "enter hog 58 2; leave 59; enter victim 60 1; leave 61");
    g_autofree char *text = describe_walk(capture, "");
    assert_non_null(strstr(text, "held@1<victim:hog/parse#51"));
}

TEST(a_task_starts_with_the_trace_of_its_creator_and_not_that_of_its_thread) {
    assert_walk(
        "B r 0; context abcdefghijklmnop 1; create job 1 7; E 2; B loop 3; context ponmlkjihgfedcba 2;"
        "enter job 4 7; X s 5 6; leave 7; E 8",
        "filter=s", "s[5 s]6^abcdefghijklmnop-1~job#7");
}

TEST(a_named_track_nests_by_its_calls_and_takes_the_arguments_between_them) {
    assert_stream(
        "B host 100; track-begin gpu pass @10; arg k 1; track-begin gpu draw @12; track-end gpu @14;"
        "B inner 101; arg k 2; E 102; track-end gpu @20; arg k 3; E 103; track-end gpu @30",
        "host[100 inner[101 inner]102{k=2} host]103{k=3} pass[10 draw[12 draw]14!X~gpu#0 "
        "pass]20!X{k=1}~gpu#0 (unknown)[30 (unknown)]30!BX~gpu#0");
}

TEST(stray_task_events_harm_nothing) {
    assert_stream("B a 0; leave 1; ready 2 9; task-end 3 9; E 4", "a[0 a]4");
}

TEST(slow_ticks_keep_their_jobs_and_tasks) {
    assert_walk(
        "T f 0; tick 20; flow-out 1 1; E 10; T f 100; tick 20; flow-out 101 1; create t 102 5; E 200;"
        "task-end 201 5; thread 2; B fast 2; flow-in 3 1; E 4; B slow 110; flow-in 111 1; X part 112 113; E 190",
        "slow-ticks=true",
        "f[100 out@101<f#1 t[102<f f]200!T slow[110 in@111<slow#1 part[112 part]113 slow]190 "
        "t]201~t#5(suspended=99,ready=0)");
}

TEST(the_tree_has_a_task_below_its_creator_and_no_endless_chain) {
    Script *script = script_new();
    script_add(script, "B request 0; create child 1 0; E 2");
    for (int id = 0; id < 100; id++)
        script_add(script, "enter child %d %d; create child %d %d; leave %d; task-end %d %d", 10 * id + 10,
                   id, 10 * id + 11, id + 1, 10 * id + 12, 10 * id + 13, id);
    g_autoptr(Capture) capture = script_finish(script);
    g_autoptr(Aggregate) tree = aggregate_new(capture_tables(capture), false);
    assert_true(query_walk(&(Query){ 0 }, capture, &tree->sink, NULL));
    const Node *request = tree->root->first_child, *child = request->first_child;
    assert_null(request->next);
    assert_int_equal(child->kind, NODE_TASK);
    assert_int_equal(child->tally.count, 101);
    assert_null(child->first_child);
}

#define N_SEEDS 60
#define N_THREADS 3
#define N_TASKS 4
#define MAX_SPANS 400
#define NONE (-1)

/* A span's name is its number, so that the model can tell which one it is shown. */
typedef struct ModelSpan {
    int parent, task;
    int64_t begin_ns, end_ns, idle_ns;
    bool is_begin_kept, is_end_kept;
    int n_complete, n_seen;
} ModelSpan;

typedef struct ModelTask {
    bool is_alive;
    int thread, top;
    int64_t left_ns;
} ModelTask;

typedef struct Model {
    SpanSink sink;
    const Tables *tables;
    Script *script;
    GRand *random;
    bool has_gaps;
    int64_t ns;
    ModelSpan spans[MAX_SPANS];
    int n_spans;
    ModelTask tasks[N_TASKS];
    int running[N_THREADS];           /* the task on each thread */
    int64_t lost_since_ns[N_THREADS]; /* 0 while the thread loses nothing */
} Model;

static int roll(Model *model, int n_choices) {
    return g_rand_int_range(model->random, 0, n_choices);
}

#define EMIT(model, thread, ...)                                                                             \
    ((model)->lost_since_ns[thread] ? (void)0 : script_add((model)->script, __VA_ARGS__))

static void list_spans(Model *model, int thread, int span) {
    if (span == NONE)
        return;
    list_spans(model, thread, model->spans[span].parent);
    EMIT(model, thread, "inherit %d @%" PRId64, span, model->spans[span].begin_ns);
}

static void enter(Model *model, int thread, int id) {
    ModelTask *task = &model->tasks[id];
    model->running[thread] = id;
    task->thread = thread;
    for (int span = task->top; span != NONE; span = model->spans[span].parent)
        model->spans[span].idle_ns += model->ns - task->left_ns;
    EMIT(model, thread, "enter t %" PRId64 " %d", model->ns, id);
    list_spans(model, thread, task->top);
}

static void step_in_task(Model *model, int thread, ModelTask *task) {
    int choice = roll(model, 3);
    bool is_kept = !model->lost_since_ns[thread];
    if (choice == 0 && model->n_spans < MAX_SPANS) {
        model->spans[model->n_spans] =
            (ModelSpan){ task->top, model->running[thread], model->ns, .is_begin_kept = is_kept };
        task->top = model->n_spans++;
        EMIT(model, thread, "B %d %" PRId64 "; arg own %d", task->top, model->ns, task->top);
    } else if (choice <= 1 && task->top != NONE) {
        ModelSpan *span = &model->spans[task->top];
        EMIT(model, thread, "arg own %d; E %" PRId64, task->top, model->ns);
        span->end_ns = model->ns;
        span->is_end_kept = is_kept;
        task->top = span->parent;
    } else {
        EMIT(model, thread, "leave %" PRId64, model->ns);
        task->left_ns = model->ns;
        task->thread = model->running[thread] = NONE;
    }
}

static void step_on_thread(Model *model, int thread) {
    int id = roll(model, N_TASKS);
    ModelTask *task = &model->tasks[id];
    if (!task->is_alive) {
        *task = (ModelTask){ true, NONE, NONE };
        EMIT(model, thread, "create t %" PRId64 " %d", model->ns, id);
    } else if (task->thread == NONE && task->top == NONE && roll(model, 3) == 0) {
        task->is_alive = false;
        EMIT(model, thread, "task-end %" PRId64 " %d", model->ns, id);
    } else if (task->thread == NONE) {
        enter(model, thread, id);
    }
}

/* A gap starts and ends as the recorder has it: all that was open is abandoned, and the present run is
 * listed. */
static void toggle_gap(Model *model, int thread) {
    int64_t since_ns = model->lost_since_ns[thread];
    model->lost_since_ns[thread] = since_ns ? 0 : model->ns;
    if (!since_ns)
        return script_add(model->script, "abandon %" PRId64 " 1000", model->ns);
    script_add(model->script, "gap %" PRId64 " %" PRId64 " 1", since_ns, model->ns - since_ns);
    if (model->running[thread] == NONE)
        return;
    script_add(model->script, "enter t %" PRId64 " %d", model->ns, model->running[thread]);
    list_spans(model, thread, model->tasks[model->running[thread]].top);
}

static Capture *generate(Model *model) {
    model->script = script_new();
    for (int thread = 0; thread < N_THREADS; thread++)
        model->running[thread] = NONE;
    for (int i = 0; i < 1000; i++) {
        int thread = roll(model, N_THREADS);
        model->ns += 2 + roll(model, 20);
        script_add(model->script, "thread %d", thread + 1);
        if (model->has_gaps && roll(model, model->lost_since_ns[thread] ? 4 : 60) == 0)
            toggle_gap(model, thread);
        else if (model->running[thread] != NONE)
            step_in_task(model, thread, &model->tasks[model->running[thread]]);
        else
            step_on_thread(model, thread);
        if (roll(model, 12) == 0)
            script_add(model->script, "flush");
    }
    for (int thread = 0; thread < N_THREADS; thread++) {
        model->ns++;
        script_add(model->script, "thread %d", thread + 1);
        if (model->lost_since_ns[thread])
            toggle_gap(model, thread);
    }
    return script_finish(model->script);
}

static int number_of(const Model *model, const Span *span) {
    return span->flags & SPAN_TASK
               ? NONE
               : (int)g_ascii_strtoll(tables_site(model->tables, span->site)->name, NULL, 10);
}

static void check_span(SpanSink *sink, Span *span) {
    Model *model = (Model *)sink;
    if (span->flags & SPAN_TASK)
        return;
    int number = number_of(model, span);
    ModelSpan *expected = &model->spans[number];
    expected->n_seen++;
    assert_int_equal(number_of(model, span->parent), expected->parent);
    assert_int_equal(span->track->id, expected->task);
    assert_int_equal(span->begin_ns, expected->begin_ns);
    for (uint32_t i = 0; i < span->n_args; i++)
        assert_int_equal(span->args[i].value.integer, number);
    if (span->flags & SPAN_INCOMPLETE) {
        assert_true(!expected->end_ns || span->end_ns <= expected->end_ns);
        return;
    }
    expected->n_complete++;
    assert_int_equal(span->end_ns, expected->end_ns);
    assert_int_equal(span->n_args, 1 + expected->is_begin_kept);
    if (!(span->flags & SPAN_HAS_GAP))
        assert_int_equal(span->suspended_ns, expected->idle_ns);
}

static void check_capture(Model *model, Capture *capture) {
    model->sink = (SpanSink){ .end = check_span };
    model->tables = capture_tables(capture);
    assert_true(query_walk(&(Query){ 0 }, capture, &model->sink, NULL));
    for (ModelSpan *span = model->spans; span < model->spans + model->n_spans; span++) {
        assert_in_range(span->n_seen, span->is_begin_kept || span->is_end_kept, 1);
        assert_int_equal(span->n_complete, span->is_end_kept);
        span->n_seen = span->n_complete = 0;
    }
}

TEST(random_tasks_keep_their_own_spans_arguments_and_times) {
    for (int seed = 0; seed < N_SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree Model *model = g_new0(Model, 1);
        model->random = random;
        model->has_gaps = seed % 2;
        g_autoptr(Capture) capture = generate(model);
        check_capture(model, capture);

        /* Any query makes the export build the events again from the spans. */
        int fd = memfd_create("copy", MFD_CLOEXEC);
        assert_true(export_run(capture, &(Query){ .from = "0s" }, &(ExportOptions){ .format = "traced" }, fd,
                               "copy", NULL, NULL));
        g_autoptr(Capture) copy = capture_open(fd, 0, "copy", NULL);
        check_capture(model, copy);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_span_outlasts_its_run_and_may_end_on_another_thread),
        cmocka_unit_test(a_reused_id_is_a_new_task),
        cmocka_unit_test(a_task_from_before_the_capture_keeps_its_open_spans),
        cmocka_unit_test(a_ready_task_names_the_run_that_held_its_thread),
        cmocka_unit_test(a_task_starts_with_the_trace_of_its_creator_and_not_that_of_its_thread),
        cmocka_unit_test(a_named_track_nests_by_its_calls_and_takes_the_arguments_between_them),
        cmocka_unit_test(stray_task_events_harm_nothing),
        cmocka_unit_test(slow_ticks_keep_their_jobs_and_tasks),
        cmocka_unit_test(the_tree_has_a_task_below_its_creator_and_no_endless_chain),
        cmocka_unit_test(random_tasks_keep_their_own_spans_arguments_and_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
