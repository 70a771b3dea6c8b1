/* An executable or a library that the targets have mapped. Addresses are the linker's, as in symbols.h. */
#pragma once

#include "daemon/lib/base/procfs_maps.h"
#include "daemon/lib/symbols/symbols.h"

typedef struct CodeRange {
    uint64_t start, size;
} CodeRange;

typedef struct Binary {
    char *path, *name;  /* as the target knows it, and its last part */
    char *process_name; /* if it is a target's executable */
    dev_t device;
    uint64_t inode;
    int fd;
    Symbols *symbols;
    Elf *elf;
    GArray *unwind_ranges; /* CodeRange for each function of .eh_frame, by address; stripping leaves these */
    bool is_go;
} Binary;

/* Takes the descriptor. Debug files are also looked for as process `pid` would see them. */
Binary *binary_new(int fd, const char *path, pid_t pid);
void binary_free(Binary *binary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binary, binary_free)
/* Each file that the processes have mapped, once. */
GPtrArray *binaries_of(const GArray *pids, GError **error);

/* Where these bytes are in the file; false unless they are all code. */
bool binary_offset_of(const Binary *binary, CodeRange range, uint64_t *ret_offset);
/* The extent of the function that holds the address; none for a PLT entry. */
bool binary_function_at(const Binary *binary, uint64_t address, CodeRange *ret);
/* Whether the unwind tables show that a function has a frame on the stack at this address. */
bool binary_has_frame_at(const Binary *binary, uint64_t address);
char *binary_function_name(const Binary *binary, const FunctionSymbol *function);
