/* Random events through the chunk codec, the file, the builder and queries, against simple models. */
#include "tests/unit/support/testing.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/export/export.h"
#include "tests/unit/support/script.h"

#define N_SEEDS 150
#define N_THREADS 3
#define MAX_SPANS 300
#define NONE (-1)

/* Of every width, so that each length of varint is met. */
static uint64_t random_number(GRand *random, int max_bits) {
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return bits >> (64 - g_rand_int_range(random, 1, max_bits + 1));
}

typedef struct Timetable {
    SpanSink sink;
    const int64_t *next;
} Timetable;

static void check_times(SpanSink *sink, Span *span) {
    Timetable *timetable = (Timetable *)sink;
    assert_int_equal(span->begin_ns, timetable->next[0]);
    assert_int_equal(span->end_ns, timetable->next[1]);
    timetable->next += 2;
}

TEST(the_builder_reads_deltas_of_every_width) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    Script *script = script_new();
    int64_t times[20000];
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        times[i] = (i ? times[i - 1] : 0) + (int64_t)random_number(random, 36);
        script_add_event(script, &(Event){ i % 2 ? EVENT_END : EVENT_BEGIN, .site = random_number(random, 31),
                                           .ns = times[i] });
    }
    g_autoptr(Capture) capture = script_finish(script);
    Timetable timetable = { { .end = check_times }, times };
    assert_true(query_walk(&(Query){ 0 }, capture, &timetable.sink, NULL));
    assert_ptr_equal(timetable.next, times + G_N_ELEMENTS(times));
}

/* A span's name is a letter and its number, so that the model can tell which one it is shown. */
typedef struct ModelSpan {
    char letter;
    int parent;
    int64_t begin_ns, end_ns;
    bool begin_lost, end_lost;
    int n_seen, seen_parent;
    Span seen;
} ModelSpan;

typedef struct Model {
    SpanSink sink;
    const Tables *tables;
    ModelSpan spans[MAX_SPANS];
    int n_spans;
    int64_t watermark_ns;
    bool has_holes;
} Model;

static void generate_thread(Model *model, Script *script, GRand *random, int last_span) {
    int top = NONE, n_unflushed = 0;
    bool *unflushed[2 * MAX_SPANS];
    for (int64_t ns = 0; model->n_spans < last_span || top != NONE; ns += g_rand_int_range(random, 1, 20)) {
        if (model->n_spans < last_span && (top == NONE || g_rand_boolean(random))) {
            model->spans[model->n_spans] = (ModelSpan){ g_rand_boolean(random) ? 'a' : 'b', top, ns };
            top = model->n_spans++;
            script_add(script, "B %c%d %" PRId64, model->spans[top].letter, top, ns);
            unflushed[n_unflushed++] = &model->spans[top].begin_lost;
        } else {
            script_add(script, "E %" PRId64, model->spans[top].end_ns = ns);
            unflushed[n_unflushed++] = &model->spans[top].end_lost;
            top = model->spans[top].parent;
        }
        if (g_rand_int_range(random, 0, 8) == 0) {
            bool drop = model->has_holes && g_rand_int_range(random, 0, 3) == 0;
            script_add(script, drop ? "drop" : "flush");
            while (n_unflushed > 0)
                *unflushed[--n_unflushed] = drop;
        }
    }
    script_add(script, "exit");
}

static Capture *generate(Model *model, GRand *random) {
    Script *script = script_new();
    for (int tid = 1; tid <= N_THREADS; tid++) {
        script_add(script, "thread %d", tid);
        generate_thread(model, script, random, tid * MAX_SPANS / N_THREADS);
    }
    return script_finish(script);
}

static int number_of(const Model *model, const Span *span) {
    return span ? (int)g_ascii_strtoll(tables_site(model->tables, span->site)->name + 1, NULL, 10) : NONE;
}

static void see_begin(SpanSink *sink, Span *span) {
    Model *model = (Model *)sink;
    assert_true(model->has_holes || span->begin_ns >= model->watermark_ns);
    assert_int_equal(span->depth, span->parent ? span->parent->depth + 1 : 0);
    span->user.number = 0;
}

