/* Prototypes from a library's debug information, which may be in a separate file. */
#pragma once

#include "daemon/capture/calls/prototypes.h"

/* Adds those of its exported functions that the set lacks, if it has DWARF; and labels for mangled names. */
void prototypes_add_from_library(Prototypes *set, const char *path);
