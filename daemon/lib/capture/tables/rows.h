/* The inside of Tables, for the files of this folder. All tables are stored alike, as arrays of messages. */
#pragma once

#include "daemon/lib/capture/tables.h"

/* A table comes after those that its rows refer to. */
typedef enum TableKind {
    TABLE_SITES,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_MAPPINGS,
    TABLE_FRAMES,
    TABLE_STACKS,
    TABLE_META,
    TABLE_CLOCKS,
    TABLE_COUNTER_BASES,
    TABLE_NOTICES,
    N_TABLES,
} TableKind;

#define N_TABLES_WITH_IDS (TABLE_STACKS + 1)

/* Every message with an id starts like this. */
typedef struct AnyRow {
    ProtobufCMessage base;
    uint32_t id;
} AnyRow;

typedef struct RowTable {
    GPtrArray *rows;      /* by id, with NULL for a missing row; or a plain list */
    GHashTable *changed;  /* the positions put since tables_pack_changes() */
    GHashTable *interned; /* a set of the rows, by their contents; NULL if the table has no such use */
    GQueue vacant;        /* ids, longest unused first */
    GArray *marks;        /* bool by id, during a sweep; otherwise NULL */
} RowTable;

typedef struct SiteName {
    uint32_t id;       /* of the first site with this name */
    bool is_shared;    /* on that first site: others have referred to it */
    uint8_t key_kind;  /* a KeyKind, found once so that reading an argument costs little */
    uint32_t raw_hash; /* on that first site: of its name before the repair of its UTF-8, or 0 */
} SiteName;

struct Tables {
    RowTable of[N_TABLES];
    Pb__About *about;
    bool about_changed;
    GHashTable *first_by_name;  /* name -> id */
    GArray *names;              /* SiteName by site */
    GHashTable *base_positions; /* process << 32 | site -> position + 1 */
    size_t size;
};

GBytes *row_pack(const void *row);
/* The copy's text is valid UTF-8. */
void *row_copy(const void *row);
/* Makes the text of a row that protobuf-c has unpacked valid UTF-8, and masks it in a reading process. */
void row_repair(ProtobufCMessage *row);
void row_free(void *row);
size_t row_size(const void *row);

/* Returns NULL if the table has no such row. */
void *rows_find(const Tables *tables, TableKind kind, uint32_t position);
/* Takes ownership of the row, which may be NULL, and frees the one that it replaces. */
void rows_store(Tables *tables, TableKind kind, uint32_t position, void *row);
/* Stores a copy under the row's id, or under the next free id if that is 0. Returns the id. */
uint32_t rows_put(Tables *tables, TableKind kind, const void *row);
uint32_t rows_intern(Tables *tables, TableKind kind, const void *row);
void rows_forget(Tables *tables, TableKind kind, uint32_t id);
/* Returns true if a sweep is under way and the row exists and was not yet marked. */
bool rows_mark(Tables *tables, TableKind kind, uint32_t id);
