#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/tables/rows.h"

/* protobuf-c leaves out an optional number unless its flag is set, so a row's copy would lose it. */
#define KEEP_IF_SET(row, field) ((row).has_##field = (row).field != 0)

static guint site_hash(const void *key) {
    const Site *site = key;
    return (g_str_hash(site->name) * 31 + g_str_hash(site->category)) * 31 + site->line;
}

static gboolean site_equal(const void *left, const void *right) {
    const Site *a = left, *b = right;
    return a->kind == b->kind && a->line == b->line && g_str_equal(a->name, b->name) &&
           g_str_equal(a->category, b->category) && g_str_equal(a->file, b->file) &&
           g_str_equal(a->detail, b->detail);
}

static guint mapping_hash(const void *key) {
    return g_str_hash(((const MappedFile *)key)->path);
}

static gboolean mapping_equal(const void *left, const void *right) {
    const MappedFile *a = left, *b = right;
    return a->inode == b->inode && g_str_equal(a->path, b->path) && g_str_equal(a->build_id, b->build_id);
}

static guint frame_hash(const void *key) {
    const StackFrame *frame = key;
    return (frame->function * 0x9e3779b1 + (guint)frame->offset) * 31 + frame->line;
}

static gboolean frame_equal(const void *left, const void *right) {
    const StackFrame *a = left, *b = right;
    return a->function == b->function && a->mapping == b->mapping && a->offset == b->offset &&
           a->line == b->line && a->kind == b->kind && a->inlined == b->inlined &&
           a->needs_name == b->needs_name && g_str_equal(a->file, b->file);
}

static guint stack_hash(const void *key) {
    const CallStack *stack = key;
    return stack->parent * 0x9e3779b1 + stack->frame;
}

static gboolean stack_equal(const void *left, const void *right) {
    const CallStack *a = left, *b = right;
    return a->frame == b->frame && a->parent == b->parent && a->cut == b->cut;
}

static void add_stand_ins(Tables *tables) {
    Site site = PB__SITE__INIT;
    Process process = PB__PROCESS__INIT;
    Thread thread = PB__THREAD__INIT;
    MappedFile mapping = PB__MAPPED_FILE__INIT;
    StackFrame frame = PB__STACK_FRAME__INIT;
    CallStack stack = PB__CALL_STACK__INIT;
    site.name = process.name = thread.name = "(unknown)";
    mapping.path = "";
    const void *rows[N_TABLES_WITH_IDS] = { &site, &process, &thread, &mapping, &frame, &stack };
    for (TableKind kind = 0; kind < N_TABLES_WITH_IDS; kind++)
        g_ptr_array_add(tables->of[kind].rows, row_copy(rows[kind]));
}

Tables *tables_new(void) {
    Tables *tables = g_new0(Tables, 1);
    for (RowTable *table = tables->of; table < tables->of + N_TABLES; table++)
        *table = (RowTable){ g_ptr_array_new_with_free_func(row_free), g_hash_table_new(NULL, NULL) };
    tables->of[TABLE_SITES].interned = g_hash_table_new(site_hash, site_equal);
    tables->of[TABLE_MAPPINGS].interned = g_hash_table_new(mapping_hash, mapping_equal);
    tables->of[TABLE_FRAMES].interned = g_hash_table_new(frame_hash, frame_equal);
    tables->of[TABLE_STACKS].interned = g_hash_table_new(stack_hash, stack_equal);
    tables->first_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    tables->names = g_array_new(false, true, sizeof(SiteName));
    tables->base_positions = g_hash_table_new(NULL, NULL);
    tables->about = row_copy(&(Pb__About)PB__ABOUT__INIT);
    add_stand_ins(tables);
    return tables;
}

void tables_free(Tables *tables) {
    if (!tables)
        return;
    for (RowTable *table = tables->of; table < tables->of + N_TABLES; table++) {
        g_clear_pointer(&table->interned, g_hash_table_unref);
        g_clear_pointer(&table->marks, g_array_unref);
        g_hash_table_unref(table->changed);
        g_ptr_array_unref(table->rows);
        g_queue_clear(&table->vacant);
    }
    g_hash_table_unref(tables->first_by_name);
    g_hash_table_unref(tables->base_positions);
    g_array_unref(tables->names);
    row_free(tables->about);
    g_free(tables);
}

