/*
 * libdw's dwarf_getscopes() walks a whole compilation unit for each address, which takes milliseconds in C++.
 * Here a unit is walked once, to list its functions, and each look-up then descends into one function only.
 */
#include "daemon/lib/symbols/inlines.h"

#include <dwarf.h>

#define MAX_NESTING 256

typedef struct FunctionRange {
    uint64_t start, end;
    Dwarf_Die function;
} FunctionRange;

struct Inlines {
    Symbols *symbols;
    GHashTable *units; /* This maps a unit to its FunctionRanges. */
};

Inlines *inlines_new(Symbols *symbols) {
    Inlines *inlines = g_new(Inlines, 1);
    *inlines = (Inlines){ symbols, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref) };
    return inlines;
}

void inlines_free(Inlines *inlines) {
    if (inlines)
        g_hash_table_unref(inlines->units);
    g_free(inlines);
}

/* A function's definition may stand in a namespace, a type, or another function, as that of a lambda does. */
static void list_functions(Dwarf_Die *parent, GArray *ranges, unsigned nesting) {
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end && nesting < MAX_NESTING;
         end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        FunctionRange range = { .function = child };
        Dwarf_Addr base;
        for (ptrdiff_t at = 0; tag == DW_TAG_subprogram &&
                               (at = dwarf_ranges(&child, at, &base, &range.start, &range.end)) > 0;)
            g_array_append_val(ranges, range);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_lexical_block)
            list_functions(&child, ranges, nesting + 1);
    }
}

static bool find_function(Inlines *inlines, Dwarf_Die *unit, uint64_t address, Dwarf_Die *ret) {
    GArray *ranges = g_hash_table_lookup(inlines->units, unit);
    if (!ranges) {
        /* With -gsplit-dwarf the unit is a skeleton, and the functions are in a .dwo file. */
        Dwarf_Die split = { 0 };
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        ranges = g_array_new(false, false, sizeof(FunctionRange));
        list_functions(split.addr ? &split : unit, ranges, 0);
        g_hash_table_insert(inlines->units, unit, ranges);
    }
    for (guint i = 0; i < ranges->len; i++) {
        const FunctionRange *range = &g_array_index(ranges, FunctionRange, i);
        /* Code that the linker discarded is left at address 0. */
        if (range->start != 0 && address >= range->start && address < range->end) {
            *ret = range->function;
            return true;
        }
    }
    return false;
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address) {
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static const char *text_of(Dwarf_Die *call, unsigned attribute) {
    return dwarf_formstring(dwarf_attr_integrate(call, attribute, &(Dwarf_Attribute){ 0 }));
}

static InlinedCall describe_call(Dwarf_Die *unit, Dwarf_Die *call) {
    const char *symbol = text_of(call, DW_AT_linkage_name) ?: text_of(call, DW_AT_MIPS_linkage_name);
    InlinedCall result = { symbol ? symbol_source_name(symbol)
                                  : g_strdup(text_of(call, DW_AT_name) ?: "[inlined]") };
    Dwarf_Word index, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &(Dwarf_Attribute){ 0 }), &index) != 0 ||
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &(Dwarf_Attribute){ 0 }), &line) != 0 ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0 || !dwarf_filesrc(files, index, NULL, NULL))
        return result;
    result.call_file = unit_full_path(unit, dwarf_filesrc(files, index, NULL, NULL));
    result.call_line = line;
    return result;
}

static void inlined_call_clear(void *pointer) {
    InlinedCall *call = pointer;
    g_free(call->function);
    g_free(call->call_file);
}

GArray *inlines_at(Inlines *inlines, uint64_t address) {
    GArray *calls = g_array_new(false, false, sizeof(InlinedCall));
    g_array_set_clear_func(calls, inlined_call_clear);
    Dwarf_Die *unit = symbols_unit_at(inlines->symbols, address), scope;
    Dwarf_Addr bias = 0;
    if (!unit || !dwfl_module_getdwarf(symbols_module(inlines->symbols), &bias) ||
        !find_function(inlines, unit, address - bias, &scope))
        return calls;
    for (unsigned nesting = 0; nesting < MAX_NESTING && enter_scope(&scope, address - bias); nesting++)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
            InlinedCall call = describe_call(unit, &scope);
            g_array_append_val(calls, call);
        }
    return calls;
}
