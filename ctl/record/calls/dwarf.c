/*
 * DWARF describes functions by address, and callers bind by name. So the reader walks every function in the
 * debug information, finds the exported symbols at its address, and gives each of those names its prototype.
 */
#include "ctl/record/calls/dwarf.h"

#include <dwarf.h>
#include <libiberty/demangle.h>

#include "daemon/lib/symbols/symbols.h"

/* The planner looks no deeper than this into pointers to pointers. */
#define MAX_POINTER_DEPTH 3
#define MAX_TYPEDEF_DEPTH 64

typedef struct DwarfReader {
    Prototypes *set;
    GHashTable *exported; /* from an address to the first FunctionSymbol there */
    const FunctionSymbol *symbols_end;
    GHashTable *enumerations; /* by the address of their DIE */
    Dwarf_Addr bias;
} DwarfReader;

static bool type_die(Dwarf_Die *die, Dwarf_Die *ret) {
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), ret);
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number);
    return number;
}

static Type sized(TypeKind kind, int size, bool is_signed) {
    return size == 1 || size == 2 || size == 4 || size == 8 ? (Type){ kind, size, is_signed }
                                                            : (Type){ TYPE_OPAQUE };
}

static Type base_type(Dwarf_Die *die) {
    Dwarf_Word encoding = number_of(die, DW_AT_encoding);
    int size = dwarf_bytesize(die);
    switch (encoding) {
    case DW_ATE_boolean:
        return sized(TYPE_BOOL, size, false);
    case DW_ATE_float:
        return sized(TYPE_REAL, size >= 4 ? size : 0, false);
    case DW_ATE_signed_char:
    case DW_ATE_unsigned_char:
        return sized(g_strcmp0(dwarf_diename(die), "char") == 0 ? TYPE_CHAR : TYPE_INTEGER, size,
                     encoding == DW_ATE_signed_char);
    case DW_ATE_signed:
    case DW_ATE_unsigned:
    case DW_ATE_UTF:
        return sized(TYPE_INTEGER, size, encoding == DW_ATE_signed);
    default:
        return (Type){ TYPE_OPAQUE };
    }
}

static Enumeration *read_enumeration(DwarfReader *reader, Dwarf_Die *die) {
    Enumeration *enumeration = prototypes_new_enumeration(reader->set);
    Dwarf_Die child;
    /* Compilers give a negative value a signed form, which reads back with its sign. */
    for (int end = dwarf_child(die, &child); end == 0; end = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child)) {
            Constant constant = { prototypes_text(reader->set, dwarf_diename(&child)),
                                  (int64_t)number_of(&child, DW_AT_const_value) };
            g_array_append_val(enumeration->constants, constant);
        }
    enumeration_guess_naming(enumeration);
    g_hash_table_insert(reader->enumerations, die->addr, enumeration);
    return enumeration;
}

static Type enum_type(DwarfReader *reader, Dwarf_Die *die) {
    Dwarf_Die base;
    bool has_base = type_die(die, &base) && dwarf_peel_type(&base, &base) == 0;
    Type type = sized(TYPE_INTEGER, dwarf_bytesize(die), !has_base || base_type(&base).is_signed);
    type.enumeration = g_hash_table_lookup(reader->enumerations, die->addr) ?: read_enumeration(reader, die);
    return type;
}

static Type type_of(DwarfReader *reader, Dwarf_Die *owner, int depth) {
    Dwarf_Die die = *owner;
    bool is_const = false;
    Type type = { TYPE_OPAQUE };
    for (int i = 0; i < MAX_TYPEDEF_DEPTH && depth <= MAX_POINTER_DEPTH; i++) {
        int tag = type_die(&die, &die) ? dwarf_tag(&die) : 0;
        is_const |= tag == DW_TAG_const_type;
        if (tag == DW_TAG_const_type || tag == DW_TAG_typedef || tag == DW_TAG_volatile_type ||
            tag == DW_TAG_restrict_type)
            continue;
        if (tag == 0)
            type.kind = TYPE_VOID;
        else if (tag == DW_TAG_subroutine_type)
            type.kind = TYPE_FUNCTION;
        else if (tag == DW_TAG_base_type)
            type = base_type(&die);
        else if (tag == DW_TAG_enumeration_type)
            type = enum_type(reader, &die);
        else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
                 tag == DW_TAG_rvalue_reference_type)
            type = type_pointer_to(reader->set, type_of(reader, &die, depth + 1));
        break;
    }
    type.is_const = is_const;
    return type;
}

/* An instance of an inline function may leave parameters out, or list them in another order. */
static Dwarf_Die declaration_of(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    return dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin) ? origin
                                                                                               : *function;
}

