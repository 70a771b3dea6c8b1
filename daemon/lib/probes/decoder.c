#include "daemon/lib/probes/decoder.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <string.h>

#define NOTRACK_PREFIX 0x3e

typedef struct Disassembler {
    csh capstone;
    cs_insn *instruction;
    unsigned sum_register; /* This register was the last to get a sum of registers. A jump through it is a
                              switch's. */
    const uint8_t *code;
    size_t size;
    uint64_t address;
} Disassembler;

static bool disassemble(Disassembler *reader) {
    return cs_disasm_iter(reader->capstone, &reader->code, &reader->size, &reader->address,
                          reader->instruction);
}

static bool is_switch(const Disassembler *reader, const cs_x86_op *operand) {
    if (reader->instruction->bytes[0] == NOTRACK_PREFIX)
        return true;
    if (operand->type == X86_OP_REG)
        return operand->reg == reader->sum_register;
    return operand->mem.base == X86_REG_INVALID && operand->mem.scale == 8;
}

static Step classify_x86(Disassembler *reader) {
    const cs_insn *instruction = reader->instruction;
    const cs_x86_op *operand = &instruction->detail->x86.operands[0];
    if (instruction->id == X86_INS_RET)
        return (Step){ STEP_RETURN };
    if (instruction->id == X86_INS_ENDBR64)
        return (Step){ STEP_LANDING };
    if (!cs_insn_group(reader->capstone, instruction, CS_GRP_JUMP)) {
        bool writes = instruction->detail->x86.op_count > 0 && operand->type == X86_OP_REG;
        if (writes && instruction->id == X86_INS_ADD && operand[1].type == X86_OP_REG)
            reader->sum_register = operand->reg;
        else if (writes && operand->reg == reader->sum_register)
            reader->sum_register = X86_REG_INVALID;
        return (Step){ STEP_PLAIN };
    }
    if (operand->type == X86_OP_IMM)
        return (Step){ instruction->id == X86_INS_JMP ? STEP_JUMP : STEP_BRANCH, .target = operand->imm };
    return (Step){ is_switch(reader, operand) ? STEP_PLAIN : STEP_INDIRECT_JUMP };
}

static bool read_x86(Disassembler *reader, Step *ret) {
    if (!disassemble(reader))
        return false;
    *ret = classify_x86(reader);
    return true;
}

static Step classify_aarch64(Disassembler *reader) {
    const cs_insn *instruction = reader->instruction;
    const cs_arm64 *detail = &instruction->detail->arm64;
    switch (instruction->id) {
    case ARM64_INS_RET:
        return (Step){ STEP_RETURN };
    case ARM64_INS_BR:
        return (Step){ detail->operands[0].reg == reader->sum_register ? STEP_PLAIN : STEP_INDIRECT_JUMP };
    case ARM64_INS_B:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        return (Step){ instruction->id == ARM64_INS_B && detail->cc == ARM64_CC_INVALID ? STEP_JUMP
                                                                                        : STEP_BRANCH,
                       .target = detail->operands[detail->op_count - 1].imm };
    default:
        reader->sum_register = instruction->id == ARM64_INS_ADD && detail->operands[2].type == ARM64_OP_REG
                                   ? detail->operands[0].reg
                                   : ARM64_REG_INVALID;
        return (Step){ STEP_PLAIN };
    }
}

/* Capstone 4 is older than pointer authentication and branch targets. */
static StepKind kind_of_newer(uint32_t word) {
    if ((word & 0xfffffbff) == 0xd65f0bff) /* retaa, retab */
        return STEP_RETURN;
    if ((word & 0xfefff800) == 0xd61f0800) /* braa, brab, braaz, brabz */
        return STEP_INDIRECT_JUMP;
    return (word & 0xffffff3f) == 0xd503241f ? STEP_LANDING : STEP_PLAIN; /* bti */
}

/* All instructions have one size, so those that are unknown can be passed by. */
static bool read_aarch64(Disassembler *reader, Step *ret) {
    uint32_t word;
    if (reader->size < sizeof(word))
        return false;
    memcpy(&word, reader->code, sizeof(word));
    *ret = (Step){ kind_of_newer(word) };
    if (ret->kind == STEP_PLAIN && disassemble(reader)) {
        *ret = classify_aarch64(reader);
    } else {
        reader->code += sizeof(word);
        reader->address += sizeof(word);
        reader->size -= sizeof(word);
    }
    return true;
}

static int compare_steps(const void *a, const void *b) {
    uint64_t first = ((const Step *)a)->address, second = ((const Step *)b)->address;
    return (first > second) - (first < second);
}

/* A jump into the middle of an instruction means that data was taken for code. */
static bool jumps_land_well(GArray *steps, uint64_t start, size_t size) {
    for (guint i = 0; i < steps->len; i++) {
        Step landing = { .address = g_array_index(steps, Step, i).target };
        if (landing.address - start < size && !g_array_binary_search(steps, &landing, compare_steps, NULL))
            return false;
    }
    return true;
}

GArray *decoder(unsigned machine, const uint8_t *code, size_t size, uint64_t address) {
    bool is_x86 = machine == EM_X86_64;
    Disassembler reader = { .code = code, .size = size, .address = address };
    if (cs_open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, is_x86 ? CS_MODE_64 : CS_MODE_ARM, &reader.capstone) !=
        CS_ERR_OK)
        return NULL;
    cs_option(reader.capstone, CS_OPT_DETAIL, CS_OPT_ON);
    reader.instruction = cs_malloc(reader.capstone);

    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(Step));
    Step step;
    for (uint64_t here = address; (is_x86 ? read_x86 : read_aarch64)(&reader, &step); here = reader.address) {
        step.address = here;
        g_array_append_val(steps, step);
    }
    cs_free(reader.instruction, 1);
    cs_close(&reader.capstone);
    return reader.size == 0 && jumps_land_well(steps, address, size) ? g_steal_pointer(&steps) : NULL;
}
