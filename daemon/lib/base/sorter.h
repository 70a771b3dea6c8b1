/*
 * A stable external sort: any number of records go in, and come out by key, in fixed memory. What does not
 * fit goes to a temporary file in sorted runs. The sorter remembers its first failure for sorter_check().
 */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

/* Keys are compared field by field. */
typedef struct RecordKey {
    uint64_t group;
    int64_t major, minor;
} RecordKey;

typedef struct Record {
    RecordKey key;
    uint64_t size;
    uint8_t data[]; /* aligned to 8 bytes */
} Record;

typedef struct Sorter Sorter;

/* `memory` is the size of a run. */
Sorter *sorter_new(size_t memory);
void sorter_free(Sorter *sorter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sorter, sorter_free)

/* This takes the key in registers, where a struct would go through memory. */
void *sorter_add_fields(Sorter *sorter, uint64_t group, int64_t major, int64_t minor, size_t size);

/* Returns room for the record's data, which the caller fills before the next call. */
static inline void *sorter_add(Sorter *sorter, RecordKey key, size_t size) {
    return sorter_add_fields(sorter, key.group, key.major, key.minor, size);
}

/* The first call ends the adding. A record lasts until the next call; NULL follows the last. */
const Record *sorter_next(Sorter *sorter);
/* Makes the next record the first again. */
void sorter_rewind(Sorter *sorter);
/* Call this once reading has begun. */
bool sorter_check(const Sorter *sorter, GError **error);
