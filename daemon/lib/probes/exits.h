/*
 * Where a call of a function can end. The kernel's return probes overwrite return addresses, which breaks
 * whatever walks the stack, so the instructions themselves are found and probed.
 */
#pragma once

#include "daemon/lib/symbols/binary.h"

typedef struct Exit {
    uint64_t address;
    bool is_return; /* or else a jump to code that cannot be followed */
} Exit;

typedef struct Flow {
    uint64_t entry;
    GArray *exits;   /* Exit: its own, and those of the code that it jumps to */
    GArray *entered; /* the starts (uint64_t) that it can jump to, its own among them if it loops there */
} Flow;

/* Fails unless every instruction is understood, since a probe in the middle of one would break the program.
 */
bool flow_analyse(Flow *flow, const Binary *binary, uint64_t address, GError **error);
void flow_clear(Flow *flow);