/*
 * Bytes that are not UTF-8 become U+FFFD, which could make one name of two, as of "größe" and "grüße" in
 * Latin-1. The first such name keeps that form, and any other gets octal escapes for its bytes.
 */
static uint32_t intern_invalid_name(Tables *tables, Site row) {
    g_autofree char *repaired = g_utf8_make_valid(row.name, -1), *escaped = g_strescape(row.name, NULL);
    uint32_t first = GPOINTER_TO_UINT(g_hash_table_lookup(tables->first_by_name, repaired));
    uint32_t hash = g_str_hash(row.name) | 1U << 31;
    if (first && g_array_index(tables->names, SiteName, first).raw_hash != hash)
        row.name = escaped;
    uint32_t id = rows_intern(tables, TABLE_SITES, &row);
    g_array_index(tables->names, SiteName, id).raw_hash = hash;
    return id;
}

uint32_t tables_intern_site(Tables *tables, const Site *site) {
    Site row = *site;
    KEEP_IF_SET(row, line);
    if (!g_utf8_validate(row.name, -1, NULL))
        return intern_invalid_name(tables, row);
    return rows_intern(tables, TABLE_SITES, &row);
}

bool tables_has_site(const Tables *tables, const Site *site) {
    Site row = *site;
    KEEP_IF_SET(row, line);
    return g_hash_table_contains(tables->of[TABLE_SITES].interned, &row);
}

uint32_t tables_intern_mapping(Tables *tables, const MappedFile *mapping) {
    MappedFile row = *mapping;
    KEEP_IF_SET(row, inode);
    return rows_intern(tables, TABLE_MAPPINGS, &row);
}

static StackFrame flagged_frame(StackFrame row) {
    KEEP_IF_SET(row, mapping);
    KEEP_IF_SET(row, offset);
    KEEP_IF_SET(row, line);
    KEEP_IF_SET(row, kind);
    KEEP_IF_SET(row, inlined);
    KEEP_IF_SET(row, needs_name);
    return row;
}

uint32_t tables_intern_frame(Tables *tables, const StackFrame *frame) {
    StackFrame row = flagged_frame(*frame);
    return rows_intern(tables, TABLE_FRAMES, &row);
}

static CallStack flagged_stack(CallStack row) {
    KEEP_IF_SET(row, parent);
    KEEP_IF_SET(row, cut);
    return row;
}

uint32_t tables_intern_stack(Tables *tables, const CallStack *stack) {
    CallStack row = flagged_stack(*stack);
    return rows_intern(tables, TABLE_STACKS, &row);
}

void tables_put_stack(Tables *tables, const CallStack *stack) {
    CallStack row = flagged_stack(*stack);
    rows_put(tables, TABLE_STACKS, &row);
}

/* The row stays where it is, because readers of a live stream hold pointers to its name. */
void tables_relocate_site(Tables *tables, const Site *site) {
    RowTable *table = &tables->of[TABLE_SITES];
    Site *row = table->rows->pdata[site->id];
    if (site_equal(row, site))
        return;
    Site *copy = row_copy(site), old = *row;
    if (g_hash_table_lookup(table->interned, row) == row)
        g_hash_table_remove(table->interned, row);

    row->file = copy->file;
    row->detail = copy->detail;
    PB_SET(row, line, site->line);
    tables->size += row_size(row) - row_size(&old);
    g_hash_table_add(table->changed, GUINT_TO_POINTER(row->id));
    copy->file = old.file;
    copy->detail = old.detail;
    row_free(copy);
}

void tables_put_site(Tables *tables, const Site *site) {
    const Site *row = tables_site(tables, site->id);
    if (row->id && row->kind == site->kind && g_str_equal(row->name, site->name) &&
        g_str_equal(row->category, site->category))
        tables_relocate_site(tables, site);
    else
        rows_put(tables, TABLE_SITES, site);
}

