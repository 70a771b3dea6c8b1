/* Keeps a recorder's tables from growing with every thread and process that comes and goes. */
#include "daemon/lib/base/units.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/ring/thread_recorder.h"

#define SWEEP_INTERVAL_NS NS_PER_S
/* Other sources than rings may have something to say of a process for a while after its end. */
#define GRACE_NS (200 * NS_PER_MS)

static void mark_members(Session *session, bool *live_threads, bool *used_processes) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, session->members);
    for (Member *member; g_hash_table_iter_next(&iterator, (void **)&member, NULL);) {
        used_processes[member->process] = true;
        for (GList *link = member->taps.head; link; link = link->next)
            live_threads[((Tap *)link->data)->writer.info.thread] = true;
    }
}

static bool is_long_gone(const Process *process, int64_t now_ns) {
    return process->id == 0 || (process->has_ending && process->end_ns < now_ns - GRACE_NS);
}

static void sweep_thread(Flight *flight, uint32_t id, int64_t now_ns) {
    Tables *tables = flight->session->tables;
    const Thread *thread = tables_thread(tables, id);
    if (thread->id == 0 || !(thread->exited || is_long_gone(tables_process(tables, thread->process), now_ns)))
        return;
    session_end_thread(flight->session, id);
    if (!store_holds_thread(flight->store, id))
        tables_forget_thread(tables, id);
}

static void sweep_rows(Flight *flight, int64_t now_ns) {
    Session *session = flight->session;
    Tables *tables = session->tables;
    g_autofree bool *live_threads = g_new0(bool, tables_n_threads(tables));
    g_autofree bool *used_processes = g_new0(bool, tables_n_processes(tables));
    mark_members(session, live_threads, used_processes);
    kernel_mark_rows(session, live_threads, used_processes);

    for (uint32_t id = 1; id < tables_n_threads(tables); id++) {
        if (!live_threads[id])
            sweep_thread(flight, id, now_ns);
        used_processes[tables_process(tables, tables_thread(tables, id)->process)->id] = true;
    }
    for (uint32_t id = 1; id < tables_n_processes(tables); id++) {
        if (used_processes[id] || tables_process(tables, id)->id == 0 ||
            !is_long_gone(tables_process(tables, id), now_ns))
            continue;
        watchers_forget_process(session, id);
        triggers_forget_process(flight->triggers, id);
        tables_forget_process(tables, id);
    }
    store_forget_counters(flight->store, tables);
}

void flight_sweep(Flight *flight, int64_t now_ns) {
    Session *session = flight->session;
    if (!session_keeps(session) ||
        (now_ns < flight->sweep_at_ns && tables_size(session->tables) < flight->sweep_at_size))
        return;
    /* With time to spare for a trigger that fires late, and then looks back. */
    if (session->spec.keep.ns)
        store_drop_before(flight->store, flight_horizon(flight, now_ns) - SWEEP_INTERVAL_NS);
    sweep_rows(flight, now_ns);
    session_count_names(session);
    flight->sweep_at_ns = now_ns + SWEEP_INTERVAL_NS;
    flight->sweep_at_size = tables_size(session->tables) + flight->store->max_cost / 64;
}
