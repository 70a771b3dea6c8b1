/* Statistics by value and name, in bounded memory. */
#pragma once

#include "daemon/lib/analysis/flat.h"

/* With more values than this, the smallest groups are joined. */
#define MAX_GROUPS 1000

typedef struct ValueGroup {
    Value value;         /* The group owns the bytes. */
    int64_t self_ns;     /* of all its rows, which is the group's size */
    GPtrArray *rows;     /* FlatRow, of which `name`, `tally` and `lengths` are used */
    GHashTable *by_name; /* NULL while the rows are few */
} ValueGroup;

ValueGroup *group_new(void);
void group_free(ValueGroup *group);

/* A group's first rows are searched in turn, and only the rest are in `by_name`. */
#define MAX_ROWS_SEARCHED 8
FlatRow *group_row_slowly(ValueGroup *group, uint32_t name);

static inline FlatRow *group_row(ValueGroup *group, uint32_t name) {
    for (guint i = 0; i < MIN(group->rows->len, MAX_ROWS_SEARCHED); i++)
        if (((FlatRow *)group->rows->pdata[i])->name == name)
            return group->rows->pdata[i];
    return group_row_slowly(group, name);
}

/* Adds the other group's figures, and frees it. */
void group_absorb(ValueGroup *group, ValueGroup *other);

typedef struct GroupTable {
    GHashTable *groups; /* a set of ValueGroup, by value */
    ValueGroup *none;   /* the spans that have no value */
    ValueGroup *others; /* the groups that were joined */
    bool is_fixed;      /* A new value gets no group of its own. */
    bool has_dropped;   /* Some groups were joined while spans still came, so any group may lack some of its
                           spans. */
} GroupTable;

GroupTable *group_table_new(void);
/* Returns an empty table that is fixed to the values of another. */
GroupTable *group_table_new_like(const GroupTable *model);
void group_table_free(GroupTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GroupTable, group_table_free)

/* The group is valid until the next call. */
ValueGroup *group_table_find(GroupTable *table, const Value *value);
/* Adds the other table's figures, and frees it. */
void group_table_absorb(GroupTable *table, GroupTable *other);
/* Joins all but the MAX_GROUPS largest groups. */
void group_table_trim(GroupTable *table);
