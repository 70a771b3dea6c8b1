/*
 * This folder is the source that turns the records of clients' rings into a session's chunks; start at
 * ring_source.h. This file follows the levels of counters.
 */
#include "daemon/source/ring/counter_levels.h"

#include "daemon/session/counter_state.h"

static void merge(CounterLevels *levels, const CounterState *counter) {
    levels->counters = levels->counters ?: counter_states_new();
    counter_states_merge(levels->counters, counter);
}

void counter_levels_take_chunk(CounterLevels *levels, const Tables *tables, const Chunk *chunk) {
    if (chunk->info.kinds & 1U << EVENT_GAP)
        levels->lost_until_ns = MAX(levels->lost_until_ns, chunk->info.max_ns);
    g_autoptr(GArray) counters = counter_states_of_chunk(tables, chunk);
    for (guint i = 0; counters && i < counters->len; i++)
        merge(levels, &g_array_index(counters, CounterState, i));
}

static gboolean lacks_site(void *counter, G_GNUC_UNUSED void *value, void *tables) {
    return tables_site(tables, ((const CounterState *)counter)->site)->id == 0;
}

void counter_levels_forget_ids(CounterLevels *levels, const Tables *tables) {
    if (levels->counters && g_hash_table_foreach_remove(levels->counters, lacks_site, (void *)tables) > 0)
        levels->has_start = false;
}

void counter_levels_clear(CounterLevels *levels) {
    g_clear_pointer(&levels->counters, g_hash_table_unref);
}

/* A set that falls among another thread's adds leaves it open which of those adds still count. */
static bool is_certain(const CounterLevels *levels, const CounterState *counter) {
    if (counter->set_ns == INT64_MIN)
        return levels->has_start && levels->lost_until_ns == 0;
    return counter->set_ns >= levels->lost_until_ns && counter->first_add_ns >= counter->set_ns;
}

static void put_base(Tables *tables, Pb__CounterBase base, Site site) {
    site.kind = PB__SITE__KIND__COUNTER;
    site.detail = "";
    base.site = tables_intern_site(tables, &site);
    tables_put_counter_base(tables, &base);
}

Tables *counter_levels_save(const CounterLevels *levels, const Tables *tables) {
    Tables *saved = tables_new();
    if (!levels->counters)
        return saved;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, levels->counters);
    for (CounterState *counter; g_hash_table_iter_next(&iterator, (void **)&counter, NULL);)
        if (is_certain(levels, counter))
            put_base(saved, counter_state_to_base(counter), *tables_site(tables, counter->site));
    return saved;
}

void counter_levels_restore(CounterLevels *levels, const Tables *saved, Tables *tables, uint32_t process) {
    const GPtrArray *bases = tables_counter_bases(saved);
    for (guint i = 0; i < bases->len; i++) {
        Pb__CounterBase base = *(Pb__CounterBase *)bases->pdata[i];
        base.process = process;
        base.site = tables_intern_site(tables, tables_site(saved, base.site));
        tables_put_counter_base(tables, &base);
        CounterState counter = counter_state_of_base(tables, &base);
        merge(levels, &counter);
    }
}
