/* Runs the function-names helper, unseen by the program: no SIGCHLD, and no child for wait() to find. */
#pragma once

#include "ipc/function_table.h"

/* Notes where the helper is, before the program can change its working folder. */
void helper_locate(void);
/* The table of an ELF file, mapped for good; NULL if there is none. One thread at a time, signals blocked. */
const FunctionTable *helper_read_table(int file, const char *path);
