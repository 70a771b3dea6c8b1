#include "ctl/kernel/exits.h"

#include <capstone/capstone.h>

#include "daemon/capture/io.h"

/* How many cold parts and tail-called functions are followed. A jump beyond them counts as an exit. */
#define MAX_PARTS 12

typedef enum StepKind {
    STEP_PLAIN,
    STEP_LANDING, /* marks a branch target for the CPU, and is better left in place */
    STEP_RETURN,
    STEP_JUMP,
    STEP_BRANCH,
    STEP_INDIRECT_JUMP,
} StepKind;

typedef struct Step {
    StepKind kind;
    uint64_t address, target;
} Step;

typedef struct Decoder {
    csh capstone;
    cs_insn *instruction;
    unsigned sum_register; /* the last to get a sum: a jump through it is that of a switch */
} Decoder;

#ifdef __x86_64__
#define MACHINE EM_X86_64
#define CAPSTONE_MACHINE CS_ARCH_X86, CS_MODE_64
#define FIXED_SIZE 0
#define NOTRACK_PREFIX 0x3e

static bool is_switch(const Decoder *decoder, const cs_x86_op *operand) {
    if (decoder->instruction->bytes[0] == NOTRACK_PREFIX)
        return true;
    if (operand->type == X86_OP_REG)
        return operand->reg == decoder->sum_register;
    return operand->mem.base == X86_REG_INVALID && operand->mem.scale == 8;
}

static Step classify(Decoder *decoder) {
    const cs_insn *instruction = decoder->instruction;
    const cs_x86_op *operand = &instruction->detail->x86.operands[0];
    if (instruction->id == X86_INS_RET)
        return (Step){ STEP_RETURN };
    if (instruction->id == X86_INS_ENDBR64)
        return (Step){ STEP_LANDING };
    if (!cs_insn_group(decoder->capstone, instruction, CS_GRP_JUMP)) {
        bool writes = instruction->detail->x86.op_count > 0 && operand->type == X86_OP_REG;
        if (writes && instruction->id == X86_INS_ADD && operand[1].type == X86_OP_REG)
            decoder->sum_register = operand->reg;
        else if (writes && operand->reg == decoder->sum_register)
            decoder->sum_register = X86_REG_INVALID;
        return (Step){ STEP_PLAIN };
    }
    if (operand->type == X86_OP_IMM)
        return (Step){ instruction->id == X86_INS_JMP ? STEP_JUMP : STEP_BRANCH, .target = operand->imm };
    return (Step){ is_switch(decoder, operand) ? STEP_PLAIN : STEP_INDIRECT_JUMP };
}
#else
#define MACHINE EM_AARCH64
#define CAPSTONE_MACHINE CS_ARCH_ARM64, CS_MODE_ARM
#define FIXED_SIZE 4

static Step classify(Decoder *decoder) {
    const cs_insn *instruction = decoder->instruction;
    const cs_arm64 *detail = &instruction->detail->arm64;
    switch (instruction->id) {
    case ARM64_INS_RET:
        return (Step){ STEP_RETURN };
    case ARM64_INS_BR:
        return (Step){ detail->operands[0].reg == decoder->sum_register ? STEP_PLAIN : STEP_INDIRECT_JUMP };
    case ARM64_INS_B:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        return (Step){ instruction->id == ARM64_INS_B && detail->cc == ARM64_CC_INVALID ? STEP_JUMP
                                                                                        : STEP_BRANCH,
                       .target = detail->operands[detail->op_count - 1].imm };
    default:
        decoder->sum_register =
            instruction->id == ARM64_INS_ADD ? detail->operands[0].reg : ARM64_REG_INVALID;
        return (Step){ STEP_PLAIN };
    }
}
#endif

static int compare_steps(const void *a, const void *b) {
    uint64_t first = ((const Step *)a)->address, second = ((const Step *)b)->address;
    return (first > second) - (first < second);
}

/* A jump into the middle of an instruction means that data was taken for code. */
static bool jumps_land_well(GArray *steps, CodeRange range) {
    for (guint i = 0; i < steps->len; i++) {
        Step landing = { .address = g_array_index(steps, Step, i).target };
        if (landing.address - range.start < range.size &&
            !g_array_binary_search(steps, &landing, compare_steps, NULL))
            return false;
    }
    return true;
}

