#include "ctl/record/calls/prototypes.h"

#include <string.h>

const char *prototypes_text(Prototypes *set, const char *text) {
    return text ? g_string_chunk_insert_const(set->texts, text) : NULL;
}

static void *keep(Prototypes *set, const void *block, size_t size) {
    void *copy = g_memdup2(block, size);
    g_ptr_array_add(set->blocks, copy);
    return copy;
}

static GArray *new_array(Prototypes *set, size_t element_size) {
    GArray *array = g_array_new(false, false, element_size);
    g_ptr_array_add(set->arrays, array);
    return array;
}

const Type *prototypes_type(Prototypes *set, Type type) {
    return keep(set, &type, sizeof(type));
}

Prototype *prototypes_new_prototype(Prototypes *set) {
    return keep(set, &(Prototype){ .parameters = new_array(set, sizeof(Parameter)) }, sizeof(Prototype));
}

Enumeration *prototypes_new_enumeration(Prototypes *set) {
    return keep(set, &(Enumeration){ .constants = new_array(set, sizeof(Constant)) }, sizeof(Enumeration));
}

Type type_pointer_to(Prototypes *set, Type target) {
    return (Type){ TYPE_POINTER, sizeof(void *), .target = prototypes_type(set, target) };
}

static bool names_success(const char *name) {
    g_autofree char *upper = g_ascii_strup(name, -1);
    return g_str_has_suffix(upper, "SUCCESS") || g_str_has_suffix(upper, "_OK") || g_str_equal(upper, "OK") ||
           g_str_has_suffix(upper, "NO_ERROR");
}

void enumeration_guess_naming(Enumeration *enumeration) {
    unsigned n_bits = 0, n_others = 0;
    for (guint i = 0; i < enumeration->constants->len; i++) {
        const Constant *constant = &g_array_index(enumeration->constants, Constant, i);
        if (constant->value == 0 && names_success(constant->name)) {
            enumeration->naming = NAMING_ERROR;
            return;
        }
        n_bits += __builtin_popcountll(constant->value) == 1;
        n_others += __builtin_popcountll(constant->value) > 1;
    }
    if (n_bits >= 3 && n_others == 0)
        enumeration->naming = NAMING_FLAGS;
}

Prototypes *prototypes_new_empty(void) {
    Prototypes *set = g_new(Prototypes, 1);
    *set = (Prototypes){
        .functions = g_hash_table_new(g_str_hash, g_str_equal),
        .labels = g_hash_table_new(g_str_hash, g_str_equal),
        .typedefs = g_hash_table_new(g_str_hash, g_str_equal),
        .tags = g_hash_table_new(g_str_hash, g_str_equal),
        .constants = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .texts = g_string_chunk_new(4096),
        .blocks = g_ptr_array_new_with_free_func(g_free),
        .arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
    };
    return set;
}

void prototypes_free(Prototypes *set) {
    if (!set)
        return;
    g_hash_table_unref(set->functions);
    g_hash_table_unref(set->labels);
    g_hash_table_unref(set->typedefs);
    g_hash_table_unref(set->tags);
    g_hash_table_unref(set->constants);
    g_string_chunk_free(set->texts);
    g_ptr_array_unref(set->blocks);
    g_ptr_array_unref(set->arrays);
    g_free(set);
}
