/* The span stream as text that a test can compare. */
#include <inttypes.h>

#include "tests/unit/support/script.h"

typedef struct Description {
    SpanSink sink;
    const Tables *tables;
    GString *text;
} Description;

G_GNUC_PRINTF(2, 3) static void say(SpanSink *sink, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(((Description *)sink)->text, format, args);
    va_end(args);
}

static const char *name(SpanSink *sink, uint32_t site) {
    return tables_site(((Description *)sink)->tables, site)->name;
}

static void say_value(SpanSink *sink, const Value *value) {
    if (value->type >= VALUE_STRING)
        say(sink, "%.*s", (int)value->size, value->bytes);
    else if (value->type == VALUE_DOUBLE)
        say(sink, "%g", value->real);
    else
        say(sink, "%" PRId64, value->integer);
}

static void say_args(SpanSink *sink, const Arg *args, uint32_t n_args) {
    for (uint32_t i = 0; i < n_args; i++) {
        say(sink, "%s%s=", i ? "," : "{", name(sink, args[i].key));
        say_value(sink, &args[i].value);
    }
    say(sink, "%s", n_args ? "}" : "");
}

static void say_begin(SpanSink *sink, Span *span) {
    say(sink, " %s[%" PRId64, name(sink, span->site), span->begin_ns);
    if (span->creator)
        say(sink, "<%s", name(sink, span->creator->site));
}

static void say_end(SpanSink *sink, Span *span) {
    static const char letters[] = "BECATXGSF"; /* in the order of SpanFlags */
    say(sink, " %s]%" PRId64 "%s", name(sink, span->site), span->end_ns,
        span->flags & (SPAN_ON_TRACK - 1) ? "!" : "");
    for (size_t bit = 0; letters[bit]; bit++)
        if (span->flags & 1U << bit)
            say(sink, "%c", letters[bit]);
    say_args(sink, span->args, span->n_args);
    if (span->failure)
        say(sink, "'%.*s'", (int)span->failure->size, span->failure->bytes);
    if (span->trace)
        say(sink, "^%.*s-%" PRIu64, TRACE_ID_SIZE, (const char *)span->trace->trace_id,
            span->trace->parent_id);
    if (span->track)
        say(sink, "~%s#%" PRIu64, name(sink, span->track->site), span->track->id);
    if (span->suspended_ns || span->ready_ns)
        say(sink, "(suspended=%" PRId64 ",ready=%" PRId64 ")", span->suspended_ns, span->ready_ns);
    for (WaitReason reason = WAIT_CPU + 1; span->waits && reason < N_WAIT_REASONS; reason++)
        if (span->waits->total_ns[reason])
            say(sink, "(wait%d=%" PRId64 "/%" PRId64 ")", reason, span->waits->self_ns[reason],
                span->waits->total_ns[reason]);
    if (span->off_cpu.preempted_ns || span->off_cpu.blocked_ns)
        say(sink, "(preempted=%" PRId64 "/%" PRId64 ",blocked=%" PRId64 "/%" PRId64 ")",
            span->self_off_cpu.preempted_ns, span->off_cpu.preempted_ns, span->self_off_cpu.blocked_ns,
            span->off_cpu.blocked_ns);
}

static void say_moment(SpanSink *sink, const char *what, const Moment *at) {
    say(sink, " %s@%" PRId64, what, at->ns);
    if (at->span)
        say(sink, "<%s", name(sink, at->span->site));
}

static void say_mark(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args) {
    say_moment(sink, name(sink, site), at);
    say_args(sink, args, n_args);
}

static void say_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    say_moment(sink, outgoing ? "out" : "in", at);
    say(sink, "#%" PRIu64, id);
}

static void say_counter(SpanSink *sink, const CounterSample *sample) {
    say(sink, " %s@%" PRId64 "=%s", name(sink, sample->site), sample->ns, sample->is_change ? "change:" : "");
    say_value(sink, &sample->value);
}

static void say_gap(SpanSink *sink, const Moment *at, int64_t end_ns, uint64_t n_lost) {
    say_moment(sink, "gap", at);
    say(sink, "..%" PRId64 "#%" PRIu64, end_ns, n_lost);
}

static void say_state(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state) {
    say_moment(sink, (const char *[]){ "running", "preempted", "blocked" }[state], at);
    say(sink, "..%" PRId64, end_ns);
}

static void say_sample(SpanSink *sink, const Moment *at, const StackSample *sample) {
    const Tables *tables = ((Description *)sink)->tables;
    say_moment(sink, "sample", at);
    say(sink, "%s", sample->is_cut ? "/..." : "");
    for (uint32_t i = 0; i < sample->n_frames; i++) {
        g_assert_true(!sample->frames[i] ||
                      tables_frame(tables, sample->frames[i])->function == sample->sites[i]);
        say(sink, "/%s", name(sink, sample->sites[i]));
    }
    say(sink, "#%" PRId64 "%s", sample->weight_ns, sample->stack ? "(stack)" : "");
}

/* A wait with no system call adds nothing to what say_state() has said. */
static void say_wait(SpanSink *sink, const Moment *at, const ThreadWait *wait) {
    if (!wait->system_call)
        return;
    say_moment(sink, name(sink, wait->system_call), at);
    say(sink, "..%" PRId64 "..%" PRId64 "#%d:", wait->ready_ns, wait->end_ns, wait->reason);
    say_value(sink, &wait->object);
}

static void say_wake(SpanSink *sink, const Moment *at, const ThreadWake *wake) {
    say_moment(sink, "wake", at);
    say(sink, "#%" PRId64 ":", wake->waker_tid);
    say_value(sink, &wake->waker_name);
}

/* Only a wait for a thread that another task held is worth a word. */
static void say_idle(SpanSink *sink, const Moment *at, const TaskIdle *idle) {
    if (idle->holder.ns == 0 || idle->ready_ns == idle->end_ns)
        return;
    say_moment(sink, "held", at);
    say(sink, ":%s/%s#%" PRId64, name(sink, idle->holder.task_site), name(sink, idle->holder.span_site),
        idle->holder.ns);
}

char *describe_walk(Capture *capture, const char *options) {
    Description description = {
        { say_begin, say_end, say_mark, say_flow, say_counter, NULL, say_gap, say_state, say_sample, say_wait,
          say_wake, .task_idle = say_idle },
        capture_tables(capture),
        g_string_new(NULL),
    };
    g_auto(Query) query = { 0 };
    g_auto(GStrv) pairs = g_strsplit(options, " ", -1);
    g_autoptr(GError) error = NULL;
    if (!options_apply(query_options, &query, pairs, g_strv_length(pairs), &error) ||
        !query_walk(&query, capture, &description.sink, &error))
        g_string_printf(description.text, "error: %s", error->message);
    return g_strchug(g_string_free(description.text, false));
}
