#include "daemon/lib/import/chrome/chrome.h"

#include <inttypes.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/reader.h"

#define SORT_MEMORY (4 * MIB)
/* September 2001. No machine has been up for so long, so later times count from 1970. */
#define FIRST_WALL_TIME_NS (1000000000 * NS_PER_S)

static guint name_hash(const void *site) {
    return g_str_hash(((const Site *)site)->name);
}

static gboolean name_equal(const void *left, const void *right) {
    const Site *a = left, *b = right;
    return g_str_equal(a->name, b->name) && g_str_equal(a->category, b->category);
}

static void site_free(void *site) {
    pb__site__free_unpacked(site, NULL);
}

static void import_clear(Import *import) {
    tables_free(import->tables);
    roster_free(import->roster);
    g_string_free(import->packed, true);
    sorter_free(import->items);
    sorter_free(import->async);
    sorter_free(import->flows);
    sorter_free(import->usd_items);
    g_hash_table_unref(import->usd_labels);
    g_hash_table_unref(import->own_sites);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Import, import_clear)

static bool check_contents(const Import *import, const char *label, GError **error) {
    if (import->handler.stop)
        return fail(
            error,
            "%s has more than %s names or %s threads; split it, or raise --max-import-names or --max-import-threads",
            label, format_count(limits.import_names).text, format_count(limits.import_threads).text);

    const Repairs *repairs = &import->repairs;
    Repair fault = repairs->counts[REPAIR_NO_PHASE] ? REPAIR_NO_PHASE : REPAIR_BROKEN;
    if (import->n_events == 0 && repairs->counts[fault])
        return fail(error,
                    "%s is not a trace: at byte %" PRIu64
                    ", its list holds no event with a \"ph\"; expected a .traced file or Chrome JSON",
                    label, repairs->first_offsets[fault]);
    return true;
}

static void add_wall_clock(Import *import) {
    if (import->own || tables_clocks(import->tables)->len > 0 || tables_n_threads(import->tables) < 2)
        return;
    Pb__ClockPairing clock = PB__CLOCK_PAIRING__INIT;
    clock.monotonic_ns = clock.boot_ns = clock.wall_ns = roster_by_id(import->roster, 1)->min_ns;
    if (clock.wall_ns >= FIRST_WALL_TIME_NS && clock.wall_ns <= TIME_LIMIT_NS)
        tables_add_clock(import->tables, &clock);
}

/* The file is read at once and through its index, so one copy of the tables, at its end, is enough. */
static bool write_capture(Import *import, int fd, GError **error) {
    g_autoptr(FileWriter) file = file_writer_new(fd, false);
    if (!import_replay(import, file, error))
        return false;

    roster_store(import->roster, import->tables);
    add_wall_clock(import);
    repairs_add_notices(&import->repairs, import->tables);
    g_autoptr(GBytes) tables = tables_pack(import->tables);
    return file_writer_finish(file, tables, error);
}

bool import_json(int input_fd, const char *label, int output_fd, GError **error) {
    g_auto(Import) import = {
        .handler = { import_event, import_usd_event, import_usd_thread, import_fact },
        .tables = tables_new(),
        .roster = roster_new(),
        .packed = g_string_new(NULL),
        .items = sorter_new(SORT_MEMORY),
        .async = sorter_new(SORT_MEMORY),
        .flows = sorter_new(SORT_MEMORY),
        .usd_items = sorter_new(SORT_MEMORY),
        .usd_labels = g_hash_table_new(NULL, NULL),
        .own_sites = g_hash_table_new_full(name_hash, name_equal, site_free, NULL),
    };
    return read_trace(input_fd, label, &import.handler, &import.repairs, error) &&
           check_contents(&import, label, error) && import_usd_finish(&import, error) &&
           import_pair_async(&import, error) && import_count_stray_flows(&import, error) &&
           write_capture(&import, output_fd, error);
}
