#include "daemon/lib/capture/tables.h"

#include "daemon/lib/base/limit.h"

/* A file's ids may skip ahead where a frame was damaged, but not so far that the hole exhausts memory. */
#define MAX_ID (1U << 24)
#define ROW_OVERHEAD 256

typedef enum TableKind {
    TABLE_SITES,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_META,
    TABLE_CLOCKS,
    TABLE_COUNTER_BASES,
    TABLE_NOTICES,
    N_TABLES,
} TableKind;

#define N_TABLES_WITH_IDS (TABLE_THREADS + 1)

struct Tables {
    GPtrArray *rows[N_TABLES];
    GHashTable *changed[N_TABLES];    /* positions */
    GQueue vacant[N_TABLES_WITH_IDS]; /* ids, longest unused first */
    Pb__About *about;
    bool about_changed;
    GHashTable *site_ids;       /* Site * -> id */
    GHashTable *first_by_name;  /* name -> id */
    GArray *name_ids;           /* uint32_t by site */
    GHashTable *base_positions; /* process << 32 | site -> position + 1 */
    size_t size;
};

static void row_free(void *row) {
    if (row)
        protobuf_c_message_free_unpacked(row, NULL);
}

static void repair_text(char **text, const void *default_text) {
    if (!*text || *text == default_text || g_utf8_validate(*text, -1, NULL))
        return;
    char *valid = g_utf8_make_valid(*text, -1);
    free(*text);
    *text = valid;
}

static void repair_row(ProtobufCMessage *row) {
    for (unsigned i = 0; i < row->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &row->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_STRING)
            continue;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            repair_text(G_STRUCT_MEMBER_P(row, field->offset), field->default_value);
            continue;
        }
        for (size_t n = 0; n < G_STRUCT_MEMBER(size_t, row, field->quantifier_offset); n++)
            repair_text(&G_STRUCT_MEMBER(char **, row, field->offset)[n], NULL);
    }
}

static GBytes *pack(const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *data = g_malloc(size + 1);
    return g_bytes_new_take(data, protobuf_c_message_pack(message, data));
}

static void *row_copy(const ProtobufCMessage *row) {
    g_autoptr(GBytes) packed = pack(row);
    ProtobufCMessage *copy = protobuf_c_message_unpack(row->descriptor, NULL, g_bytes_get_size(packed),
                                                       g_bytes_get_data(packed, NULL));
    repair_row(copy);
    return copy;
}

static size_t row_size(const void *row) {
    return row ? ROW_OVERHEAD + protobuf_c_message_get_packed_size(row) : 0;
}

static void store(Tables *tables, TableKind kind, uint32_t position, void *row) {
    GPtrArray *rows = tables->rows[kind];
    if (position >= rows->len)
        g_ptr_array_set_size(rows, (int)position + 1);
    tables->size += row_size(row) - row_size(rows->pdata[position]);
    row_free(rows->pdata[position]);
    rows->pdata[position] = row;
    if (position > 0 || kind >= N_TABLES_WITH_IDS)
        g_hash_table_add(tables->changed[kind], GUINT_TO_POINTER(position));
}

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

Tables *tables_new(void) {
    Tables *tables = g_new0(Tables, 1);
    for (int kind = 0; kind < N_TABLES; kind++) {
        tables->rows[kind] = g_ptr_array_new_with_free_func(row_free);
        tables->changed[kind] = g_hash_table_new(NULL, NULL);
    }
    tables->site_ids = g_hash_table_new(site_hash, site_equal);
    tables->first_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    tables->name_ids = g_array_new(false, true, sizeof(uint32_t));
    tables->base_positions = g_hash_table_new(NULL, NULL);

    Pb__About about = PB__ABOUT__INIT;
    Site site = PB__SITE__INIT;
    Process process = PB__PROCESS__INIT;
    Thread thread = PB__THREAD__INIT;
    site.name = process.name = thread.name = "(unknown)";
    tables->about = row_copy(&about.base);
    store(tables, TABLE_SITES, 0, row_copy(&site.base));
    store(tables, TABLE_PROCESSES, 0, row_copy(&process.base));
    store(tables, TABLE_THREADS, 0, row_copy(&thread.base));
    return tables;
}

void tables_free(Tables *tables) {
    if (!tables)
        return;
    g_hash_table_unref(tables->site_ids);
    g_hash_table_unref(tables->first_by_name);
    g_hash_table_unref(tables->base_positions);
    g_array_unref(tables->name_ids);
    for (int kind = 0; kind < N_TABLES; kind++) {
        g_ptr_array_unref(tables->rows[kind]);
        g_hash_table_unref(tables->changed[kind]);
    }
    for (int kind = 0; kind < N_TABLES_WITH_IDS; kind++)
        g_queue_clear(&tables->vacant[kind]);
    row_free(tables->about);
    g_free(tables);
}

