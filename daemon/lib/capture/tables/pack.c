/*
 * This folder implements ../tables.h, which holds a capture's sites, threads, processes and stacks. This file
 * converts them to and from the bytes of a Pb__Tables message.
 */
#include "daemon/lib/capture/tables/rows.h"

/* A file's ids may skip ahead where a frame was damaged, but not so far that the hole exhausts memory. */
#define MAX_ID (1U << 24)

/* Each table is a repeated field of the message, which protobuf-c keeps as a count and then an array. */
typedef struct __attribute__((may_alias)) RowList {
    size_t n_rows;
    void **rows;
} RowList;

static RowList *list_in(Pb__Tables *message, TableKind kind) {
    static const size_t offsets[N_TABLES] = {
        [TABLE_SITES] = offsetof(Pb__Tables, n_sites),
        [TABLE_PROCESSES] = offsetof(Pb__Tables, n_processes),
        [TABLE_THREADS] = offsetof(Pb__Tables, n_threads),
        [TABLE_MAPPINGS] = offsetof(Pb__Tables, n_mappings),
        [TABLE_FRAMES] = offsetof(Pb__Tables, n_frames),
        [TABLE_STACKS] = offsetof(Pb__Tables, n_stacks),
        [TABLE_META] = offsetof(Pb__Tables, n_meta),
        [TABLE_CLOCKS] = offsetof(Pb__Tables, n_clocks),
        [TABLE_COUNTER_BASES] = offsetof(Pb__Tables, n_counter_bases),
        [TABLE_NOTICES] = offsetof(Pb__Tables, n_notices),
    };
    return G_STRUCT_MEMBER_P(message, offsets[kind]);
}

/* Frees the message's lists, though not their rows. */
static GBytes *pack_and_clear(Pb__Tables *message) {
    GBytes *packed = row_pack(message);
    for (TableKind kind = 0; kind < N_TABLES; kind++)
        g_free(list_in(message, kind)->rows);
    return packed;
}

GBytes *tables_pack(const Tables *tables) {
    Pb__Tables message = PB__TABLES__INIT;
    message.about = tables->about;
    for (TableKind kind = 0; kind < N_TABLES; kind++) {
        const GPtrArray *rows = tables->of[kind].rows;
        RowList *list = list_in(&message, kind);
        list->rows = g_new(void *, rows->len);
        for (guint i = kind < N_TABLES_WITH_IDS; i < rows->len; i++)
            if (rows->pdata[i])
                list->rows[list->n_rows++] = rows->pdata[i];
    }
    return pack_and_clear(&message);
}

static int compare_positions(const void *left, const void *right) {
    guint a = GPOINTER_TO_UINT(*(void *const *)left), b = GPOINTER_TO_UINT(*(void *const *)right);
    return (a > b) - (a < b);
}

static RowList take_changes(RowTable *table) {
    guint n_rows;
    void **rows = g_hash_table_get_keys_as_array(table->changed, &n_rows);
    qsort(rows, n_rows, sizeof(*rows), compare_positions);
    for (guint i = 0; i < n_rows; i++)
        rows[i] = table->rows->pdata[GPOINTER_TO_UINT(rows[i])];
    g_hash_table_remove_all(table->changed);
    return (RowList){ n_rows, rows };
}

GBytes *tables_pack_changes(Tables *tables) {
    guint n_changes = tables->about_changed;
    for (TableKind kind = 0; kind < N_TABLES; kind++)
        n_changes += g_hash_table_size(tables->of[kind].changed);
    if (n_changes == 0)
        return NULL;

    Pb__Tables message = PB__TABLES__INIT;
    message.about = tables->about_changed ? tables->about : NULL;
    tables->about_changed = false;
    for (TableKind kind = 0; kind < N_TABLES; kind++)
        *list_in(&message, kind) = take_changes(&tables->of[kind]);
    return pack_and_clear(&message);
}

static void put_row(Tables *tables, TableKind kind, void *row) {
    if (kind < N_TABLES_WITH_IDS && (((AnyRow *)row)->id == 0 || ((AnyRow *)row)->id >= MAX_ID))
        return;
    switch (kind) {
    case TABLE_SITES:
        return tables_put_site(tables, row);
    case TABLE_META:
        return tables_put_meta(tables, ((Pb__Meta *)row)->key, ((Pb__Meta *)row)->value);
    case TABLE_CLOCKS:
        return tables_add_clock(tables, row);
    case TABLE_COUNTER_BASES:
        return tables_put_counter_base(tables, row);
    case TABLE_NOTICES:
        return tables_add_notice(tables, row);
    default:
        rows_put(tables, kind, row);
    }
}

bool tables_unpack(Tables *tables, const void *data, size_t size, GError **error) {
    Pb__Tables *message = pb__tables__unpack(NULL, size, data);
    if (!message)
        return fail(error, "a table of names is malformed");

    if (message->about)
        tables_put_about(tables, message->about);
    for (TableKind kind = 0; kind < N_TABLES; kind++)
        for (size_t i = 0; i < list_in(message, kind)->n_rows; i++)
            put_row(tables, kind, list_in(message, kind)->rows[i]);
    pb__tables__free_unpacked(message, NULL);
    return true;
}
