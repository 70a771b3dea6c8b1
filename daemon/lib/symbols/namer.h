/* Gives raw frames their functions, files and lines. It may wait for a disk or for debuginfod. */
#pragma once

#include "daemon/lib/symbols/object_file.h"

typedef struct NamedFrame {
    Pb__StackFrame__Kind kind;
    const char *function;
    const char *file; /* This is the source file, or NULL. */
    unsigned line;
    bool is_inlined;          /* The function was inlined into the next frame's. */
    bool needs_name;          /* The function has no symbol, and its name is made from its address. */
    const ObjectFile *object; /* This is NULL unless the frame is native. */
    uint64_t offset; /* This is where the function starts in the object, or with no name, the instruction. */
} NamedFrame;

typedef struct Namer Namer;

Namer *namer_new(Leftovers *leftovers);
void namer_free(Namer *namer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Namer, namer_free)

/*
 * Appends the NamedFrames for a raw frame, innermost first: several where functions were inlined, and none
 * for an optional frame without a name. Their strings last as long as the frame's owner, or for JIT code
 * until the next call.
 */
void namer_name(Namer *namer, const RawFrame *frame, GArray *named);
/* Warns that functions of the file have no names, and says where to get them.
 * It does so once for each file. */
void namer_warn_of_missing(Namer *namer, const ObjectFile *file);
/* Counts a sample whose function has no name, and warns in that way once the file has had several. */
void namer_count_missing(Namer *namer, const ObjectFile *file);
