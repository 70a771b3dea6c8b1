/* What is known of a library's functions, from a file in C syntax or from DWARF. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

typedef struct Constant {
    const char *name;
    int64_t value;
    uint64_t mask;   /* among flags: the bits of the field that has this value, or 0 */
    bool is_success; /* among error codes */
} Constant;

typedef enum Naming {
    NAMING_ENUM,
    NAMING_FLAGS,
    NAMING_ERROR,
    NAMING_OCTAL,
} Naming;

typedef struct Enumeration {
    Naming naming;
    GArray *constants;
} Enumeration;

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

/* What the C type does not say. */
typedef struct Notes {
    bool in, out, opaque, supply, sets_errno;
    const char *count; /* a parameter's name, "return" or a number */
} Notes;

typedef struct Parameter {
    const char *name; /* may be NULL */
    Type type;
    Notes notes;
} Parameter;

struct Prototype {
    Type result;
    Notes notes;
    GArray *parameters;
    bool is_variadic;
};

/* Owns all that its prototypes point to. */
typedef struct Prototypes {
    GHashTable *functions; /* from a name to a Prototype */
    GHashTable *labels;    /* from a mangled name to the name in the source */
    GHashTable *typedefs, *tags, *constants;
    GStringChunk *texts;
    GPtrArray *blocks, *arrays;
} Prototypes;

/* Knows the usual integer types, and errno_t. */
Prototypes *prototypes_new(void);
void prototypes_free(Prototypes *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Prototypes, prototypes_free)

/*
 * Adds the declarations of a text, which replace those of the same name. Some that cannot be read are passed
 * over with a line in `warnings`; it fails if none can. `label` names the text in messages.
 */
bool prototypes_parse(Prototypes *set, const char *text, size_t size, const char *label, GPtrArray *warnings,
                      GError **error);

/* For the readers. Each result lasts as long as the set. */
const char *prototypes_text(Prototypes *set, const char *text);
const Type *prototypes_type(Prototypes *set, Type type);
Prototype *prototypes_new_prototype(Prototypes *set);
Enumeration *prototypes_new_enumeration(Prototypes *set);
Type type_pointer_to(Prototypes *set, Type target);
/* Tells error codes and flags from other enumerations, by their names and values. */
void enumeration_guess_naming(Enumeration *enumeration);
