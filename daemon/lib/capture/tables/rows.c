#include "daemon/lib/capture/tables/rows.h"

#include "daemon/lib/capture/mask/message.h"
#include "daemon/lib/capture/mask/policy.h"

/* An estimate of the memory that a row takes beyond its struct and its text. */
#define ROW_OVERHEAD 96

void row_free(void *row) {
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

void row_repair(ProtobufCMessage *row) {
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
    if (mask_policy.masks_tables)
        mask_message(row);
}

GBytes *row_pack(const void *row) {
    uint8_t *data = g_malloc(protobuf_c_message_get_packed_size(row) + 1);
    return g_bytes_new_take(data, protobuf_c_message_pack(row, data));
}

void *row_copy(const void *row) {
    g_autoptr(GBytes) packed = row_pack(row);
    ProtobufCMessage *copy =
        protobuf_c_message_unpack(((const ProtobufCMessage *)row)->descriptor, NULL, g_bytes_get_size(packed),
                                  g_bytes_get_data(packed, NULL));
    if (!copy)
        g_error("failed to allocate a row of a table");
    row_repair(copy);
    return copy;
}

size_t row_size(const void *row) {
    const ProtobufCMessage *message = row;
    return row ? ROW_OVERHEAD + message->descriptor->sizeof_message + protobuf_c_message_get_packed_size(row)
               : 0;
}

void *rows_find(const Tables *tables, TableKind kind, uint32_t position) {
    const GPtrArray *rows = tables->of[kind].rows;
    return position < rows->len ? rows->pdata[position] : NULL;
}

static SiteName *name_of(const Tables *tables, uint32_t site) {
    return &g_array_index(tables->names, SiteName, site);
}

static void add_name(Tables *tables, const Site *site) {
    uint32_t first = GPOINTER_TO_UINT(g_hash_table_lookup(tables->first_by_name, site->name));
    g_array_set_size(tables->names, tables->of[TABLE_SITES].rows->len);
    *name_of(tables, site->id) =
        (SiteName){ first ?: site->id, .key_kind = key_kind(site->name, strlen(site->name)) };
    if (first)
        name_of(tables, first)->is_shared = true;
    else
        g_hash_table_insert(tables->first_by_name, site->name, GUINT_TO_POINTER(site->id));
}

/* If the site stood for its name, the next site of that name takes its place. */
static void remove_name(Tables *tables, const Site *site) {
    SiteName name = *name_of(tables, site->id);
    *name_of(tables, site->id) = (SiteName){ 0 };
    if (name.id != site->id)
        return;
    g_hash_table_remove(tables->first_by_name, site->name);
    for (uint32_t id = 1; name.is_shared && id < tables->names->len; id++)
        if (name_of(tables, id)->id == site->id)
            add_name(tables, rows_find(tables, TABLE_SITES, id));
}

bool rows_mark(Tables *tables, TableKind kind, uint32_t id) {
    GArray *marks = tables->of[kind].marks;
    if (!marks || id == 0 || !rows_find(tables, kind, id))
        return false;
    if (id >= marks->len)
        g_array_set_size(marks, tables->of[kind].rows->len);
    bool was_marked = g_array_index(marks, bool, id);
    g_array_index(marks, bool, id) = true;
    return !was_marked;
}

void rows_store(Tables *tables, TableKind kind, uint32_t position, void *row) {
    RowTable *table = &tables->of[kind];
    if (position >= table->rows->len)
        g_ptr_array_set_size(table->rows, (int)position + 1);

    void *old = table->rows->pdata[position];
    if (old && table->interned && g_hash_table_lookup(table->interned, old) == old)
        g_hash_table_remove(table->interned, old);
    if (old && kind == TABLE_SITES)
        remove_name(tables, old);
    tables->size += row_size(row) - row_size(old);
    row_free(old);
    table->rows->pdata[position] = row;
    rows_mark(tables, kind, position);

    if (row && table->interned)
        g_hash_table_add(table->interned, row);
    if (row && kind == TABLE_SITES)
        add_name(tables, row);
    if (row)
        g_hash_table_add(table->changed, GUINT_TO_POINTER(position));
    else
        g_hash_table_remove(table->changed, GUINT_TO_POINTER(position));
}

static uint32_t store_by_id(Tables *tables, TableKind kind, AnyRow *row) {
    RowTable *table = &tables->of[kind];
    if (row->id == 0)
        row->id = GPOINTER_TO_UINT(g_queue_pop_head(&table->vacant)) ?: table->rows->len;
    rows_store(tables, kind, row->id, row);
    return row->id;
}

uint32_t rows_put(Tables *tables, TableKind kind, const void *row) {
    return store_by_id(tables, kind, row_copy(row));
}

uint32_t rows_intern(Tables *tables, TableKind kind, const void *row) {
    const AnyRow *known = g_hash_table_lookup(tables->of[kind].interned, row);
    if (!known) {
        /* The repair of its text may turn the copy into a row that is known. */
        AnyRow *copy = row_copy(row);
        copy->id = 0;
        known = g_hash_table_lookup(tables->of[kind].interned, copy);
        if (!known)
            return store_by_id(tables, kind, copy);
        row_free(copy);
    }
    rows_mark(tables, kind, known->id);
    return known->id;
}

void rows_forget(Tables *tables, TableKind kind, uint32_t id) {
    rows_store(tables, kind, id, NULL);
    g_queue_push_tail(&tables->of[kind].vacant, GUINT_TO_POINTER(id));
}
