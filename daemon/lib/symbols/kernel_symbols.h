/* The kernel's functions, from /proc/kallsyms. The kernel shows their addresses only to root or with
 * CAP_SYSLOG. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct KernelSymbols KernelSymbols;

/* Takes the text of that file, which may be NULL. */
KernelSymbols *kernel_symbols_new(char *text);
void kernel_symbols_free(KernelSymbols *symbols);
bool kernel_symbols_are_hidden(const KernelSymbols *symbols);
/* Returns the name of the function that holds the address, or NULL. */
const char *kernel_symbols_find(const KernelSymbols *symbols, uint64_t address);
