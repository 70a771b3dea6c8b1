/* What an import repaired or skipped, counted by kind. */
#pragma once

#include "daemon/lib/capture/tables.h"

typedef enum Repair {
    REPAIR_CUT_OFF,
    REPAIR_TAIL,
    REPAIR_COMMA,
    REPAIR_TEXT,
    REPAIR_BROKEN,
    REPAIR_NO_PHASE,
    REPAIR_PHASE,
    REPAIR_NO_TIME,
    REPAIR_NO_ID,
    REPAIR_NO_LENGTH,
    REPAIR_COUNTER,
    REPAIR_LONG_VALUE,
    REPAIR_END_STAMP,
    REPAIR_OVERLAP,
    REPAIR_STRAY_END,
    REPAIR_LEFT_OPEN,
    REPAIR_STRAY_FLOW,
    REPAIR_TOO_DEEP,
    N_REPAIRS,
} Repair;

#define NO_OFFSET UINT64_MAX

typedef struct Repairs {
    uint64_t counts[N_REPAIRS];
    uint64_t first_offsets[N_REPAIRS]; /* in the text after gunzip */
} Repairs;

static inline void repairs_count(Repairs *repairs, Repair repair, uint64_t offset) {
    if (repairs->counts[repair]++ == 0)
        repairs->first_offsets[repair] = offset;
}

/* One warning for each kind that occurred. */
void repairs_add_notices(const Repairs *repairs, Tables *tables);
