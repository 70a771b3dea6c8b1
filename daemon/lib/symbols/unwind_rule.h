/*
 * How to get from the registers at one instruction to those of its caller. libdw takes microseconds to work
 * that out from .eh_frame, so the result is kept in this form, which takes nanoseconds to apply.
 */
#pragma once

#include <elfutils/libdw.h>

#include "daemon/lib/symbols/registers.h"

/* A register plus an offset, unless there is an expression. The expression is libdw's, and lasts as its
 * tables do. */
typedef struct Location {
    uint8_t base;  /* This is a register, or LOCATION_CFA. */
    bool is_value; /* The result is the value itself, and not the address at which that was saved. */
    uint16_t n_steps;
    int32_t offset;
    const Dwarf_Op *steps;
} Location;

#define LOCATION_CFA UINT8_MAX

typedef struct SavedRegister {
    unsigned number;
    Location location;
} SavedRegister;

typedef struct UnwindRule {
    Location cfa;   /* The canonical frame address is the stack pointer as it was before the call. */
    bool is_root;   /* The function has no caller. */
    bool is_signal; /* The frame is a signal's, so the next one was interrupted and has made no call. */
    unsigned n_saved;
    SavedRegister saved[];
} UnwindRule;

/* Each returns a rule to g_free(). The first returns NULL if the tables do not cover the address. */
UnwindRule *unwind_rule_from_cfi(Dwarf_CFI *cfi, uint64_t address);
UnwindRule *unwind_rule_for_root(void);
/* Describes an x86-64 function of Go, which has lowered the stack pointer by `frame_size` since its entry. */
UnwindRule *unwind_rule_for_go(int32_t frame_size);

/* Replaces the registers by the caller's. Returns false, and leaves them alone, if something needed is not
 * known. */
bool unwind_rule_apply(const UnwindRule *rule, Registers *registers, const StackCopy *stack);
