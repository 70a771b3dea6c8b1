/* Makes an ImportWriter, and runs its stages at the end. */
#include <inttypes.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/import/writer/state.h"

#define SORT_MEMORY (4 * MIB)
/* This is September 2001. No machine has been up for so long, so later times count from 1970. */
#define FIRST_WALL_TIME_NS (1000000000 * NS_PER_S)

ImportWriter *import_writer_new(void) {
    ImportWriter writer = {
        .tables = tables_new(),
        .threads = thread_table_new(),
        .repairs = g_array_new(false, false, sizeof(Repair)),
        .items = sorter_new(SORT_MEMORY),
        .async = sorter_new(SORT_MEMORY),
        .flows = sorter_new(SORT_MEMORY),
        .ends = sorter_new(SORT_MEMORY),
    };
    return g_memdup2(&writer, sizeof(writer));
}

void import_writer_free(ImportWriter *writer) {
    if (!writer)
        return;
    tables_free(writer->tables);
    thread_table_free(writer->threads);
    g_array_unref(writer->repairs);
    sorter_free(writer->items);
    sorter_free(writer->async);
    sorter_free(writer->flows);
    sorter_free(writer->ends);
    g_free(writer);
}

static void add_wall_clock(ImportWriter *writer) {
    if (tables_clocks(writer->tables)->len > 0 || tables_n_threads(writer->tables) < 2)
        return;
    Pb__ClockPairing clock = PB__CLOCK_PAIRING__INIT;
    clock.monotonic_ns = clock.boot_ns = clock.wall_ns = thread_table_by_id(writer->threads, 1)->min_ns;
    if (clock.wall_ns >= FIRST_WALL_TIME_NS && clock.wall_ns <= TIME_LIMIT_NS)
        tables_add_clock(writer->tables, &clock);
}

static void warn_of_repairs(ImportWriter *writer) {
    for (guint i = 0; i < writer->repairs->len; i++) {
        const Repair *repair = &g_array_index(writer->repairs, Repair, i);
        if (repair->first_offset == NO_OFFSET)
            import_warn(writer, "%s: %s", repair->what, format_count(repair->count).text);
        else
            import_warn(writer, "%s: %s (first at byte %" PRIu64 ")", repair->what,
                        format_count(repair->count).text, repair->first_offset);
    }
}

bool import_writer_finish(ImportWriter *writer, const char *label, int fd, GError **error) {
    if (import_is_full(writer))
        return fail(error,
                    "%s has more than %s names or %s threads; split it, or raise --max-import-names or "
                    "--max-import-threads",
                    label, format_count(limits.import_names).text, format_count(limits.import_threads).text);

    g_autoptr(FileWriter) file = file_writer_new(fd, false);
    if (!import_pair_async(writer, error) || !import_count_stray_flows(writer, error) ||
        !import_pair_ends(writer, error) || !import_nest(writer, file, error))
        return false;

    /* The file is read at once and through its index, so one copy of the tables, at its end, is enough. */
    thread_table_store(writer->threads, writer->tables);
    add_wall_clock(writer);
    warn_of_repairs(writer);
    g_autoptr(GBytes) tables = tables_pack(writer->tables);
    return file_writer_finish(file, tables, error);
}
