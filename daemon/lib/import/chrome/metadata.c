/* Metadata events, and the keys beside the list of events. */
#include "daemon/lib/base/limit.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/numbers.h"

void import_metadata(Import *import, const RawEvent *event, const char *pid, const char *tid) {
    const char *kind = field_text(event, FIELD_NAME),
               *name = token_text(event, import_find_arg(event, "name"));
    if (g_str_equal(kind, "process_name"))
        row_set_text(&roster_process(import->roster, pid)->row->name, name);
    else if (g_str_equal(kind, "thread_name"))
        row_set_text(&roster_thread(import->roster, pid, tid)->row->name, name);
    import_own_metadata(import, event, pid, tid);
}

/* The wall clock's reading at `ts` 0, as clang and PyTorch give it. */
static bool read_time_base(const char *key, const char *text, int64_t *ret_ns) {
    if (g_str_equal(key, "beginningOfTime"))
        return parse_microseconds(text, ret_ns);
    return g_str_equal(key, "baseTimeNanoseconds") &&
           g_ascii_string_to_signed(text, 10, 0, TIME_LIMIT_NS, ret_ns, NULL);
}

void import_fact(EventHandler *handler, const char *key, const char *value, bool described) {
    Import *import = (Import *)handler;
    Pb__ClockPairing clock = PB__CLOCK_PAIRING__INIT;
    if (import->own)
        return;
    if (described && tables_meta(import->tables)->len < limits.import_facts)
        tables_put_meta(import->tables, key, value);
    else if (!described && read_time_base(key, value, &clock.wall_ns))
        tables_add_clock(import->tables, &clock);
}
