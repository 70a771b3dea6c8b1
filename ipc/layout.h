/* Compile-time checks of a shared layout. Each is about the type that STRUCT names at that point. */
#pragma once

#include <stddef.h>

#define LAYOUT_CHANGED " has changed; see the top of this file"
#define VALUE(name, value) _Static_assert((name) == (value), #name LAYOUT_CHANGED)
#define SIZE(size) _Static_assert(sizeof(STRUCT) == (size), "a size" LAYOUT_CHANGED)
#define TAIL(field, offset) _Static_assert(offsetof(STRUCT, field) == (offset), #field LAYOUT_CHANGED)
#define FIELD(field, offset, size)                                                                           \
    _Static_assert(offsetof(STRUCT, field) == (offset) &&                                                    \
                       sizeof(__typeof__(((STRUCT *)0)->field)) == (size),                                   \
                   #field LAYOUT_CHANGED)