static void add_site(Tables *tables, Site *site) {
    store(tables, TABLE_SITES, site->id, site);
    g_hash_table_insert(tables->site_ids, site, GUINT_TO_POINTER(site->id));

    uint32_t first = GPOINTER_TO_UINT(g_hash_table_lookup(tables->first_by_name, site->name));
    if (!first)
        g_hash_table_insert(tables->first_by_name, site->name, GUINT_TO_POINTER(first = site->id));
    g_array_set_size(tables->name_ids, tables_n_sites(tables));
    g_array_index(tables->name_ids, uint32_t, site->id) = first;
}

uint32_t tables_intern_site(Tables *tables, const Site *site) {
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(tables->site_ids, site));
    if (id)
        return id;

    Site *copy = row_copy(&site->base);
    id = GPOINTER_TO_UINT(g_hash_table_lookup(tables->site_ids, copy)); /* repair may have changed it */
    if (id) {
        row_free(copy);
        return id;
    }
    if (site->line)
        PB_SET(copy, line, site->line);
    copy->id = tables_n_sites(tables);
    add_site(tables, copy);
    return copy->id;
}

void tables_relocate_site(Tables *tables, const Site *site) {
    Site *row = tables->rows[TABLE_SITES]->pdata[site->id];
    if (site_equal(row, site))
        return;
    Site *copy = row_copy(&site->base), old = *row;
    if (g_hash_table_lookup(tables->site_ids, row) == GUINT_TO_POINTER(row->id))
        g_hash_table_remove(tables->site_ids, row);

    row->file = copy->file;
    row->detail = copy->detail;
    PB_SET(row, line, site->line);
    tables->size += row_size(row) - row_size(&old);
    g_hash_table_add(tables->changed[TABLE_SITES], GUINT_TO_POINTER(row->id));
    copy->file = old.file;
    copy->detail = old.detail;
    row_free(copy);
}

static void forget(Tables *tables, TableKind kind, uint32_t id) {
    store(tables, kind, id, NULL);
    g_hash_table_remove(tables->changed[kind], GUINT_TO_POINTER(id));
    g_queue_push_tail(&tables->vacant[kind], GUINT_TO_POINTER(id));
}

void tables_forget_process(Tables *tables, uint32_t id) {
    forget(tables, TABLE_PROCESSES, id);
}

void tables_forget_thread(Tables *tables, uint32_t id) {
    forget(tables, TABLE_THREADS, id);
}

void tables_reuse_missing_ids(Tables *tables) {
    for (TableKind kind = TABLE_PROCESSES; kind <= TABLE_THREADS; kind++)
        for (uint32_t id = 1; id < tables->rows[kind]->len; id++)
            if (!tables->rows[kind]->pdata[id])
                forget(tables, kind, id);
}

void tables_forget_outages_before(Tables *tables, int64_t ns) {
    GPtrArray *rows = tables->rows[TABLE_NOTICES];
    for (guint i = rows->len; i-- > 0;) {
        const Notice *notice = rows->pdata[i];
        if (notice->kind != PB__NOTICE__KIND__OUTAGE || notice->end_ns >= ns)
            continue;
        tables->size -= row_size(notice);
        g_ptr_array_remove_index(rows, i);
        g_hash_table_remove(tables->changed[TABLE_NOTICES], GUINT_TO_POINTER(rows->len));
    }
}

static uint32_t next_id(Tables *tables, TableKind kind) {
    return GPOINTER_TO_UINT(g_queue_pop_head(&tables->vacant[kind])) ?: tables->rows[kind]->len;
}

uint32_t tables_put_process(Tables *tables, const Process *process) {
    Process *copy = row_copy(&process->base);
    copy->id = copy->id ?: next_id(tables, TABLE_PROCESSES);
    store(tables, TABLE_PROCESSES, copy->id, copy);
    return copy->id;
}

uint32_t tables_put_thread(Tables *tables, const Thread *thread) {
    Thread *copy = row_copy(&thread->base);
    copy->id = copy->id ?: next_id(tables, TABLE_THREADS);
    store(tables, TABLE_THREADS, copy->id, copy);
    return copy->id;
}

