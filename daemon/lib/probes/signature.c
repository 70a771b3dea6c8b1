#include "daemon/lib/probes/signature.h"

#include <asm/perf_regs.h>
#include <dwarf.h>

#ifdef __x86_64__
#define STACK_REGISTER PERF_REG_X86_SP
#define RESULT_REGISTER PERF_REG_X86_AX
#define ALL_REGISTERS 0xff01ff
static const uint8_t argument_registers[MAX_PROBE_ARGUMENTS] = {
    PERF_REG_X86_DI, PERF_REG_X86_SI, PERF_REG_X86_DX, PERF_REG_X86_CX, PERF_REG_X86_R8, PERF_REG_X86_R9,
};
#else
#define STACK_REGISTER PERF_REG_ARM64_SP
#define RESULT_REGISTER PERF_REG_ARM64_X0
#define ALL_REGISTERS 0xffffffff
static const uint8_t argument_registers[MAX_PROBE_ARGUMENTS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
#endif

typedef enum Passing {
    PASSING_INTEGER,
    PASSING_APART, /* The value is void, or in a floating-point register. */
    PASSING_OTHER, /* The value, such as a struct, shifts what follows it by rules of its own. */
} Passing;

uint64_t wanted_registers(Wanted wanted) {
    uint64_t mask = UINT64_C(1) << STACK_REGISTER | (uint64_t)wanted.result << RESULT_REGISTER;
    for (size_t i = 0; i < wanted.n_arguments; i++)
        mask |= UINT64_C(1) << argument_registers[i];
    return wanted.all_registers ? ALL_REGISTERS : mask;
}

uint8_t argument_register(unsigned index) {
    return argument_registers[index];
}

/* A sample lists the registers of its mask from the lowest bit up. */
uint32_t wanted_slot(Wanted wanted, unsigned number) {
    return __builtin_popcountll(wanted_registers(wanted) & ((UINT64_C(1) << number) - 1));
}

uint32_t wanted_stack_slot(Wanted wanted) {
    return wanted_slot(wanted, STACK_REGISTER);
}

static Passing read_encoding(Dwarf_Die *type, Pb__ProbeValue *value) {
    Dwarf_Word encoding = DW_ATE_signed;
    dwarf_formudata(dwarf_attr(type, DW_AT_encoding, &(Dwarf_Attribute){ 0 }), &encoding);
    if (encoding == DW_ATE_float)
        return PASSING_APART;
    if (encoding == DW_ATE_complex_float || dwarf_bytesize(type) < 1 || dwarf_bytesize(type) > 8)
        return PASSING_OTHER;
    value->n_bytes = dwarf_bytesize(type);
    if (encoding != DW_ATE_signed && encoding != DW_ATE_signed_char)
        value->type =
            encoding == DW_ATE_boolean ? PB__PROBE_VALUE__TYPE__BOOL : PB__PROBE_VALUE__TYPE__UNSIGNED;
    return PASSING_INTEGER;
}

/* Reads the type of a parameter, or of a function's result. */
static Passing read_type(Dwarf_Die *owner, Pb__ProbeValue *value) {
    Dwarf_Die type;
    if (!dwarf_formref_die(dwarf_attr_integrate(owner, DW_AT_type, &(Dwarf_Attribute){ 0 }), &type) ||
        dwarf_peel_type(&type, &type) != 0)
        return PASSING_APART;
    switch (dwarf_tag(&type)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        return read_encoding(&type, value);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        value->type = PB__PROBE_VALUE__TYPE__POINTER;
        return PASSING_INTEGER;
    default:
        return PASSING_OTHER;
    }
}

static bool find_definition(const Match *match, Dwarf_Die *ret) {
    /* A clone, such as f.isra.0, has other parameters than its source shows. */
    Dwarf_Die *unit = strchr(match->symbol->name, '.')
                          ? NULL
                          : symbols_unit_at(match->binary->symbols, match->symbol->address);
    Dwarf_Addr bias = 0;
    dwfl_module_getdwarf(symbols_module(match->binary->symbols), &bias);

    /* Definitions stand at the top of their unit, or within namespaces. */
    g_autoptr(GArray) scopes = g_array_new(false, false, sizeof(Dwarf_Die));
    g_array_append_vals(scopes, unit, unit != NULL);
    for (guint i = 0; i < scopes->len; i++)
        for (int end = dwarf_child(&g_array_index(scopes, Dwarf_Die, i), ret); !end;
             end = dwarf_siblingof(ret, ret)) {
            if (dwarf_tag(ret) == DW_TAG_subprogram && dwarf_haspc(ret, match->symbol->address - bias) > 0)
                return true;
            if (dwarf_tag(ret) == DW_TAG_namespace)
                g_array_append_vals(scopes, ret, 1);
        }
    return false;
}

static Pb__ProbeValue plain_value(Wanted wanted, unsigned number) {
    Pb__ProbeValue value = PB__PROBE_VALUE__INIT;
    value.slot = wanted_slot(wanted, number);
    value.n_bytes = sizeof(uint64_t);
    return value;
}

static void add_argument(Pb__ProbedFunction *function, Pb__ProbeValue value, const char *name) {
    value.name = name ? g_strdup(name) : g_strdup_printf("arg%zu", function->n_arguments + 1);
    PB_APPEND(function, arguments, g_memdup2(&value, sizeof(value)));
}

/* Returns whether it has dealt with every parameter. */
static bool add_typed_arguments(Pb__ProbedFunction *function, Dwarf_Die *definition, Wanted wanted) {
    Dwarf_Die child;
    for (int end = dwarf_child(definition, &child); !end && function->n_arguments < wanted.n_arguments;
         end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_unspecified_parameters)
            return false;
        Pb__ProbeValue value = plain_value(wanted, argument_registers[function->n_arguments]);
        Passing passing =
            dwarf_tag(&child) == DW_TAG_formal_parameter ? read_type(&child, &value) : PASSING_APART;
        if (passing == PASSING_OTHER)
            return false;
        if (passing == PASSING_INTEGER)
            add_argument(function, value, dwarf_diename(&child));
    }
    return true;
}

void signature_describe(Pb__ProbedFunction *function, const Match *match, Wanted wanted) {
    Dwarf_Die definition;
    bool is_typed = (wanted.n_arguments || wanted.result) && find_definition(match, &definition);
    Pb__ProbeValue result = plain_value(wanted, RESULT_REGISTER);
    Passing passing = is_typed ? read_type(&definition, &result) : PASSING_OTHER;
    if (wanted.result && passing != PASSING_APART) {
        result.name = g_strdup("result");
        function->result = g_memdup2(&result, sizeof(result));
    }

    /* A struct may be returned through a hidden first argument. */
    if (passing != PASSING_OTHER && add_typed_arguments(function, &definition, wanted))
        return;
    while (function->n_arguments < wanted.n_arguments)
        add_argument(function, plain_value(wanted, argument_registers[function->n_arguments]), NULL);
}