static void *base_key(const Pb__CounterBase *base) {
    return GSIZE_TO_POINTER((uint64_t)base->process << 32 | base->site);
}

/* The last row takes the place of each row that goes. */
static void forget_counter_bases(Tables *tables, uint32_t process) {
    RowTable *table = &tables->of[TABLE_COUNTER_BASES];
    for (guint i = table->rows->len; i-- > 0;) {
        const Pb__CounterBase *base = table->rows->pdata[i];
        if (base->process != process)
            continue;
        g_hash_table_remove(tables->base_positions, base_key(base));
        tables->size -= row_size(base);
        g_ptr_array_remove_index_fast(table->rows, i);
        g_hash_table_remove(table->changed, GUINT_TO_POINTER(table->rows->len));
        if (i == table->rows->len)
            continue;
        g_hash_table_insert(tables->base_positions, base_key(table->rows->pdata[i]), GUINT_TO_POINTER(i + 1));
        g_hash_table_add(table->changed, GUINT_TO_POINTER(i));
    }
}

void tables_forget_process(Tables *tables, uint32_t id) {
    forget_counter_bases(tables, id);
    rows_forget(tables, TABLE_PROCESSES, id);
}

void tables_forget_thread(Tables *tables, uint32_t id) {
    rows_forget(tables, TABLE_THREADS, id);
}

void tables_reuse_missing_ids(Tables *tables) {
    for (TableKind kind = 0; kind < N_TABLES_WITH_IDS; kind++)
        for (uint32_t id = 1; id < tables->of[kind].rows->len; id++)
            if (!tables->of[kind].rows->pdata[id])
                rows_forget(tables, kind, id);
}

void tables_forget_outages_before(Tables *tables, int64_t ns) {
    GPtrArray *rows = tables->of[TABLE_NOTICES].rows;
    for (guint i = rows->len; i-- > 0;) {
        const Notice *notice = rows->pdata[i];
        if (notice->kind != PB__NOTICE__KIND__OUTAGE || notice->end_ns >= ns)
            continue;
        tables->size -= row_size(notice);
        g_ptr_array_remove_index(rows, i);
        g_hash_table_remove(tables->of[TABLE_NOTICES].changed, GUINT_TO_POINTER(rows->len));
    }
}

uint32_t tables_put_process(Tables *tables, const Process *process) {
    return rows_put(tables, TABLE_PROCESSES, process);
}

uint32_t tables_put_thread(Tables *tables, const Thread *thread) {
    return rows_put(tables, TABLE_THREADS, thread);
}

void tables_put_about(Tables *tables, const Pb__About *about) {
    /* Protobuf merges two messages that are laid end to end, but would join their lists. */
    Pb__About old = *tables->about;
    if (about->n_command > 0)
        old.n_command = 0;
    if (about->overhead)
        old.overhead = NULL;
    size_t old_size = pb__about__get_packed_size(&old), size = old_size + pb__about__get_packed_size(about);
    g_autofree uint8_t *both = g_malloc(size + 1);
    pb__about__pack(&old, both);
    pb__about__pack(about, both + old_size);

    row_free(tables->about);
    tables->about = pb__about__unpack(NULL, size, both);
    row_repair(&tables->about->base);
    tables->about_changed = true;
}

void tables_put_meta(Tables *tables, const char *key, const char *value) {
    Pb__Meta meta = PB__META__INIT;
    meta.key = (char *)key;
    meta.value = (char *)value;
    Pb__Meta *copy = row_copy(&meta.base);

    const GPtrArray *rows = tables->of[TABLE_META].rows;
    guint position = 0;
    while (position < rows->len && !g_str_equal(((Pb__Meta *)rows->pdata[position])->key, copy->key))
        position++;
    rows_store(tables, TABLE_META, position, copy);
}

