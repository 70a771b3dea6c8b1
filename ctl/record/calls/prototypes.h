/* What is known of a library's functions, from a file in C syntax or from DWARF. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"
#include "daemon/lib/capture/value_names.h"

typedef enum TypeKind {
    TYPE_OPAQUE, /* a struct, a union or anything else whose place among the arguments is not known */
    TYPE_VOID,
    TYPE_BOOL,
    TYPE_CHAR,
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_POINTER,
    TYPE_FUNCTION,
} TypeKind;

typedef struct Prototype Prototype;
typedef struct Type Type;
struct Type {
    TypeKind kind;
    uint8_t size;
    bool is_signed, is_const;
    const Type *target;             /* of a pointer */
    const Enumeration *enumeration; /* of an integer; may be NULL */
    const Prototype *prototype;     /* of a function */
};

/* Annotations come from attributes, and say what the C type cannot. */
typedef struct Annotations {
    bool in, out, opaque, supply, sets_errno;
    const char *count; /* a parameter's name, "return" or a number */
} Annotations;

typedef struct Parameter {
    const char *name; /* may be NULL */
    Type type;
    Annotations annotations;
} Parameter;

struct Prototype {
    Type result;
    Annotations annotations;
    GArray *parameters;
    bool is_variadic;
};

/* A set of prototypes, which owns all that they point to. */
typedef struct Prototypes {
    GHashTable *functions; /* from a name to a Prototype */
    GHashTable *labels;    /* from a mangled name to the name in the source */
    GHashTable *typedefs, *tags, *constants;
    GStringChunk *texts;
    GPtrArray *blocks, *arrays;
} Prototypes;

/* A new set knows the usual integer types, and errno_t. */
Prototypes *prototypes_new(void);
Prototypes *prototypes_new_empty(void);
void prototypes_free(Prototypes *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Prototypes, prototypes_free)

/*
 * Adds the declarations of a text, which replace those of the same name. Some that cannot be read are passed
 * over with a line in `warnings`; it fails if none can. `label` names the text in messages.
 */
bool prototypes_parse(Prototypes *set, const char *text, size_t size, const char *label, GPtrArray *warnings,
                      GError **error);

/* These allocate for the parser and the DWARF reader. Each result lasts as long as the set. */
const char *prototypes_text(Prototypes *set, const char *text);
const Type *prototypes_type(Prototypes *set, Type type);
Prototype *prototypes_new_prototype(Prototypes *set);
Enumeration *prototypes_new_enumeration(Prototypes *set);
Type type_pointer_to(Prototypes *set, Type target);
/* Tells error codes and flags from other enumerations, by their names and values. */
void enumeration_guess_naming(Enumeration *enumeration);