static void see_end(SpanSink *sink, Span *span) {
    Model *model = (Model *)sink;
    ModelSpan *expected = &model->spans[number_of(model, span)];
    expected->n_seen++;
    expected->seen = *span;
    expected->seen_parent = number_of(model, span->parent);
    assert_int_equal(span->child_ns, span->user.number);
    if (span->parent)
        span->parent->user.number += span_length(span);
}

static void see_watermark(SpanSink *sink, int64_t ns) {
    ((Model *)sink)->watermark_ns = ns;
}

static void observe(Model *model, Capture *capture, const Query *query) {
    model->sink = (SpanSink){ see_begin, see_end, .watermark = see_watermark };
    model->tables = capture_tables(capture);
    model->watermark_ns = INT64_MIN;
    for (int n = 0; n < model->n_spans; n++)
        model->spans[n].n_seen = 0;
    assert_true(query_walk(query, capture, &model->sink, NULL));
}

static Capture *export_copy(Capture *capture, const Query *query) {
    int fd = memfd_create("copy", MFD_CLOEXEC);
    assert_true(export_run(capture, query, &(ExportOptions){ .format = "traced" }, fd, "copy", NULL, NULL));
    return capture_open(fd, 0, "copy", NULL);
}

static void check_holes(const Model *model) {
    for (const ModelSpan *span = model->spans; span < model->spans + model->n_spans; span++) {
        assert_in_range(span->n_seen, !span->begin_lost || !span->end_lost, 1);
        if (!span->n_seen)
            continue;
        assert_int_equal(span->seen_parent, span->parent);
        assert_int_equal(span->seen.begin_ns, span->begin_ns);
        assert_int_equal(span->seen.flags & SPAN_INCOMPLETE, span->end_lost ? SPAN_END_UNKNOWN : 0);
        assert_in_range(span->seen.end_ns, span->end_lost ? span->begin_ns : span->end_ns, span->end_ns);
    }
}

TEST(lost_chunks_change_no_kept_span) {
    for (int seed = 0; seed < N_SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree Model *model = g_new0(Model, 1);
        model->has_holes = true;
        g_autoptr(Capture) capture = generate(model, random);
        observe(model, capture, &(Query){ 0 });
        check_holes(model);

        g_autoptr(Capture) copy = export_copy(capture, &(Query){ 0 });
        observe(model, copy, &(Query){ 0 });
        check_holes(model);
    }
}

typedef struct Choice {
    int64_t from_ns, to_ns, min_ns;
    bool only_a;
} Choice;

static bool is_chosen(const ModelSpan *span, const Choice *choice) {
    return (!choice->only_a || span->letter == 'a') && span->end_ns > choice->from_ns &&
           span->begin_ns < choice->to_ns &&
           MIN(span->end_ns, choice->to_ns) - MAX(span->begin_ns, choice->from_ns) >= choice->min_ns;
}

static void check_choice(const Model *model, const Choice *choice) {
    for (const ModelSpan *span = model->spans; span < model->spans + model->n_spans; span++) {
        assert_int_equal(span->n_seen, is_chosen(span, choice));
        if (!span->n_seen)
            continue;
        int ancestor = span->parent;
        while (ancestor != NONE && !is_chosen(&model->spans[ancestor], choice))
            ancestor = model->spans[ancestor].parent;
        assert_int_equal(span->seen_parent, ancestor);
        assert_int_equal(span->seen.begin_ns, MAX(span->begin_ns, choice->from_ns));
        assert_int_equal(span->seen.end_ns, MIN(span->end_ns, choice->to_ns));
        assert_int_equal(span->seen.flags != 0,
                         span->begin_ns < choice->from_ns || span->end_ns > choice->to_ns);
    }
}

