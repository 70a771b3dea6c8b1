/*
 * The functions of an ELF file and their source lines, from the file itself or its separate debug file. Every
 * address is the one that the linker gave: a run-time address less the object's load bias.
 */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

#include "daemon/lib/base/error.h"

typedef struct Symbols Symbols;

typedef struct FunctionSymbol {
    uint64_t address, size;
    const char *name; /* This is the name as the linker knows it. */
    bool is_local;
    bool is_import; /* This PLT entry of a non-PIE executable stands for another object's function. */
} FunctionSymbol;

Symbols *symbols_open(const char *path, GError **error);
/* Takes the descriptor. The path only guides the search for a debug file. */
Symbols *symbols_open_fd(int fd, const char *path, GError **error);
/* This does the same for a container's file: the debug folder under its root is searched too. */
Symbols *symbols_open_fd_in(int fd, const char *path, const char *root, GError **error);
void symbols_free(Symbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbols, symbols_free)

/* Returns libdw's handle, for reading more than this file offers. */
Dwfl_Module *symbols_module(const Symbols *symbols);
/* Returns FunctionSymbols by address. Aliases follow one another, the most public first. */
const GArray *symbols_functions(Symbols *symbols);
/* Returns the function that holds the address, or NULL. */
const FunctionSymbol *symbols_function_at(Symbols *symbols, uint64_t address);
/* Returns the compilation unit that holds the address, or NULL. */
Dwarf_Die *symbols_unit_at(Symbols *symbols, uint64_t address);
/* Returns the full path of the address's source file, to be freed, or NULL without debug information. */
char *symbols_source_at(Symbols *symbols, uint64_t address, unsigned *ret_line);
/* Makes a file's name from a unit's line table absolute, as far as the unit allows. */
char *unit_full_path(Dwarf_Die *unit, const char *file);

/* Returns a new string with the name as the source has it: demangled,
 * with no version or compiler's suffix. */
char *symbol_source_name(const char *name);