void tables_put_about(Tables *tables, const Pb__About *about) {
    /* Protobuf merges two messages that are laid end to end, but would join their lists. */
    Pb__About old = *tables->about;
    if (about->n_command > 0)
        old.n_command = 0;
    size_t old_size = pb__about__get_packed_size(&old), size = old_size + pb__about__get_packed_size(about);
    g_autofree uint8_t *both = g_malloc(size + 1);
    pb__about__pack(&old, both);
    pb__about__pack(about, both + old_size);

    row_free(tables->about);
    tables->about = pb__about__unpack(NULL, size, both);
    repair_row(&tables->about->base);
    tables->about_changed = true;
}

void tables_put_meta(Tables *tables, const char *key, const char *value) {
    Pb__Meta meta = PB__META__INIT;
    meta.key = (char *)key;
    meta.value = (char *)value;
    Pb__Meta *copy = row_copy(&meta.base);

    const GPtrArray *rows = tables->rows[TABLE_META];
    guint position = 0;
    while (position < rows->len && !g_str_equal(((Pb__Meta *)rows->pdata[position])->key, copy->key))
        position++;
    store(tables, TABLE_META, position, copy);
}

void tables_put_counter_base(Tables *tables, const Pb__CounterBase *base) {
    void *key = GSIZE_TO_POINTER((uint64_t)base->process << 32 | base->site);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(tables->base_positions, key));
    if (!number) {
        number = tables->rows[TABLE_COUNTER_BASES]->len + 1;
        g_hash_table_insert(tables->base_positions, key, GUINT_TO_POINTER(number));
    }
    store(tables, TABLE_COUNTER_BASES, number - 1, row_copy(&base->base));
}

/* A finished file holds its rows twice, and a notice has no key to tell a repeat by. */
static bool already_holds(const GPtrArray *rows, const ProtobufCMessage *row) {
    g_autoptr(GBytes) packed = pack(row);
    for (guint i = 0; i < rows->len; i++) {
        g_autoptr(GBytes) other = pack(rows->pdata[i]);
        if (g_bytes_equal(packed, other))
            return true;
    }
    return false;
}

void tables_add_clock(Tables *tables, const Pb__ClockPairing *pairing) {
    const GPtrArray *rows = tables->rows[TABLE_CLOCKS];
    const Pb__ClockPairing *last = rows->len ? rows->pdata[rows->len - 1] : NULL;
    if (!last || last->monotonic_ns < pairing->monotonic_ns)
        store(tables, TABLE_CLOCKS, rows->len, row_copy(&pairing->base));
}

void tables_add_notice(Tables *tables, const Notice *notice) {
    const GPtrArray *rows = tables->rows[TABLE_NOTICES];
    if (rows->len < limits.notices && !already_holds(rows, &notice->base))
        store(tables, TABLE_NOTICES, rows->len, row_copy(&notice->base));
}