void tables_put_counter_base(Tables *tables, const Pb__CounterBase *base) {
    void *key = base_key(base);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(tables->base_positions, key));
    if (!number) {
        number = tables->of[TABLE_COUNTER_BASES].rows->len + 1;
        g_hash_table_insert(tables->base_positions, key, GUINT_TO_POINTER(number));
    }
    rows_store(tables, TABLE_COUNTER_BASES, number - 1, row_copy(&base->base));
}

/* A finished file holds its rows twice, and a notice has no key to tell a repeat by. */
static bool already_holds(const GPtrArray *rows, const ProtobufCMessage *row) {
    g_autoptr(GBytes) packed = row_pack(row);
    for (guint i = 0; i < rows->len; i++) {
        g_autoptr(GBytes) other = row_pack(rows->pdata[i]);
        if (g_bytes_equal(packed, other))
            return true;
    }
    return false;
}

void tables_add_clock(Tables *tables, const Pb__ClockPairing *pairing) {
    const GPtrArray *rows = tables->of[TABLE_CLOCKS].rows;
    const Pb__ClockPairing *last = rows->len ? rows->pdata[rows->len - 1] : NULL;
    if (!last || last->monotonic_ns < pairing->monotonic_ns)
        rows_store(tables, TABLE_CLOCKS, rows->len, row_copy(&pairing->base));
}

void tables_add_notice(Tables *tables, const Notice *notice) {
    const GPtrArray *rows = tables->of[TABLE_NOTICES].rows;
    if (rows->len < limits.notices && !already_holds(rows, &notice->base))
        rows_store(tables, TABLE_NOTICES, rows->len, row_copy(&notice->base));
}

static const void *row_by_id(const Tables *tables, TableKind kind, uint32_t id) {
    const GPtrArray *rows = tables->of[kind].rows;
    return id < rows->len && rows->pdata[id] ? rows->pdata[id] : rows->pdata[0];
}

const Site *tables_site(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_SITES, id);
}

const Process *tables_process(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_PROCESSES, id);
}

const Thread *tables_thread(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_THREADS, id);
}

const MappedFile *tables_mapping(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_MAPPINGS, id);
}

const StackFrame *tables_frame(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_FRAMES, id);
}

const CallStack *tables_stack(const Tables *tables, uint32_t id) {
    return row_by_id(tables, TABLE_STACKS, id);
}

uint32_t tables_n_sites(const Tables *tables) {
    return tables->of[TABLE_SITES].rows->len;
}

uint32_t tables_n_processes(const Tables *tables) {
    return tables->of[TABLE_PROCESSES].rows->len;
}

uint32_t tables_n_threads(const Tables *tables) {
    return tables->of[TABLE_THREADS].rows->len;
}

uint32_t tables_n_mappings(const Tables *tables) {
    return tables->of[TABLE_MAPPINGS].rows->len;
}

uint32_t tables_n_frames(const Tables *tables) {
    return tables->of[TABLE_FRAMES].rows->len;
}

uint32_t tables_n_stacks(const Tables *tables) {
    return tables->of[TABLE_STACKS].rows->len;
}

uint32_t tables_name_id(const Tables *tables, uint32_t site) {
    return site < tables->names->len ? g_array_index(tables->names, SiteName, site).id : 0;
}

const Pb__About *tables_about(const Tables *tables) {
    return tables->about;
}

const GPtrArray *tables_meta(const Tables *tables) {
    return tables->of[TABLE_META].rows;
}

const GPtrArray *tables_clocks(const Tables *tables) {
    return tables->of[TABLE_CLOCKS].rows;
}

const GPtrArray *tables_counter_bases(const Tables *tables) {
    return tables->of[TABLE_COUNTER_BASES].rows;
}

const GPtrArray *tables_notices(const Tables *tables) {
    return tables->of[TABLE_NOTICES].rows;
}

size_t tables_size(const Tables *tables) {
    return tables->size;
}

KeyKind tables_key_kind(const Tables *tables, uint32_t site) {
    return site < tables->names->len ? g_array_index(tables->names, SiteName, site).key_kind : KEY_PLAIN;
}