/* A Step for each instruction, or NULL. */
static GArray *decode(Decoder *decoder, const Binary *binary, CodeRange range) {
    uint64_t offset, address = range.start;
    g_autofree uint8_t *code =
        range.size && binary_offset_of(binary, range, &offset) ? g_try_malloc(range.size) : NULL;
    if (!code || !read_fully_at(binary->fd, code, range.size, offset))
        return NULL;

    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(Step));
    const uint8_t *at = code;
    for (size_t size = range.size; size > 0;) {
        Step step = { STEP_PLAIN };
        uint64_t here = address;
        if (cs_disasm_iter(decoder->capstone, &at, &size, &address, decoder->instruction))
            step = classify(decoder);
        else if (FIXED_SIZE && size % 4 == 0)
            at += FIXED_SIZE, address += FIXED_SIZE, size -= FIXED_SIZE;
        else
            return NULL;
        step.address = here;
        g_array_append_val(steps, step);
    }
    return jumps_land_well(steps, range) ? g_steal_pointer(&steps) : NULL;
}

typedef struct Analysis {
    Flow *flow;
    const Binary *binary;
    Decoder decoder;
    CodeRange ranges[MAX_PARTS];
    GArray *steps[MAX_PARTS];
    size_t n_parts;
} Analysis;

/* Returns the part that holds the address, adding it if it can be read. */
static const CodeRange *follow(Analysis *analysis, uint64_t address) {
    for (size_t i = 0; i < analysis->n_parts; i++)
        if (address - analysis->ranges[i].start < analysis->ranges[i].size)
            return &analysis->ranges[i];
    size_t n = analysis->n_parts;
    if (n == MAX_PARTS || !binary_function_at(analysis->binary, address, &analysis->ranges[n]) ||
        !(analysis->steps[n] = decode(&analysis->decoder, analysis->binary, analysis->ranges[n])))
        return NULL;
    return &analysis->ranges[analysis->n_parts++];
}

static void add_exit(Analysis *analysis, uint64_t address, bool is_return) {
    g_array_append_vals(analysis->flow->exits, &(Exit){ address, is_return }, 1);
}

static void take_jump(Analysis *analysis, const Step *step) {
    const CodeRange *part = follow(analysis, step->target);
    if (part && step->target - part->start <= sizeof(uint32_t))
        g_array_append_val(analysis->flow->entered, part->start);
    /* Only its target shows whether a branch was taken. */
    if (!part && !binary_has_frame_at(analysis->binary, step->address))
        add_exit(analysis, step->kind == STEP_JUMP ? step->address : step->target, false);
}

static void take_step(Analysis *analysis, const Step *step) {
    if (step->kind == STEP_RETURN)
        add_exit(analysis, step->address, true);
    else if (step->kind == STEP_JUMP || step->kind == STEP_BRANCH)
        take_jump(analysis, step);
    else if (step->kind == STEP_INDIRECT_JUMP && !binary_has_frame_at(analysis->binary, step->address))
        add_exit(analysis, step->address, false);
}

static bool analyse(Analysis *analysis, uint64_t address, GError **error) {
    if (!follow(analysis, address))
        return fail(error, "its size is unknown, or it has instructions that capstone does not know");
    if (analysis->ranges[0].start != address)
        return fail(error, "it starts inside another function");
    const GArray *own = analysis->steps[0];
    analysis->flow->entry =
        g_array_index(own, Step, own->len > 1 && g_array_index(own, Step, 0).kind == STEP_LANDING).address;
    for (size_t part = 0; part < analysis->n_parts; part++)
        for (guint i = 0; i < analysis->steps[part]->len; i++)
            take_step(analysis, &g_array_index(analysis->steps[part], Step, i));
    return true;
}

bool flow_analyse(Flow *flow, const Binary *binary, uint64_t address, GError **error) {
    flow->exits = g_array_new(false, false, sizeof(Exit));
    flow->entered = g_array_new(false, false, sizeof(uint64_t));
    GElf_Ehdr header;
    if (!gelf_getehdr(binary->elf, &header) || header.e_machine != MACHINE ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return fail(error, "it is not 64-bit code for this machine");

    Analysis analysis = { flow, binary };
    Decoder *decoder = &analysis.decoder;
    cs_err status = cs_open(CAPSTONE_MACHINE, &decoder->capstone);
    if (status != CS_ERR_OK)
        return fail(error, "capstone cannot start: %s", cs_strerror(status));
    cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->instruction = cs_malloc(decoder->capstone);

    bool understood = analyse(&analysis, address, error);
    for (size_t i = 0; i < analysis.n_parts; i++)
        g_array_unref(analysis.steps[i]);
    cs_free(decoder->instruction, 1);
    cs_close(&decoder->capstone);
    return understood;
}

void flow_clear(Flow *flow) {
    g_clear_pointer(&flow->exits, g_array_unref);
    g_clear_pointer(&flow->entered, g_array_unref);
}
