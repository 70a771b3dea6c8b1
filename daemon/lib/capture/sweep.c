#include "daemon/lib/capture/sweep.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/capture/tables/rows.h"

static const TableKind swept_kinds[] = { TABLE_STACKS, TABLE_FRAMES, TABLE_MAPPINGS, TABLE_SITES };

void sweep_begin(Tables *tables) {
    for (size_t i = 0; i < G_N_ELEMENTS(swept_kinds); i++) {
        RowTable *table = &tables->of[swept_kinds[i]];
        g_clear_pointer(&table->marks, g_array_unref);
        table->marks = g_array_sized_new(false, true, sizeof(bool), table->rows->len);
    }
}

void sweep_mark_site(Tables *tables, uint32_t site) {
    rows_mark(tables, TABLE_SITES, site);
}

void sweep_mark_stack(Tables *tables, uint32_t stack) {
    rows_mark(tables, TABLE_STACKS, stack);
}

static void mark_event(Tables *tables, const Event *event) {
    sweep_mark_site(tables, event->site);
    sweep_mark_site(tables, event->track);
    sweep_mark_stack(tables, event->stack ?: sample_stack(event));
    if (event->kind != EVENT_SAMPLE || event->value.type < VALUE_STRING)
        return;
    Backtrace sites;
    sample_sites(tables, event, &sites);
    for (uint32_t i = 0; i < sites.depth; i++)
        sweep_mark_site(tables, sites.ids[i]);
}

void sweep_mark_chunk(Tables *tables, const ChunkInfo *info, const uint8_t *data, size_t size) {
    ChunkReader reader;
    OpenSpan open[CHUNK_MAX_FRAMES];
    if (!tables->of[TABLE_SITES].marks ||
        !chunk_reader_init_parts(&reader, info, data, size, UINT32_MAX, open))
        return;
    for (uint32_t i = 0; i < MIN(info->depth, CHUNK_MAX_FRAMES); i++)
        sweep_mark_site(tables, open[i].site);
    for (Event event; chunk_reader_next(&reader, &event);)
        if (event.kind != EVENT_END)
            mark_event(tables, &event);
}

static bool is_marked(const Tables *tables, TableKind kind, uint32_t id) {
    const GArray *marks = tables->of[kind].marks;
    return id < marks->len && g_array_index(marks, bool, id);
}

/* Each table is done before those that its rows refer to. */
static void mark_references(Tables *tables) {
    for (uint32_t id = 1; id < tables_n_stacks(tables); id++) {
        /* A reused id may be lower than its parent's, so the parents are followed at once. */
        for (const CallStack *stack = tables_stack(tables, id); is_marked(tables, TABLE_STACKS, id);) {
            rows_mark(tables, TABLE_FRAMES, stack->frame);
            if (!rows_mark(tables, TABLE_STACKS, stack->parent))
                break;
            stack = tables_stack(tables, stack->parent);
        }
    }
    for (uint32_t id = 1; id < tables_n_frames(tables); id++)
        if (is_marked(tables, TABLE_FRAMES, id)) {
            rows_mark(tables, TABLE_MAPPINGS, tables_frame(tables, id)->mapping);
            sweep_mark_site(tables, tables_frame(tables, id)->function);
        }
    for (guint i = 0; i < tables_notices(tables)->len; i++)
        sweep_mark_site(tables, ((const Notice *)tables_notices(tables)->pdata[i])->site);
    for (uint32_t id = 1; id < tables_n_sites(tables); id++)
        if (is_marked(tables, TABLE_SITES, id))
            sweep_mark_site(tables, tables_name_id(tables, id));
}

/* A base has no id, so the table is made anew from the bases that stay. */
static void sweep_counter_bases(Tables *tables) {
    RowTable *table = &tables->of[TABLE_COUNTER_BASES];
    g_autoptr(GPtrArray) bases = g_steal_pointer(&table->rows);
    table->rows = g_ptr_array_new_with_free_func(row_free);
    g_hash_table_remove_all(table->changed);
    g_hash_table_remove_all(tables->base_positions);
    for (guint i = 0; i < bases->len; i++) {
        const Pb__CounterBase *base = bases->pdata[i];
        tables->size -= row_size(base);
        if (tables_process(tables, base->process)->id &&
            is_marked(tables, TABLE_SITES, tables_name_id(tables, base->site))) {
            sweep_mark_site(tables, base->site);
            tables_put_counter_base(tables, base);
        }
    }
}

static size_t forget_unmarked(Tables *tables, TableKind kind, bool takes_first_of_name) {
    size_t n_forgotten = 0;
    for (uint32_t id = 1; id < tables->of[kind].rows->len; id++) {
        if (!rows_find(tables, kind, id) || is_marked(tables, kind, id))
            continue;
        if (kind == TABLE_SITES && tables_name_id(tables, id) == id) {
            if (!takes_first_of_name)
                continue;
            /* The other sites of its name are gone, which saves the search for a successor. */
            g_array_index(tables->names, SiteName, id).is_shared = false;
        }
        rows_forget(tables, kind, id);
        n_forgotten++;
    }
    return n_forgotten;
}

size_t sweep_finish(Tables *tables) {
    mark_references(tables);
    sweep_counter_bases(tables);
    size_t n_forgotten = forget_unmarked(tables, TABLE_SITES, false);
    for (size_t i = 0; i < G_N_ELEMENTS(swept_kinds); i++) {
        n_forgotten += forget_unmarked(tables, swept_kinds[i], true);
        g_clear_pointer(&tables->of[swept_kinds[i]].marks, g_array_unref);
    }
    return n_forgotten;
}

/* The rows after it move down, so all count as changed. Readers pass over those that they have already. */
static void remove_row(Tables *tables, TableKind kind, guint position) {
    RowTable *table = &tables->of[kind];
    tables->size -= row_size(table->rows->pdata[position]);
    g_ptr_array_remove_index(table->rows, position);
    g_hash_table_remove(table->changed, GUINT_TO_POINTER(table->rows->len));
    for (; position < table->rows->len; position++)
        g_hash_table_add(table->changed, GUINT_TO_POINTER(position));
}

bool sweep_old_notices(Tables *tables, unsigned n_kept) {
    size_t former_size = tables->size;
    unsigned n_warnings = 0, n_others = 0;
    for (guint i = tables_notices(tables)->len; i-- > 0;) {
        const Notice *notice = tables_notices(tables)->pdata[i];
        unsigned *n_later = notice->kind == PB__NOTICE__KIND__WARNING ? &n_warnings : &n_others;
        if (++*n_later > n_kept)
            remove_row(tables, TABLE_NOTICES, i);
    }
    while (tables_clocks(tables)->len > n_kept)
        remove_row(tables, TABLE_CLOCKS, 0);
    return tables->size != former_size;
}
