#include "daemon/sink/tick_log.h"

#include <inttypes.h>

#include "daemon/lib/analysis/tick_text.h"
#include "daemon/lib/base/limit.h"
#include "daemon/runtime/log.h"
#include "daemon/session/session.h"
#include "daemon/sink/span_observer.h"
#include "ipc/clock.h"

/* The default rate is well inside what journald allows, so that a storm silences no other message. */
#define ENTRY_INTERVAL_NS (NS_PER_S / (int64_t)limits.logged_ticks)
#define BURST_NS (10 * NS_PER_S)

struct TickLog {
    Session *session;
    Ticks *ticks;
    Watcher *watcher;
    int64_t paid_until_ns; /* each entry uses up one interval */
    uint64_t n_suppressed;
};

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
        g_strconcat("TRACED_SESSION=", log->session->status.name, NULL),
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

TickLog *tick_log_new(Session *session) {
    TickLog *log = g_new(TickLog, 1);
    *log = (TickLog){ session, ticks_new(), .paid_until_ns = INT64_MIN };
    log->ticks->tables = session->tables;
    log->ticks->on_tick = on_tick;
    log->ticks->context = log;
    log->ticks->min_duration_ns = session->spec.log_min_duration_ns;
    log->ticks->max_tree_spans = limits.logged_spans;
    log->watcher = watcher_new(session, &log->ticks->sink);
    return log;
}

void tick_log_free(TickLog *log) {
    if (!log)
        return;
    watcher_free(log->watcher);
    ticks_free(log->ticks);
    g_free(log);
}
