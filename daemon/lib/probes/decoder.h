/* Decodes machine code into the steps that decide where a function can end. This is a module, as capstone is
 * slow to load. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef enum StepKind {
    STEP_PLAIN,
    STEP_LANDING, /* This marks a branch target for the CPU, and is better left in place. */
    STEP_RETURN,
    STEP_JUMP,
    STEP_BRANCH,
    STEP_INDIRECT_JUMP, /* A switch statement's jump does not count. */
} StepKind;

typedef struct Step {
    StepKind kind;
    uint64_t address, target;
} Step;

/* Returns a Step for each instruction, or NULL unless all are understood. `machine` is EM_X86_64 or
 * EM_AARCH64. */
typedef GArray *Decoder(unsigned machine, const uint8_t *code, size_t size, uint64_t address);
Decoder decoder;
