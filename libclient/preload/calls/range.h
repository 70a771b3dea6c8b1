/* A range of addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Range {
    uintptr_t start, size;
} Range;

static inline bool range_holds(Range range, uintptr_t address) {
    return address - range.start < range.size;
}
