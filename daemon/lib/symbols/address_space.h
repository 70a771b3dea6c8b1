/* Which code lies where in one process. A file is opened when a frame is first found in it. */
#pragma once

#include "daemon/lib/symbols/jit_map.h"
#include "daemon/lib/symbols/object_file.h"

typedef struct AddressSpace AddressSpace;

/* Starts empty, or with the mappings of `parent`, which may be NULL. */
AddressSpace *address_space_new(pid_t pid, const AddressSpace *parent, ObjectFiles *files,
                                Leftovers *leftovers);
void address_space_free(AddressSpace *space);

/* Replaces the mappings by those in /proc. Returns false and sets errno if they cannot be read. */
bool address_space_load(AddressSpace *space);
/* The kernel reports no unmapping, so a mapping lasts until a later one covers it. */
void address_space_map(AddressSpace *space, const MappedCode *code);

/* Fills in the kind, owner and address of the frame for this instruction. Returns false if no code lies
 * there. */
bool address_space_find(AddressSpace *space, uint64_t pc, RawFrame *ret);
/* Returns what must be added to a linker's address in the file, which the process must have mapped. */
uint64_t address_space_bias(const AddressSpace *space, const ObjectFile *file);
