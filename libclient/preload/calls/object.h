/* A program or library that the dynamic linker has loaded, read from its image in memory. */
#pragma once

#include <link.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

typedef struct Range {
    uintptr_t start, size;
} Range;

static inline bool range_holds(Range range, uintptr_t address) {
    return address - range.start < range.size;
}

/* Hooks point to it, so it is never freed. A file that is loaded again gets its old one back. */
typedef struct Object {
    struct Object *next;
    struct link_map *map;
    bool closed; /* then `map` is gone, unless the process is exiting */
    const ElfW(Phdr) * segments;
    int n_segments;
    uintptr_t base;
    Range code;
    bool traced, is_libc;
    bool awaits_rebinding;
    ElfW(Addr) real_init;
    char *path, *soname;
    /* Only if callers are recorded: its absolute path, and what tells that file from a later one. */
    char *file;
    uint64_t file_size, file_time;
} Object;

/* Newest first. Only code that holds the dynamic linker's lock changes the list. */
extern Object *_Atomic objects;

/* NULL if there is no memory for it. */
Object *object_open(struct link_map *map);
/* The one whose code holds the address, or NULL. */
const Object *object_at(uintptr_t address);
/* An entry of its dynamic section, or NULL; and the table that such an entry points to. */
ElfW(Dyn) * object_entry(const Object *object, ElfW(Sxword) tag);
const void *object_table(const Object *object, ElfW(Sxword) tag);
/* The first segment of a type that holds the address, or any address if that is 0; empty if there is none. */
Range object_segment(const Object *object, ElfW(Word) type, ElfW(Word) flags, uintptr_t address);
/* The address of a function that it defines, or 0. */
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
