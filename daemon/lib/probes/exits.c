#include "daemon/lib/probes/exits.h"

#include "daemon/lib/base/io.h"

/* So many cold parts and tail-called functions are followed. A jump beyond them counts as an exit. */
#define MAX_PARTS 12

#ifdef __x86_64__
#define MACHINE EM_X86_64
#else
#define MACHINE EM_AARCH64
#endif

static GArray *read_steps(Decoder *decode, const Binary *binary, CodeRange range) {
    uint64_t offset;
    g_autofree uint8_t *code =
        range.size && binary_offset_of(binary, range, &offset) ? g_try_malloc(range.size) : NULL;
    return code && read_fully_at(binary->fd, code, range.size, offset)
               ? decode(MACHINE, code, range.size, range.start)
               : NULL;
}

typedef struct Analysis {
    Flow *flow;
    const Binary *binary;
    Decoder *decode;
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
        !(analysis->steps[n] = read_steps(analysis->decode, analysis->binary, analysis->ranges[n])))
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
    /* A branch is probed at its target, since only that shows whether the branch was taken. */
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

bool flow_analyse(Flow *flow, const Binary *binary, uint64_t address, Decoder *decode, GError **error) {
    flow->exits = g_array_new(false, false, sizeof(Exit));
    flow->entered = g_array_new(false, false, sizeof(uint64_t));
    GElf_Ehdr header;
    if (!gelf_getehdr(binary->elf, &header) || header.e_machine != MACHINE ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return fail(error, "it is not 64-bit code for this machine");

    Analysis analysis = { flow, binary, decode };
    bool understood = analyse(&analysis, address, error);
    for (size_t i = 0; i < analysis.n_parts; i++)
        g_array_unref(analysis.steps[i]);
    return understood;
}

void flow_clear(Flow *flow) {
    g_clear_pointer(&flow->exits, g_array_unref);
    g_clear_pointer(&flow->entered, g_array_unref);
}
