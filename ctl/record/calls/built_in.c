/*
 * This folder sets up --calls and --library: it reads C prototypes, and plans what is recorded of each
 * library call. This file has the types that every set of prototypes starts with.
 */
#include <string.h>

#include "ctl/record/calls/prototypes.h"

#define MAX_ERRNO 255

static const char built_in[] =
    "typedef signed char int8_t; typedef short int16_t; typedef int int32_t, pid_t, wchar_t, clockid_t;"
    "typedef long int64_t, intptr_t, intmax_t, ptrdiff_t, ssize_t, off_t, off64_t, time_t;"
    "typedef unsigned char uint8_t; typedef unsigned short uint16_t;"
    "typedef unsigned uint32_t, uid_t, gid_t, socklen_t;"
    "typedef unsigned long uint64_t, uintptr_t, uintmax_t, size_t;"
    "typedef struct opaque *va_list, *__gnuc_va_list, *__builtin_va_list;"
    "typedef enum [[octal]] : unsigned {} mode_t;";

static const Type *errno_type(Prototypes *set) {
    Enumeration *codes = prototypes_new_enumeration(set);
    codes->naming = NAMING_ERROR;
    for (int number = 1; number <= MAX_ERRNO; number++)
        if (strerrorname_np(number))
            g_array_append_vals(codes->constants, &(Constant){ strerrorname_np(number), number }, 1);
    return prototypes_type(set, (Type){ TYPE_INTEGER, sizeof(int), .is_signed = true, .enumeration = codes });
}

Prototypes *prototypes_new(void) {
    Prototypes *set = prototypes_new_empty();
    g_hash_table_insert(set->typedefs, "errno_t", (void *)errno_type(set));
    prototypes_parse(set, built_in, strlen(built_in), "built-in types", NULL, NULL);
    return set;
}
