#include "daemon/lib/analysis/groups/group_table.h"

/* A table is trimmed only at this size, so that trimming is rare and a late, large group has time to grow. */
#define MAX_GROUPS_HELD (4 * MAX_GROUPS)

static void free_row(void *row) {
    histogram_clear(&((FlatRow *)row)->lengths);
    g_free(row);
}

ValueGroup *group_new(void) {
    return g_memdup2(&(ValueGroup){ .rows = g_ptr_array_new_with_free_func(free_row) }, sizeof(ValueGroup));
}

void group_free(ValueGroup *group) {
    if (group->value.type >= VALUE_STRING)
        g_free((char *)group->value.bytes);
    g_clear_pointer(&group->by_name, g_hash_table_unref);
    g_ptr_array_unref(group->rows);
    g_free(group);
}

G_GNUC_NO_INLINE static FlatRow *add_row(ValueGroup *group, uint32_t name) {
    FlatRow *row = g_new0(FlatRow, 1);
    row->name = name;
    g_ptr_array_add(group->rows, row);
    if (group->rows->len > MAX_ROWS_SEARCHED) {
        group->by_name = group->by_name ?: g_hash_table_new(NULL, NULL);
        g_hash_table_insert(group->by_name, GUINT_TO_POINTER(name), row);
    }
    return row;
}

FlatRow *group_row_slowly(ValueGroup *group, uint32_t name) {
    FlatRow *row = group->by_name ? g_hash_table_lookup(group->by_name, GUINT_TO_POINTER(name)) : NULL;
    return row ?: add_row(group, name);
}

void group_absorb(ValueGroup *group, ValueGroup *other) {
    add_saturating(&group->self_ns, other->self_ns);
    for (guint i = 0; i < other->rows->len; i++) {
        const FlatRow *from = other->rows->pdata[i];
        FlatRow *into = group_row(group, from->name);
        tally_merge_self(&into->tally, &from->tally);
        tally_merge_total(&into->tally, &from->tally);
        histogram_merge(&into->lengths, &from->lengths);
    }
    group_free(other);
}

static guint hash_group(const void *pointer) {
    const Value *value = &((const ValueGroup *)pointer)->value;
    uint64_t hash = value->type < VALUE_STRING ? value->natural : 0;
    for (uint32_t i = 0; value->type >= VALUE_STRING && i < value->size; i++)
        hash = hash * 131 + (uint8_t)value->bytes[i];
    return hash * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static int compare_values(const Value *a, const Value *b) {
    if (a->type != b->type)
        return (int)a->type - (int)b->type;
    if (a->type < VALUE_STRING)
        return (a->natural > b->natural) - (a->natural < b->natural);
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return a->size > 0 ? memcmp(a->bytes, b->bytes, a->size) : 0;
}

static gboolean same_value(const void *a, const void *b) {
    return compare_values(&((const ValueGroup *)a)->value, &((const ValueGroup *)b)->value) == 0;
}

GroupTable *group_table_new(void) {
    GroupTable table = { g_hash_table_new_full(hash_group, same_value, (GDestroyNotify)group_free, NULL),
                         group_new(), group_new() };
    return g_memdup2(&table, sizeof(table));
}

static ValueGroup *add_group(GroupTable *table, const Value *value) {
    ValueGroup *group = group_new();
    group->value = *value;
    if (value->type >= VALUE_STRING)
        group->value.bytes = g_memdup2(value->bytes, value->size);
    g_hash_table_add(table->groups, group);
    return group;
}

GroupTable *group_table_new_like(const GroupTable *model) {
    GroupTable *table = group_table_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, model->groups);
    for (void *group; g_hash_table_iter_next(&iterator, &group, NULL);)
        add_group(table, &((ValueGroup *)group)->value);
    table->is_fixed = true;
    return table;
}

void group_table_free(GroupTable *table) {
    g_hash_table_unref(table->groups);
    g_clear_pointer(&table->none, group_free);
    g_clear_pointer(&table->others, group_free);
    g_free(table);
}

static int largest_first(const void *left, const void *right) {
    const ValueGroup *a = left, *b = right;
    return (a->self_ns < b->self_ns) - (a->self_ns > b->self_ns) ?: compare_values(&a->value, &b->value);
}

void group_table_trim(GroupTable *table) {
    g_autoptr(GList) groups = g_list_sort(g_hash_table_get_keys(table->groups), largest_first);
    for (GList *link = g_list_nth(groups, MAX_GROUPS); link; link = link->next) {
        g_hash_table_steal(table->groups, link->data);
        group_absorb(table->others, link->data);
    }
}

ValueGroup *group_table_find(GroupTable *table, const Value *value) {
    ValueGroup wanted = { *value };
    if (value->type == VALUE_UINT && value->natural <= INT64_MAX)
        wanted.value.type = VALUE_INT;
    ValueGroup *group = g_hash_table_lookup(table->groups, &wanted);
    if (group || table->is_fixed)
        return group ?: table->others;
    if (g_hash_table_size(table->groups) >= MAX_GROUPS_HELD) {
        group_table_trim(table);
        table->has_dropped = true;
    }
    return add_group(table, &wanted.value);
}

void group_table_absorb(GroupTable *table, GroupTable *other) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, other->groups);
    for (void *group; g_hash_table_iter_next(&iterator, &group, NULL);) {
        g_hash_table_iter_steal(&iterator);
        group_absorb(group_table_find(table, &((ValueGroup *)group)->value), group);
    }
    group_absorb(table->none, g_steal_pointer(&other->none));
    group_absorb(table->others, g_steal_pointer(&other->others));
    table->has_dropped |= other->has_dropped;
    group_table_free(other);
}