static const void *row_by_id(const Tables *tables, TableKind kind, uint32_t id) {
    const GPtrArray *rows = tables->rows[kind];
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

uint32_t tables_n_sites(const Tables *tables) {
    return tables->rows[TABLE_SITES]->len;
}

uint32_t tables_n_processes(const Tables *tables) {
    return tables->rows[TABLE_PROCESSES]->len;
}

uint32_t tables_n_threads(const Tables *tables) {
    return tables->rows[TABLE_THREADS]->len;
}

uint32_t tables_name_id(const Tables *tables, uint32_t site) {
    return site < tables->name_ids->len ? g_array_index(tables->name_ids, uint32_t, site) : 0;
}

const Pb__About *tables_about(const Tables *tables) {
    return tables->about;
}

const GPtrArray *tables_meta(const Tables *tables) {
    return tables->rows[TABLE_META];
}

const GPtrArray *tables_clocks(const Tables *tables) {
    return tables->rows[TABLE_CLOCKS];
}

const GPtrArray *tables_counter_bases(const Tables *tables) {
    return tables->rows[TABLE_COUNTER_BASES];
}

const GPtrArray *tables_notices(const Tables *tables) {
    return tables->rows[TABLE_NOTICES];
}

size_t tables_size(const Tables *tables) {
    return tables->size;
}

#define LEND_ROWS(message, field, rows)                                                                      \
    ((message).n_##field = (rows)->len, (message).field = (void *)(rows)->pdata)

/* Frees the lists, though not their rows. */
static GBytes *pack_lists(Pb__About *about, GPtrArray *lists[static N_TABLES]) {
    Pb__Tables message = PB__TABLES__INIT;
    message.about = about;
    LEND_ROWS(message, sites, lists[TABLE_SITES]);
    LEND_ROWS(message, processes, lists[TABLE_PROCESSES]);
    LEND_ROWS(message, threads, lists[TABLE_THREADS]);
    LEND_ROWS(message, meta, lists[TABLE_META]);
    LEND_ROWS(message, clocks, lists[TABLE_CLOCKS]);
    LEND_ROWS(message, counter_bases, lists[TABLE_COUNTER_BASES]);
    LEND_ROWS(message, notices, lists[TABLE_NOTICES]);

    GBytes *packed = pack(&message.base);
    for (int kind = 0; kind < N_TABLES; kind++)
        g_ptr_array_unref(lists[kind]);
    return packed;
}

GBytes *tables_pack(const Tables *tables) {
    GPtrArray *lists[N_TABLES];
    for (int kind = 0; kind < N_TABLES; kind++) {
        const GPtrArray *rows = tables->rows[kind];
        lists[kind] = g_ptr_array_sized_new(rows->len);
        for (guint i = kind < N_TABLES_WITH_IDS; i < rows->len; i++)
            if (rows->pdata[i])
                g_ptr_array_add(lists[kind], rows->pdata[i]);
    }
    return pack_lists(tables->about, lists);
}

static int compare_positions(const void *a, const void *b) {
    return (a > b) - (a < b);
}

GBytes *tables_pack_changes(Tables *tables) {
    guint n_changes = tables->about_changed;
    for (int kind = 0; kind < N_TABLES; kind++)
        n_changes += g_hash_table_size(tables->changed[kind]);
    if (n_changes == 0)
        return NULL;

    GPtrArray *lists[N_TABLES];
    for (int kind = 0; kind < N_TABLES; kind++) {
        g_autoptr(GList) positions =
            g_list_sort(g_hash_table_get_keys(tables->changed[kind]), compare_positions);
        lists[kind] = g_ptr_array_new();
        for (GList *position = positions; position; position = position->next)
            g_ptr_array_add(lists[kind], tables->rows[kind]->pdata[GPOINTER_TO_UINT(position->data)]);
        g_hash_table_remove_all(tables->changed[kind]);
    }
    Pb__About *about = tables->about_changed ? tables->about : NULL;
    tables->about_changed = false;
    return pack_lists(about, lists);
}

static bool id_is_usable(uint32_t id) {
    return id > 0 && id < MAX_ID;
}

/* A frame that was recorded as a place in a file may get its function's name afterwards. */
static void name_frame(Tables *tables, const Site *site) {
    const Site *row = tables_site(tables, site->id);
    if (row->kind != PB__SITE__KIND__FRAME || !*row->detail || *site->detail)
        return;
    g_hash_table_remove(tables->site_ids, row);
    if (g_hash_table_lookup(tables->first_by_name, row->name) == GUINT_TO_POINTER(row->id))
        g_hash_table_remove(tables->first_by_name, row->name);
    add_site(tables, row_copy(&site->base));
}

void tables_put_site(Tables *tables, const Site *site) {
    if (id_is_usable(site->id) && tables_site(tables, site->id)->id == 0)
        add_site(tables, row_copy(&site->base));
    else if (id_is_usable(site->id) && site->kind == PB__SITE__KIND__ARG)
        tables_relocate_site(tables, site);
    else if (id_is_usable(site->id) && site->kind == PB__SITE__KIND__FRAME)
        name_frame(tables, site);
}

bool tables_unpack(Tables *tables, const void *data, size_t size, GError **error) {
    Pb__Tables *message = pb__tables__unpack(NULL, size, data);
    if (!message)
        return fail(error, "a table of names is malformed");

    if (message->about)
        tables_put_about(tables, message->about);
    for (size_t i = 0; i < message->n_sites; i++)
        tables_put_site(tables, message->sites[i]);
    for (size_t i = 0; i < message->n_processes; i++)
        if (id_is_usable(message->processes[i]->id))
            tables_put_process(tables, message->processes[i]);
    for (size_t i = 0; i < message->n_threads; i++)
        if (id_is_usable(message->threads[i]->id))
            tables_put_thread(tables, message->threads[i]);
    for (size_t i = 0; i < message->n_meta; i++)
        tables_put_meta(tables, message->meta[i]->key, message->meta[i]->value);
    for (size_t i = 0; i < message->n_clocks; i++)
        tables_add_clock(tables, message->clocks[i]);
    for (size_t i = 0; i < message->n_counter_bases; i++)
        tables_put_counter_base(tables, message->counter_bases[i]);
    for (size_t i = 0; i < message->n_notices; i++)
        tables_add_notice(tables, message->notices[i]);

    pb__tables__free_unpacked(message, NULL);
    return true;
}