static Prototype *read_prototype(DwarfReader *reader, Dwarf_Die *function) {
    Prototype *prototype = prototypes_new_prototype(reader->set);
    Dwarf_Die declaration = declaration_of(function), child;
    prototype->result = type_of(reader, &declaration, 0);
    for (int end = dwarf_child(&declaration, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        prototype->is_variadic |=
            tag == DW_TAG_unspecified_parameters || tag == DW_TAG_GNU_formal_parameter_pack;
        if (tag != DW_TAG_formal_parameter || prototype->is_variadic)
            continue;
        Parameter parameter = { prototypes_text(reader->set, dwarf_diename(&child)),
                                type_of(reader, &child, 0) };
        /* A constructor's hidden parameters are passed to some of its variants only. */
        if (parameter.name && dwarf_hasattr(&child, DW_AT_artificial) && !g_str_equal(parameter.name, "this"))
            parameter.type = (Type){ TYPE_OPAQUE };
        g_array_append_val(prototype->parameters, parameter);
    }
    return prototype;
}

static const char *plain_name(Prototypes *set, const FunctionSymbol *symbol) {
    g_autofree char *name = g_strndup(symbol->name, strcspn(symbol->name, "@"));
    return prototypes_text(set, name);
}

static void add_at(DwarfReader *reader, Dwarf_Die *function, uint64_t address) {
    const FunctionSymbol *symbol = g_hash_table_lookup(reader->exported, &address);
    Prototype *prototype = NULL;
    for (; symbol && symbol < reader->symbols_end && symbol->address == address; symbol++) {
        const char *name = symbol->is_local ? NULL : plain_name(reader->set, symbol);
        if (!name || g_hash_table_contains(reader->set->functions, name))
            continue;
        prototype = prototype ?: read_prototype(reader, function);
        g_hash_table_insert(reader->set->functions, (void *)name, prototype);
    }
}

static int add_function(Dwarf_Die *function, void *context) {
    DwarfReader *reader = context;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
        add_at(reader, function, start + reader->bias);
    return DWARF_CB_OK;
}

/* The symbol of an indirect function has its resolver's address, and the resolver has another prototype. */
static void forget_resolvers(DwarfReader *reader, Dwfl_Module *module, Dwarf_Addr elf_bias) {
    for (int i = 1, n = dwfl_module_getsymtab(module); i < n; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        if (dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL) &&
            GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
            g_hash_table_remove(reader->exported, &(uint64_t){ address - elf_bias });
    }
}

/* Assembly, and C built with -g1, has functions without types. */
static bool has_types(Dwarf_Die *unit) {
    Dwarf_Die child;
    for (int end = dwarf_child(unit, &child); end == 0; end = dwarf_siblingof(&child, &child))
        if (dwarf_hasattr(&child, DW_AT_prototyped) || dwarf_hasattr(&child, DW_AT_encoding) ||
            dwarf_tag(&child) == DW_TAG_imported_unit)
            return true;
    return false;
}

static void add_prototypes(Prototypes *set, Symbols *symbols) {
    Dwfl_Module *module = symbols_module(symbols);
    Dwarf_Addr bias, elf_bias;
    if (!dwfl_module_getdwarf(module, &bias) || !dwfl_module_getelf(module, &elf_bias))
        return;

    const GArray *functions = symbols_functions(symbols);
    const FunctionSymbol *first = (const FunctionSymbol *)functions->data;
    g_autoptr(GHashTable) exported = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) enumerations = g_hash_table_new(NULL, NULL);
    for (guint i = functions->len; i-- > 0;)
        g_hash_table_insert(exported, (void *)&first[i].address, (void *)&first[i]);

    DwarfReader reader = { set, exported, first + functions->len, enumerations, bias - elf_bias };
    forget_resolvers(&reader, module, elf_bias);
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));)
        if (has_types(unit))
            dwarf_getfuncs(unit, add_function, &reader, 0);
}

/* Labels leave out the types of the parameters, because the values follow in the log. */
static void add_labels(Prototypes *set, const GArray *functions, GPtrArray *names) {
    for (guint i = 0; i < functions->len; i++) {
        const FunctionSymbol *symbol = &g_array_index(functions, FunctionSymbol, i);
        if (symbol->is_local)
            continue;
        const char *name = plain_name(set, symbol);
        g_ptr_array_add(names, (void *)name);
        g_autofree char *demangled = cplus_demangle(name, DMGL_AUTO);
        if (demangled) {
            void *label = (void *)prototypes_text(set, demangled);
            g_hash_table_insert(set->labels, (void *)name, label);
            g_ptr_array_add(names, label);
        }
    }
}

void prototypes_add_from_library(Prototypes *set, const char *path, GPtrArray *names) {
    g_autoptr(Symbols) symbols = symbols_open(path, NULL);
    if (!symbols)
        return;
    add_prototypes(set, symbols);
    add_labels(set, symbols_functions(symbols), names);
}
