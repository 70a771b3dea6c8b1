#include "daemon/sink/tick_log.h"

#include <inttypes.h>

#include "daemon/lib/analysis/tick_text.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/sweep.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/span_observer.h"
#include "ipc/clock.h"

/* The default rate is well inside what journald allows, so that a storm silences no other message. */
#define ENTRY_INTERVAL_NS (NS_PER_S / (int64_t)limits.logged_ticks)
#define BURST_NS (10 * NS_PER_S)

typedef struct TickLog {
    Sink sink;
    Session *session;
    Ticks *ticks;
    SpanObserver *observer;
    int64_t paid_until_ns; /* each entry uses up one interval */
    uint64_t n_suppressed;
} TickLog;

static bool may_write(TickLog *log) {
    int64_t now_ns = monotonic_ns();
    log->paid_until_ns = MAX(log->paid_until_ns, now_ns - BURST_NS);
    if (log->paid_until_ns + ENTRY_INTERVAL_NS > now_ns)
        return false;
    log->paid_until_ns += ENTRY_INTERVAL_NS;
    return true;
}

static GStrv journal_fields(const TickLog *log, const TickLoop *loop, const Span *tick) {
    char *fields[] = {
        g_strconcat("TRACED_SESSION=", session_name(log->session), NULL),
        g_strconcat("TRACED_TICK=", loop->who.tick, NULL),
        g_strdup_printf("TRACED_PID=%" PRId64, loop->who.pid),
        g_strdup_printf("TRACED_TID=%" PRId64, loop->who.tid),
        g_strdup_printf("TRACED_UID=%u", loop->who.uid),
        g_strdup_printf("TRACED_DURATION_NS=%" PRId64, span_length(tick)),
        g_strdup_printf("TRACED_BUDGET_NS=%" PRId64, tick->tick_budget_ns),
        NULL,
    };
    return g_memdup2(fields, sizeof(fields));
}

static void on_tick(void *context, const TickLoop *loop, const Span *tick) {
    TickLog *log = context;
    if (!tick_is_slow(tick) && !tick_is_due(loop))
        return;
    if (!may_write(log)) {
        log->n_suppressed++;
        return;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    tick_append_text(text, log->ticks->tables, loop, tick, NS_PER_MS);
    if (log->n_suppressed > 0)
        g_string_append_printf(text, "  earlier ticks that came too fast to log: %s\n",
                               format_count(log->n_suppressed).text);
    log->n_suppressed = 0;

    g_auto(GStrv) fields = journal_fields(log, loop, tick);
    log_report(tick_is_slow(tick) ? LOG_WARNING : LOG_INFO, (const char *const *)fields,
               g_strchomp(text->str));
}

static bool add_chunk(Sink *sink, SharedChunk *shared) {
    observer_add_chunk(((TickLog *)sink)->observer, shared->chunk);
    return true;
}

static void end_thread(Sink *sink, uint32_t thread) {
    observer_end_thread(((TickLog *)sink)->observer, thread);
}

static void forget_process(Sink *sink, uint32_t process) {
    builder_forget_process(((TickLog *)sink)->observer->builder, process);
}

/* The statistics know their names by id, and --max-loop-names bounds them. */
static void mark_ids(Sink *sink) {
    TickLog *log = (TickLog *)sink;
    Tables *tables = session_channel(log->session)->tables;
    observer_mark_ids(log->observer);
    FOR_EACH_IN(TickLoop, loop, log->ticks->loops) {
        sweep_mark_site(tables, loop->name);
        g_autoptr(GList) names = g_hash_table_get_values(loop->names);
        for (const GList *link = names; link; link = link->next)
            sweep_mark_site(tables, ((const TickName *)link->data)->name);
    }
}

static void flush(Sink *sink, int64_t watermark_ns, bool is_exact, G_GNUC_UNUSED SinkCallback *done,
                  G_GNUC_UNUSED void *context) {
    observer_advance(((TickLog *)sink)->observer, watermark_ns, is_exact);
}

static void close_log(Sink *sink, G_GNUC_UNUSED SinkEnd end, G_GNUC_UNUSED GBytes *all_tables,
                      G_GNUC_UNUSED SinkCallback *done, G_GNUC_UNUSED void *context) {
    g_autofree TickLog *log = (TickLog *)sink;
    observer_free(log->observer);
    ticks_free(log->ticks);
}

void tick_log_open(Session *session) {
    static const SinkOps ops = { .chunk = add_chunk,
                                 .end_thread = end_thread,
                                 .forget_process = forget_process,
                                 .mark_ids = mark_ids,
                                 .flush = flush,
                                 .close = close_log };
    TickLog *log = g_new(TickLog, 1);
    *log = (TickLog){ { &ops, .is_live = true }, session, ticks_new(), .paid_until_ns = INT64_MIN };
    log->ticks->tables = session_channel(session)->tables;
    log->ticks->on_tick = on_tick;
    log->ticks->context = log;
    log->ticks->min_duration_ns = session_spec(session)->log_min_duration_ns;
    log->ticks->max_tree_spans = limits.logged_spans;
    log->observer = observer_new(session, &log->ticks->sink);
    channel_add_sink(session_channel(session), &log->sink);
}