TEST(a_query_keeps_exactly_the_spans_that_it_describes) {
    g_autoptr(GPtrArray) filters = g_ptr_array_new();
    g_ptr_array_add(filters, "a.*");
    for (int seed = 0; seed < N_SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree Model *model = g_new0(Model, 1);
        g_autoptr(Capture) capture = generate(model, random);

        Choice choice = { g_rand_int_range(random, 0, 1500), .min_ns = seed % 3 * 20, .only_a = seed % 2 };
        choice.to_ns = choice.from_ns + g_rand_int_range(random, 1, 1000);
        g_autofree char *from = g_strdup_printf("%" PRId64 "ns", choice.from_ns);
        g_autofree char *to = g_strdup_printf("%" PRId64 "ns", choice.to_ns);
        Query query = { from, to, .filters = choice.only_a ? filters : NULL,
                        .min_duration_ns = choice.min_ns };
        observe(model, capture, &query);
        check_choice(model, &choice);

        g_autoptr(Capture) copy = export_copy(capture, &query);
        observe(model, copy, &(Query){ 0 });
        check_choice(model, &choice);
    }
}

#define N_TIMES 400

/* Checks what a time range says of the counter and the open async spans at its start. */
static void check_start(Capture *capture, int from_ns, int value, int n_open) {
    g_autofree char *options = g_strdup_printf("from=%dns to=%dns", from_ns, from_ns + 1);
    g_autofree char *text = describe_walk(capture, options);
    g_autofree char *sample = g_strdup_printf("n@%d=%d ", from_ns, value),
                    *words = g_strconcat(text, " ", NULL);
    g_auto(GStrv) around_begins = g_strsplit(words, "r[", -1);
    assert_non_null(strstr(words, sample));
    assert_int_equal(g_strv_length(around_begins) - 1, n_open);
}

TEST(a_time_range_starts_with_the_state_that_all_earlier_events_left) {
    for (int seed = 0; seed < 30; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Script *script = script_new();
        int values[N_TIMES] = { 0 }, n_open[N_TIMES] = { 0 };
        bool is_open[4] = { false };
        script_add(script, "add n 0 0; end %d", 10 * N_TIMES);
        for (int i = 1; i < N_TIMES; i++) {
            int amount = g_rand_int_range(random, -9, 10), id = g_rand_int_range(random, 0, 4);
            bool sets = g_rand_int_range(random, 0, 3 + seed * seed) == 0;
            is_open[id] = !is_open[id];
            values[i] = amount + (sets ? 0 : values[i - 1]);
            n_open[i] = n_open[i - 1] + (is_open[id] ? 1 : -1);
            script_add(script, "thread %d", g_rand_int_range(random, 1, 4));
            script_add(script, "%s %s/n %d %d", sets ? "set" : "add", id % 2 ? "x" : "y", 10 * i, amount);
            if (seed % 3 > 0) /* the other seeds have threads end each other's spans */
                script_add(script, "thread %d", 1 + id % 3);
            script_add(script, "async-%s/r %d %d", is_open[id] ? "begin here" : "end there", 10 * i, id);
            if (g_rand_int_range(random, 0, seed % 2 ? 6 : 60) == 0)
                script_add(script, "flush");
        }
        g_autoptr(Capture) capture = script_finish(script);
        for (int i = 1; i < N_TIMES; i += 7)
            check_start(capture, 10 * i + 3, values[i], n_open[i]);
    }
}

TEST(of_two_sets_at_one_time_a_range_starts_with_the_second) {
    g_autoptr(Capture) capture =
        capture_from_script("set x/n 0 1; set y/n 2 2; set y/n 3 3; set x/n 3 4; X a 4 5; X a 6 7; X a 8 9;"
                            "X a 10 11; X a 12 13; X a 14 15; flush; X a 100 200");
    check_start(capture, 150, 4, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_builder_reads_deltas_of_every_width),
        cmocka_unit_test(lost_chunks_change_no_kept_span),
        cmocka_unit_test(a_query_keeps_exactly_the_spans_that_it_describes),
        cmocka_unit_test(a_time_range_starts_with_the_state_that_all_earlier_events_left),
        cmocka_unit_test(of_two_sets_at_one_time_a_range_starts_with_the_second),

    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
