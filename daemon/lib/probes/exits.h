/*
 * Where a call of a function can end. The kernel's return probes overwrite return addresses, which breaks
 * whatever walks the stack, so the instructions themselves are found and probed.
 */
#pragma once

#include "daemon/lib/probes/decoder.h"
#include "daemon/lib/symbols/binary.h"

typedef struct Exit {
    uint64_t address;
    bool is_return; /* Otherwise the exit is a jump to code that cannot be followed. */
} Exit;

typedef struct Flow {
    uint64_t entry;
    GArray *exits;   /* These (Exit) are the function's own, and those of the code that it jumps to. */
    GArray *entered; /* The function can jump to these starts (uint64_t), which include its own if it loops
                        there. */
} Flow;

/* Fails unless every instruction is understood,
 * since a probe inside an instruction would break the program. */
bool flow_analyse(Flow *flow, const Binary *binary, uint64_t address, Decoder *decode, GError **error);
void flow_clear(Flow *flow);
