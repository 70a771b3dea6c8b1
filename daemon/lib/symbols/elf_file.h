/* Small look-ups in an ELF file. Addresses are the linker's. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct CodeRange {
    uint64_t start, size;
} CodeRange;

/* Returns the section after `section`, or the first after NULL. */
Elf_Scn *elf_next_section(Elf *elf, Elf_Scn *section, GElf_Shdr *ret_header, const char **ret_name);
/* Returns the section's bytes, or NULL. `ret_address` may be NULL. */
Elf_Data *elf_section_data(Elf *elf, const char *wanted, uint64_t *ret_address);
/* Returns the address of a variable or function that the file defines, or 0. */
uint64_t elf_symbol_address(Elf *elf, const char *name);
/* Finds where these bytes are in the file. Returns false unless they are all code. */
bool elf_code_offset(Elf *elf, CodeRange range, uint64_t *ret_offset);

/* Returns a CodeRange for each function of .eh_frame, by address. Stripping a file leaves these. */
GArray *elf_unwind_ranges(Elf *elf);
const CodeRange *code_ranges_find(const GArray *ranges, uint64_t address);
