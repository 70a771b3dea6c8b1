#include "ctl/record/calls/prototypes.h"

#include <string.h>

#define MAX_ERRNO 255

static const char built_in[] =
    "typedef signed char int8_t; typedef short int16_t; typedef int int32_t, pid_t, wchar_t, clockid_t;"
    "typedef long int64_t, intptr_t, intmax_t, ptrdiff_t, ssize_t, off_t, off64_t, time_t;"
    "typedef unsigned char uint8_t; typedef unsigned short uint16_t;"
    "typedef unsigned uint32_t, uid_t, gid_t, socklen_t;"
    "typedef unsigned long uint64_t, uintptr_t, uintmax_t, size_t;"
    "typedef struct opaque *va_list, *__gnuc_va_list, *__builtin_va_list;"
    "typedef enum [[octal]] : unsigned {} mode_t;";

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

static const Type *errno_type(Prototypes *set) {
    Enumeration *codes = prototypes_new_enumeration(set);
    codes->naming = NAMING_ERROR;
    for (int number = 1; number <= MAX_ERRNO; number++)
        if (strerrorname_np(number))
            g_array_append_vals(codes->constants, &(Constant){ strerrorname_np(number), number }, 1);
    return prototypes_type(set, (Type){ TYPE_INTEGER, sizeof(int), .is_signed = true, .enumeration = codes });
}

Prototypes *prototypes_new(void) {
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
    g_hash_table_insert(set->typedefs, "errno_t", (void *)errno_type(set));
    prototypes_parse(set, built_in, strlen(built_in), "built-in types", NULL, NULL);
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
