/* Prototypes from a library's debug information, which may be in a separate file. */
#pragma once

#include "ctl/record/calls/prototypes.h"

/*
 * Adds the prototypes of the library's exported functions that the set lacks, and labels for mangled names.
 * Appends every exported name and label to `names`; the set owns the texts.
 */
void prototypes_add_from_library(Prototypes *set, const char *path, GPtrArray *names);
