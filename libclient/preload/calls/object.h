/* A program or library that the dynamic linker has loaded, read from its image in memory. */
#pragma once

#include <link.h>
#include <stdbool.h>

#include "libclient/preload/calls/range.h"

#pragma GCC visibility push(hidden)

/* Hooks point to an Object, so none is ever freed. A file that is loaded again gets its old Object back. */
typedef struct Object {
    struct Object *next;
    struct link_map *map;
    bool closed; /* then `map` is gone, unless the process is exiting */
    const ElfW(Phdr) * segments;
    int n_segments;
    uintptr_t base;
    Range code;
    bool traced, is_libc;
    bool wraps_libc; /* it is libtraced-exec.so, whose functions are recorded as libc's */
    bool awaits_rebinding;
    ElfW(Addr) real_init;
    char *path, *soname;
    /* These are set only if callers are recorded. The size and time tell the file from a later version. */
    char *file;
    uint64_t file_size, file_time;
} Object;

/* All objects, newest first. Only code that holds the dynamic linker's lock changes the list. */
extern Object *_Atomic objects;
/* The libc of the first link namespace. */
extern const Object *program_libc;

/* Returns NULL if memory has run out. */
Object *object_open(struct link_map *map);
/* Returns the object whose code holds the address, or NULL. */
const Object *object_at(uintptr_t address);
/* These return an entry of the dynamic section and the table that it points to, or NULL. */
ElfW(Dyn) * object_entry(const Object *object, ElfW(Sxword) tag);
const void *object_table(const Object *object, ElfW(Sxword) tag);
/*
 * Returns the first segment with this type and these flags that holds the address; address 0 matches any. The
 * range is empty if there is no such segment.
 */
Range object_segment(const Object *object, ElfW(Word) type, ElfW(Word) flags, uintptr_t address);
/* Returns the address of a function that the object exports, or 0. */
uintptr_t object_function(const Object *object, const char *name);

static inline bool symbol_is_function(const ElfW(Sym) * symbol) {
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
}

static inline uint32_t gnu_hash(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

#pragma GCC visibility pop
