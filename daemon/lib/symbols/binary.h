/* An executable or a library in which probes are set. Addresses are the linker's, as in symbols.h. */
#pragma once

#include "daemon/lib/base/procfs_maps.h"
#include "daemon/lib/symbols/elf_file.h"
#include "daemon/lib/symbols/symbols.h"

typedef struct Binary {
    char *path, *name;  /* These are the path as the target knows it, and its last part. */
    char *process_name; /* This is NULL unless the file is a target's executable. */
    dev_t device;
    uint64_t inode;
    int fd;
    Symbols *symbols;
    Elf *elf;
    GArray *unwind_ranges; /* See elf_unwind_ranges(). */
    bool is_go;
} Binary;

/* Takes the descriptor. Debug files are also looked for as process `pid` would see them. */
Binary *binary_new(int fd, const char *path, pid_t pid);
void binary_free(Binary *binary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binary, binary_free)
/* Returns each file that the processes have mapped, once. */
GPtrArray *binaries_of(const GArray *pids, GError **error);

/* Finds where these bytes are in the file. Returns false unless they are all code. */
bool binary_offset_of(const Binary *binary, CodeRange range, uint64_t *ret_offset);
/* Finds the extent of the function that holds the address. A PLT entry has none. */
bool binary_function_at(const Binary *binary, uint64_t address, CodeRange *ret);
/* Tells whether the unwind tables show that a function has a frame on the stack at this address. */
bool binary_has_frame_at(const Binary *binary, uint64_t address);
char *binary_function_name(const Binary *binary, const FunctionSymbol *function);
