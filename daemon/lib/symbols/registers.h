/* A thread's registers, by DWARF's numbers, and a copy of the top of its stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_RETURN = 16, /* This is DWARF's column for the return address. */
    N_REGISTERS,
};
#define CODE_ADDRESS_MASK UINT64_MAX
#else
enum {
    REGISTER_FP = 29,
    REGISTER_RETURN = 30,
    REGISTER_SP = 31,
    N_REGISTERS,
};
/* Pointer authentication signs a return address in its upper bits. */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#endif

typedef struct Registers {
    uint64_t pc;
    uint64_t known; /* This has a bit for each register whose value is known. */
    uint64_t values[N_REGISTERS];
} Registers;

static inline void registers_set(Registers *registers, unsigned number, uint64_t value) {
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline bool registers_get(const Registers *registers, uint64_t number, uint64_t *ret) {
    if (number >= N_REGISTERS || !(registers->known >> number & 1))
        return false;
    *ret = registers->values[number];
    return true;
}

typedef struct StackCopy {
    uint64_t start; /* The first byte was at this address. */
    const uint8_t *bytes;
    size_t size;
} StackCopy;

static inline bool stack_copy_read(const StackCopy *copy, uint64_t address, uint64_t *ret) {
    if (copy->size < sizeof(*ret) || address - copy->start > copy->size - sizeof(*ret))
        return false;
    memcpy(ret, copy->bytes + (address - copy->start), sizeof(*ret));
    return true;
}
