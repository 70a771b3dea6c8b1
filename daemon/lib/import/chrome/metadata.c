/* Reads metadata events, and the keys beside the list of events. */
#include "daemon/lib/base/limit.h"
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/import/numbers.h"

void chrome_metadata(Chrome *chrome, const RawEvent *event, const char *pid, const char *tid) {
    const char *kind = field_text(event, FIELD_NAME), *name = chrome_find_arg(event, "name")->text;
    if (g_str_equal(kind, "process_name"))
        row_set_text(&thread_table_process(import_threads(chrome->writer), pid)->row->name, name);
    else if (g_str_equal(kind, "thread_name"))
        row_set_text(&chrome_thread(chrome, pid, tid)->entry->row->name, name);
    chrome_own_metadata(chrome, event, pid, tid);
    chrome->handler.stop |= import_is_full(chrome->writer);
}

/* Reads the wall clock's time at `ts` 0, as clang and PyTorch give it. */
static bool read_time_base(const char *key, const char *text, int64_t *ret_ns) {
    if (g_str_equal(key, "beginningOfTime"))
        return parse_microseconds(text, ret_ns);
    return g_str_equal(key, "baseTimeNanoseconds") &&
           g_ascii_string_to_signed(text, 10, 0, TIME_LIMIT_NS, ret_ns, NULL);
}

void chrome_fact(EventHandler *handler, const char *key, const char *value, bool described) {
    Chrome *chrome = (Chrome *)handler;
    Pb__ClockPairing clock = PB__CLOCK_PAIRING__INIT;
    if (chrome->own)
        return;
    if (described && tables_meta(chrome->tables)->len < limits.import_facts)
        tables_put_meta(chrome->tables, key, value);
    else if (!described && read_time_base(key, value, &clock.wall_ns))
        tables_add_clock(chrome->tables, &clock);
}
