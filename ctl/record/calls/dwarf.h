/* Prototypes from a library's debug information, which may be in a separate file. */
#pragma once

#include "ctl/record/calls/prototypes.h"

/*
 * Adds those of its exported functions that the set lacks, if it has DWARF; and labels for mangled names.
 * Appends the names and labels of all of them to `names`; the texts are the set's.
 */
void prototypes_add_from_library(Prototypes *set, const char *path, GPtrArray *names);
