/* Runs the function-names helper, unseen by the program: no SIGCHLD, and no child for wait() to find. */
#pragma once

#include "ipc/function_table.h"

/* Notes where the helper is, before the program can change its working folder. */
void helper_locate(void);
/*
 * Returns the table of an ELF file, which stays mapped, or NULL. Only one thread may call this at a time,
 * with signals blocked, because the children's stacks are static.
 */
const FunctionTable *helper_read_table(int file, const char *path);
